"""The best script that a bug report gave, for a person or an agent to finish."""

import textwrap

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.text import one_line

DRAFT = "-draft.py"


def draft_of(found: Diagnosis) -> str | None:
    """None where a script is not what is wanting."""
    reading = found.reading
    if reading is None or not reading.question or reading.candidate.positions is None:
        return None
    candidate = reading.candidate
    lacks = f"It {candidate.lacks}." if candidate.lacks else "It does not show the reported bug."
    opening = (
        f"A draft, made from {candidate.origin}. {lacks} Finish it, and give it with --script."
    )
    header = textwrap.fill(
        one_line(opening, 1000), 100, initial_indent="# ", subsequent_indent="# "
    )
    return f"{header}\n{(candidate.as_written or candidate.code).rstrip()}\n"
