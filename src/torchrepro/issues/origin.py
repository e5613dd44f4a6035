"""A bug report's text, and reading it from a file."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.text import decoded
from torchrepro.units import format_size

SIZE_LIMIT = 500_000  # bytes; GitHub's own limit of 65,536 characters always fits


@dataclass(frozen=True)
class IssueText:
    name: str  # for the files that are written about it
    body: str
    source: str = "The report"  # its path or its URL
    date: datetime.date | None = None


def text_of_file(path: Path) -> IssueText:
    if not path.exists() or path.is_dir():
        raise UsageError(f"There is no report {path}. Give a markdown file or an issue's URL.")
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check it.") from None
    if len(data) > SIZE_LIMIT:
        raise UsageError(
            f"{path} is too large: a report may have {format_size(SIZE_LIMIT)}. Cut its logs."
        )
    if "\0" in (text := decoded(data, path)):
        raise UsageError(f"{path} is not text. Give the report's markdown.")
    return IssueText(path.stem, text, str(path))
