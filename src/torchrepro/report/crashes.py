"""Where a script crashed, in Python and in native code."""

from torchrepro.evidence.records import Crash, Record
from torchrepro.evidence.tracebacks import frames

_SHOWN_IN_THE_TERMINAL = 5


def python_line(crash: Crash) -> str | None:
    """The script's own."""
    own = next((each for each in frames(crash.python) if each.is_own), None)
    return f"{own.file}:{own.line}" if own else None


def native_frames(crash: Crash) -> list[str]:
    return [f"{each.function or '(no name)'} in {each.library}" for each in crash.native]


def in_the_terminal(record: Record | None) -> list[str]:
    if not record or not (crash := record.observation.crash):
        return []
    named = [each for each in native_frames(crash) if not each.startswith("(")]
    # abort() and its like lead every such stack, and say nothing.
    telling = [each for each in named if " in libc.so" not in each] or named
    at = f" at {line}" if (line := python_line(crash)) else ""
    shown = (telling or native_frames(crash))[:_SHOWN_IN_THE_TERMINAL]
    return [f"It crashed{at}, in native code, innermost first:", *(f"  {each}" for each in shown)]


def as_a_block(record: Record | None) -> str:
    if not record or not (crash := record.observation.crash):
        return ""
    native = ["Native frames, innermost first:", *(f"  {each}" for each in native_frames(crash))]
    python = ["Python frames, innermost first:", *crash.python.split("\n")[:12]]
    return "\n".join([*native, *(python if crash.python else ())])
