"""A bug report's text, and reading it from a file."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.text import decoded
from torchrepro.units import format_size

SIZE_LIMIT = 500_000  # bytes; GitHub's own limit of 65,536 characters always fits


@dataclass(frozen=True)
class Comment:
    text: str
    is_by_the_author: bool = False  # of the report
    number: int = 1  # its place in the thread


@dataclass(frozen=True)
class IssueText:
    name: str  # for the files that are written about it
    body: str
    source: str = "The report"  # its path or its URL
    date: datetime.date | None = None
    comments: tuple[Comment, ...] = ()
    unread: int = 0  # further comments, which the thread has and this text lacks
    address: str = ""  # of its page, where that is known


def text_in(path: Path, kind: str, limit: int = SIZE_LIMIT) -> str:
    """`kind` names what the file is meant to be."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check it.") from None
    if len(data) > limit:
        raise UsageError(
            f"{path} is too large: a {kind} may have {format_size(limit)}. Cut its logs."
        )
    if "\0" in (text := decoded(data, path)):
        raise UsageError(f"{path} is not text. Give the {kind} itself.")
    return text
