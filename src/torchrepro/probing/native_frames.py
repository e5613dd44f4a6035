"""The native functions that a probe named, in forms that a person or a ranking can use."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, takewhile

from torchrepro.evidence.records import Crash, NativeFrame

Named = tuple[str, str, str]  # a library, a function as C++ spells it, and its source file

_MOST_FRAMES = 30
_OPERATOR = re.compile(r"operator(\(\)|<<|>>|->|[<>]=?)")
_BRACKETS = re.compile(r"<[^<>()]*>|\([^<>()]*\)|\[abi:\w+\]")
_PYTHON_FRAME = re.compile(r'^  File "[^"\n]*", line \d+ in .*$', re.MULTILINE)


def crash_from(
    stacks: str, frames: Sequence[Named], clean: Callable[[str], str], *, of_a_child: bool
) -> Crash | None:
    """`stacks` may hold a child's, and then the script's own."""
    if not frames:
        return None
    threads = re.split(r"(?m)^(?=(?:Current t|T)hread 0x)", stacks)
    current = [each for each in threads if each.startswith("Current")]
    crashed = current[0 if of_a_child else -1] if current else ""
    # A thread of OpenMP's or autograd's has no Python stack. The main one is waiting for it.
    python = _PYTHON_FRAME.findall(crashed) or _PYTHON_FRAME.findall(threads[-1])
    native = [NativeFrame(library=clean(f[0]), function=clean(short_name(f[1]))) for f in frames]
    below_python = [*takewhile(lambda frame: not _is_pythons(frame), native)] or native[:1]
    return Crash(
        python=clean("".join(f"{line}\n" for line in python)).rstrip(),
        native=tuple(frame for frame, _ in groupby(below_python))[:_MOST_FRAMES],
    )


def short_name(function: str) -> str:
    """Without its template arguments, its parameters and its type."""
    name, count = _OPERATOR.sub("operator", function.replace("(anonymous namespace)::", "")), 1
    while count:
        name, count = _BRACKETS.subn("", name)
    name = re.sub(r"[<(].*", "", name.replace(" const", "")).strip()
    return re.sub(r"\{lambda#\d+\}(::operator)?", "lambda", name).rpartition(" ")[2][:200]


def _is_pythons(frame: NativeFrame) -> bool:
    return frame.library.startswith(("python", "libpython"))
