"""Where a script crashed, in Python and in native code."""

from torchrepro.evidence.records import Crash, Record
from torchrepro.evidence.tracebacks import frames

_SHOWN_IN_THE_TERMINAL = 5
_RUNTIME = ("libc.so", "libc-", "libpthread", "libstdc++", "libgcc_s")


def python_line(crash: Crash) -> str | None:
    """The script's own."""
    own = next((each for each in frames(crash.python) if each.is_own), None)
    return f"{own.file}:{own.line}" if own else None


def native_frames(crash: Crash) -> list[str]:
    return [f"{each.function or '(no name)'} in {each.library}" for each in crash.native]


def in_a_sentence(record: Record | None) -> list[str]:
    """Empty if it did not crash."""
    if not record or not (crash := record.observation.crash):
        return []
    return [f"It crashes{_at(crash)}, in {_telling_frames(crash)[0]}."]


def in_the_terminal(record: Record | None) -> list[str]:
    if not record or not (crash := record.observation.crash):
        return []
    shown = (f"  {each}" for each in _telling_frames(crash)[:_SHOWN_IN_THE_TERMINAL])
    return [f"It crashed{_at(crash)}. The native frames, innermost first:", *shown]


def as_a_block(record: Record | None) -> str:
    if not record or not (crash := record.observation.crash):
        return ""
    native = ["Native frames, innermost first:", *(f"  {each}" for each in native_frames(crash))]
    python = ["Python frames, innermost first:", *crash.python.split("\n")[:12]]
    return "\n".join([*native, *(python if crash.python else ())])


def _at(crash: Crash) -> str:
    return f" at {line}" if (line := python_line(crash)) else ""


def _telling_frames(crash: Crash) -> list[str]:
    """abort() and its like lead many a stack, and say nothing."""
    every = dict(zip(native_frames(crash), crash.native, strict=True))
    named = [words for words, frame in every.items() if frame.function]
    return (
        [each for each in named if not every[each].library.startswith(_RUNTIME)]
        or named
        or [*every]
    )
