"""Which words of a run are the script's own, and so may not mean what they say."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from torchrepro.evidence import failures
from torchrepro.evidence.records import Observation, Witness, holds
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.source.messages import messages_in, relabels_in
from torchrepro.source.syntax import tree_of
from torchrepro.verdicts.values import read_values_or_times

_MOST_TEXTS = 200
_LARGEST_DATA = 100_000  # bytes, of a file whose phrases are looked for in the output


def with_its_texts(
    witness: Witness, seen: Observation, script: Reproducer, muted_warnings: Sequence[str]
) -> Witness:
    sources = {name: script.files[name] for name in witness.files}
    messages = [(name, each) for name, source in sources.items() for each in messages_in(source)]
    fixed = [*(each.text for _, each in messages if not each.is_conditional), *_given(script)]
    unsaid = [(name, each) for name, each in messages if each.text not in seen.output]
    diverted = (
        each.text
        for name, each in unsaid
        if each.is_conditional and holds(witness.files[name].ran, each.printed_at)
    )
    errors = [*failures.errors_in(seen), *witness.handled]
    said = "\n".join([seen.output, *(each.message for each in errors)])
    texts = {
        "banners": _some(text for text in fixed if text in seen.output),
        "relabels": _some(text for source in sources.values() for text in relabels_in(source)),
        "names": _some(n for source in sources.values() for n in _defined(source) if n in said),
        "muted": _some([*diverted, *muted_warnings]),
        "unsaid": _some(each.text for _, each in unsaid) if read_values_or_times(seen) else (),
    }
    return witness.model_copy(update=texts)


def _given(script: Reproducer) -> Iterator[str]:
    """The phrases in its arguments and its small data files, which it may only be echoing."""
    named = (script.files[name] for name in script.used if not name.endswith(".py"))
    data = (each for each in named if len(each) < _LARGEST_DATA)
    for text in (*script.args, *(each.decode(errors="replace") for each in data)):
        parts = re.split(r'["\n\t,]', text)
        yield from (part.strip() for part in parts if re.search("[A-Za-z] [A-Za-z]", part))


def _defined(source: bytes) -> Iterator[str]:
    """Its classes and functions, but for its errors, whose names say what went wrong."""
    for node in ast.walk(tree_of(source)):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            bases = map(ast.unparse, getattr(node, "bases", ()))
            if not any(each.endswith(("Error", "Exception", "Warning")) for each in bases):
                yield node.name


def _some(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text[:500] for text in texts))[:_MOST_TEXTS]
