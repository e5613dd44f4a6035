"""The few scripts that a report's code may have been meant as, the likeliest first."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchrepro.issues import completions, phrases
from torchrepro.issues.assembly import Piece, chains, completed, launching, one_for_each_rank
from torchrepro.issues.issue import Candidate, Excerpt
from torchrepro.source.idleness import why_nothing_runs
from torchrepro.source.names import USUAL_IMPORTS, imports_for, undefined_names
from torchrepro.source.references import references
from torchrepro.source.syntax import tree_of
from torchrepro.source.test_discovery import tests_never_run
from torchrepro.text import count_of, listed, one_line

MOST_CANDIDATES = 5
_TO_REPRODUCE = re.compile(r"repro|minimal|minified|\bm[wr]e\b|code (example|sample)", re.I)
_FAILURE = re.compile(r"Error\b|core dumped")


@dataclass(frozen=True)
class _Report:
    """What the choice goes by."""

    pieces: Sequence[Piece]
    modules: dict[str, Piece]
    excerpts: Sequence[Excerpt]
    title_words: frozenset[str]
    quoted_lines: frozenset[str]  # of its output, where a traceback quotes the script
    text: str


def candidates_of(
    blocks: Sequence[Piece], excerpts: Sequence[Excerpt], title: str
) -> list[Candidate]:
    pieces = [each for each in blocks if each.code or each.snippet.broken]
    imported = set[str]().union(*(each.modules for each in pieces)) - USUAL_IMPORTS.keys()
    modules = {
        f"{name}.py": each for each in pieces for name in each.file_names & imported - each.modules
    }
    pasted = "\n".join(each.text for each in excerpts if each.form == "block")
    report = _Report(
        [each for each in pieces if each not in modules.values()],
        modules,
        excerpts,
        frozenset(re.findall(r"\w*(?:[a-z][A-Z]|_)\w*", title)),
        frozenset(line.strip(" ->0123456789") for line in pasted.split("\n")),
        "\n".join(each.text for each in excerpts),
    )
    scored = sorted(_scored(report), key=lambda each: -each[0])  # of equals, the first wins
    distinct: dict[str, Candidate] = {}
    for _, candidate in scored:
        distinct.setdefault(candidate.code, candidate)
    return [*distinct.values()][:MOST_CANDIDATES]


def _scored(report: _Report) -> Iterator[tuple[float, Candidate]]:
    ranked = [(_promise(each, report), each) for each in chains(report.pieces)]
    ranked = sorted(ranked, key=lambda each: -each[0])[:MOST_CANDIDATES]
    if not ranked:
        return
    top, best = ranked[0]
    if ranks := one_for_each_rank(report.pieces):
        yield top + 1, _candidate(launching(ranks), ranks, report)
    # Where the bug is a contrast between examples, only all of them together show it.
    together = [
        each
        for each in report.pieces
        if each.objection in ("", "said to work") and not each.snippet.broken
        if (each.passage.post, each.passage.is_block) == (best[0].passage.post, True)
    ]
    if len(together) > len(best) and not ranks:
        ranked.append((top - 2.5, together))
    for promise, chain in ranked:
        if chain is best or chain[0].objection not in ("a workaround", "quoted source"):
            for cost, candidate in _readings(chain, report):
                lack = 0 if not candidate.lacks else 20 if candidate.has_guesses else 30
                yield promise - cost - lack * (candidate.lacks != ""), candidate


def _readings(chain: Sequence[Piece], report: _Report) -> Iterator[tuple[float, Candidate]]:
    """As it stands, with its values shown, and with a line put back; each with how unlikely."""
    shown = {each.follows for each in report.excerpts if each.form == "block"}
    plain = "\n".join(each.code for each in chain)
    cells = (
        completions.echoed(
            each.code,
            ends_a_cell="print(" not in each.code
            and (each.position in shown or (each is chain[-1] and "print(" not in plain)),
        )
        for each in chain
    )
    plain, echoed = (completed(each, chain, report.pieces) for each in (plain, "\n".join(cells)))
    as_it_stands = plain
    if "in __repr__" in report.text or not any(each.complaint for each in report.excerpts):
        plain = echoed
    yield 0, _candidate(plain, chain, report)
    yield 4, _candidate(echoed, chain, report)
    if looped := completions.in_a_training_loop(as_it_stands):
        found = _candidate(looped, chain, report)
        yield 3, replace(found, remarks=(*found.remarks, "repeated its last steps in a loop"))
    if put_back := completions.with_a_line_put_back(plain):
        found = _candidate(put_back[0], chain, report)
        remark = f"put back `{one_line(put_back[1], 80)}`"
        yield 2, replace(found, remarks=(*found.remarks, remark))


def _promise(chain: Sequence[Piece], report: _Report) -> float:
    """How likely a chain is to be the bug's script."""
    code, first = completed("\n".join(e.code for e in chain), chain, report.pieces), chain[0]
    lacking = {*undefined_names(code, at_the_top=True)} - USUAL_IMPORTS.keys()
    own_lines = {line.strip() for line in code.split("\n") if len(line.strip()) > 8}
    words = [phrases.last_words(each.passage) for each in chain]
    idle = why_nothing_runs(code.encode()) and "def test" not in code
    only_prepares = all(each.only_prepares for each in chain) and "test" not in code.lower()
    signs = [
        (-12, lacking or any(each.snippet.broken for each in chain)),
        (-10, idle or only_prepares),
        (-8, first.objection),
        (-6, first.passage.post),
        (-5, not first.passage.is_block),
        (-2, first.is_an_aside),
        (2, any(map(_TO_REPRODUCE.search, [first.passage.heading, *words]))),
        (2, any(phrases.stance(each) < 0 for each in words)),
        (3, any(_FAILURE.search(each.snippet.output) for each in chain)),
        (min(len(own_lines & report.quoted_lines), 3), True),
        (1.5, report.title_words & {*re.findall(r"\w+", code)}),
        (1, "torch" in first.modules),
        (1.5, first is report.pieces[0]),
    ]
    return sum(weight for weight, holds in signs if holds)


