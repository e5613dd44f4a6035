"""What a report's author did to the code, or had around it, and did not paste."""

import ast
import re
from collections.abc import Sequence
from textwrap import indent

from torchrepro.issues.comments import with_noted_values_printed
from torchrepro.issues.snippets import printing
from torchrepro.issues.statements import is_code
from torchrepro.source.names import undefined_names
from torchrepro.source.syntax import parsed, tree_of

_COMMENTED_OUT = re.compile(r"([ \t]*)# ?([ \t]*[A-Za-z_@].*)")
_POINTS_AT_IT = re.compile(r"uncomment|error|fail|crash|seg ?fault|bug|wrong|raise|break", re.I)
_STEPS = re.compile(r"(?m)(?:^\w+\.(?:step|zero_grad)\(\)\n+){1,5}\Z")
_ROUNDS = 100
_MOST_TRIED = 30  # commented-out lines
_A_SIZE = r"\w*(size|dims?|len|length|num\w*|count|epochs?|steps\w*|features|channels|seed|heads)"
# The first pattern that the code matches, with NAME for the name, gives its value.
_GUESSES = (
    (
        r"\b(?=opt)NAME\b|\bNAME\.(zero_grad|param_groups)|LR\(NAME\b",
        "torch.optim.SGD(torch.nn.Linear(2, 2).parameters(), lr=0.1, momentum=0.9)",
    ),
    (r"\b(?=\w*(model|net|module))NAME\b|\bNAME\.(parameters|eval)\(", "torch.nn.Linear(2, 2)"),
    (r"\bNAME\(|\b(?=[A-Z][a-z]|self|args|cfg|config)NAME\b", None),
    (r"\b(?=\w*(lr|rate|eps)\b)NAME\b|\blr=NAME\b", "0.1"),
    (r"dtype=NAME\b", "torch.float32"),
    (rf"\b(?=({_A_SIZE}|[A-Znk]|n_\w+)\b)NAME\b|(range\(|\b{_A_SIZE} ?= ?)NAME\b", "2"),
    ("", "torch.randn(2, 2)"),
)


def echoed(code: str, *, ends_a_cell: bool) -> str:
    """With the values printed that its comments give, and the last one, as a notebook shows it."""
    code = with_noted_values_printed(code)[0]
    return printing(code) if ends_a_cell else code


def with_a_line_put_back(code: str) -> tuple[str, str] | None:
    """The code and that line. People comment out the failing line, or the setting that fails."""
    lines = code.split("\n")
    found = [
        (
            bool(_POINTS_AT_IT.search("\n".join(lines[max(at - 1, 0) : at + 1]))),
            at,
            line[1] + line[2],
        )
        for at, line in enumerate(map(_COMMENTED_OUT.fullmatch, lines))
        if line and re.search(r"\w\(|\w ?= ?\S", line[2]) and not line[2].startswith("print(")
    ]
    for _, at, text in sorted(found, reverse=True)[:_MOST_TRIED]:
        changed = [*lines[:at], text, *lines[at + 1 :]]
        target, is_set, _ = text.partition("=")
        if is_set and "".join(changed[at + 1 : at + 2]).startswith(target + is_set):
            changed[at : at + 2] = changed[at + 1], text
        result = "\n".join(changed)
        is_a_statement = text.lstrip().startswith("@") or is_code(text.strip())
        lacks_no_more = {*undefined_names(result)} <= {*undefined_names(code)}
        if is_a_statement and parsed(result) and lacks_no_more:
            return result, text.strip()
    return None


def in_a_training_loop(code: str) -> str | None:
    """For steps that end in `step()`, which nobody calls only once."""
    found = _STEPS.search(code)
    loop = found and f"\nfor _ in range({_ROUNDS}):\n{indent(found[0].strip(), '    ')}\n"
    return code[: found.start()] + loop if found and loop else None


def call_of_its_function(code: str) -> str | None:
    """For code that only defines one, as a method pasted out of a class of tests does."""
    functions = [node for node in tree_of(code).body if isinstance(node, ast.FunctionDef)]
    for function in functions[-1:]:
        given = function.args
        names = [each.arg for each in given.args[: len(given.args) - len(given.defaults)]]
        is_a_test = function.name.startswith("test")
        if not names or (is_a_test and {*names} <= {"self", "device", "dtype"}):
            return f"{function.name}({', '.join(names)})"
    return None


def guesses_for(names: Sequence[str], code: str) -> list[str] | None:
    """A line that defines each name, by how it is used. None if one could be anything."""
    lines = []
    for name in names:
        uses = (value for use, value in _GUESSES if re.search(use.replace("NAME", name), code))
        if (value := next(uses)) is None:
            return None
        lines.append(f"{name} = {value}  # a guess")
    return lines
