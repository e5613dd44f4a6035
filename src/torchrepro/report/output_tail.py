"""The end of what a script printed, and where it raised, for the terminal."""

import re

from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.verdicts.signatures import own_lines

_LINES, _WIDTH = 10, 200
_FRAMES = re.compile(
    r"(?m)^.*Traceback \(most recent call last\):\n|^(.*?)File \".*\n(?:\1 +\S.*\n)*"
)


def in_the_terminal(record: Record | None, *, with_output: bool) -> list[str]:
    """Tracebacks are left to the report and the JSON."""
    if record is None:
        return []
    seen = record.observation
    lines = [each for each in _FRAMES.sub("", seen.output).split("\n") if each.strip()]
    shown = [f"  {each[:_WIDTH]}" for each in lines[-_LINES:]] if with_output else []
    title = "End of its output:" if lines[_LINES:] else "Its output:"
    error = failures.failure(seen) if seen.exit_code != 0 else None
    places = [f"{file}:{line}" for file, line in reversed(own_lines(error))] if error else []
    raised = [f"Raised at {', called from '.join(places[:3])}."] if places else []
    return [*([title, *shown] if shown else ()), *raised]