def _candidate(code: str, chain: Sequence[Piece], report: _Report) -> Candidate:
    added = []
    source = code.encode()
    is_a_method = re.search(r"(?m)^def test\w*\(self\b", code)
    is_idle = is_a_method or (why_nothing_runs(source) and not tests_never_run(source))
    if is_idle and (call := completions.call_of_its_function(code)):
        code, added = f"{code}\n\n{call}\n", [call]
    supplied = _supplied(code, report)
    has_a_star = re.search(r"import +\*|\bexec\(|globals\(\)", code)
    names = [] if has_a_star else undefined_names(_under(supplied, code), at_the_top=True)
    guesses = completions.guesses_for(names, code) or []
    if guesses:
        code = _under(guesses, code)
        supplied = _supplied(code, report)
    code = _under(supplied, code).strip("\n") + "\n"
    broken = [each for each in chain if each.snippet.broken]
    return Candidate(
        code,
        _origin(chain),
        {
            name: _under(imports_for(undefined_names(each.code)), each.code)
            for name, each in report.modules.items()
        },
        remarks=tuple(_remarks(chain, report, [*supplied, *added], names if guesses else [])),
        positions=frozenset(each.position for each in chain),
        post=chain[0].passage.post,
        is_doubted=bool(chain[0].objection),
        lacks=_lacks(code, broken, names, report),
        has_guesses=bool(guesses) and not broken,
        as_written="\n".join(each.passage.text for each in chain) if broken else "",
    )


def _supplied(code: str, report: _Report) -> list[str]:
    """The usual imports, those that the report spells out elsewhere, and what a test is given."""
    names = undefined_names(code)
    lines = imports_for(names)
    for name in (each for each in names if each not in USUAL_IMPORTS and f"{each}(" in code):
        if found := re.search(rf"\btorch(\.[a-z_]\w*){{0,5}}(?=\.{name}\b)", report.text):
            lines.append(f"from {found[0]} import {name}")
    if "device" in names:
        on_a_card = re.search(r"(?i)\b(cuda|gpu)\b", f"{code} {report.text}")
        lines.append(f'device = "{"cuda" if on_a_card else "cpu"}"')
    if "dtype" in names:
        lines.append("dtype = torch.float32")
    if "self" in names and re.search(r"self\.assert|def test\w*\(self", code):
        # Only torch's own class compares tensors.
        home = "torch.testing._internal.common_utils" if "assertEqual" in code else "unittest"
        lines += [f"from {home} import TestCase", "self = TestCase()"]
    if "dtype" in names and "import torch" not in lines:
        lines.insert(0, "import torch")
    is_bare = "torch" not in "".join([code, *lines]) and not references(code.encode()).modules
    return ["import torch", *lines] if is_bare and not report.modules else lines


def _under(lines: Sequence[str], code: str) -> str:
    """Guesses go under the code's own first imports, and imports under those from __future__."""
    if not lines:
        return code
    first = r"(?:import|from) [^(\\\n]*$" if "# a guess" in lines[0] else "from __future__"
    own = code.split("\n")
    count = next((at for at, line in enumerate(own) if line and not re.match(first, line)), 0)
    future = [line for line in own[count:] if line.startswith("from __future__")]
    rest = [line for line in own[count:] if line not in future]
    return "\n".join([*future, *own[:count], *lines, "", *rest])


def _lacks(code: str, broken: Sequence[Piece], names: Sequence[str], report: _Report) -> str:
    if broken:
        return f"is not valid Python at `{one_line(broken[0].snippet.broken, 100)}`"
    if names:
        return f"uses {', '.join(names[:5])} without defining {'them' if names[1:] else 'it'}"
    only_imports = all(isinstance(each, ast.Import | ast.ImportFrom) for each in tree_of(code).body)
    if only_imports and not re.search("Error|Warning", report.text):
        return "only imports"
    source = code.encode()
    if (idle := why_nothing_runs(source)) and not tests_never_run(source):
        return f"does nothing: {idle}"
    return ""


def _origin(chain: Sequence[Piece]) -> str:
    post = chain[0].passage.post
    where = f"comment {post}" if post else "the description"
    if not chain[0].passage.is_block:
        return f"the code in the sentences of {where}"
    numbers = [str(each.number) for each in chain]
    which = f"{numbers[0]} to {numbers[-1]}" if numbers[5:] else listed(numbers)
    return f"block{'s' * (len(chain) > 1)} {which} of {where}"


def _remarks(
    chain: Sequence[Piece], report: _Report, added: Sequence[str], guessed: Sequence[str]
) -> Iterator[str]:
    if report.modules:
        yield f"with {', '.join(report.modules)}"
    if added:
        yield f"added {'; '.join(added)}"
    if guessed:
        yield f"guessed {', '.join(guessed)}"
    others = (each for each in report.pieces if each not in chain and each.passage.is_block)
    for why, count in Counter(each.objection or "another example" for each in others).items():
        yield f"left out {count_of(count, 'block')} ({why})"
