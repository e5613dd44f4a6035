"""All that is taken from a bug report, as one value."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Silent = Literal["hang", "time", "memory"]
_ENDINGS = (".md", ".markdown")
_LEAST_SHARED_WORDS = 4
SCRIPT = "bug.py"
# Each of these fits one torch, and gets the version of the release that is run.
FOLLOWS_TORCH = re.compile(r"torch(vision|audio|text|data|ao)?")


@dataclass(frozen=True)
class Versions:
    torch: str | None = None  # as it is written, with its build
    good: str | None = None  # one that is said not to have the bug
    python: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[str, ...] | None = None  # None when the report does not say
    platform: str = ""  # when it is not x86-64 Linux with NVIDIA's CUDA
    also_named: tuple[str, ...] = ()  # other releases of torch, of which none is said to work


@dataclass(frozen=True)
class Complaint:
    words: str  # as the report has them
    patterns: tuple[str, ...]
    is_failure: bool = True  # a warning is not
    is_vague: bool = False  # many bugs would match, so a search takes its words from the failure
    is_pasted: bool = False  # in what the script printed, and not only told of


@dataclass(frozen=True)
class Issue:
    name: str
    script: str
    versions: Versions
    title: str = ""
    source: str = ""  # its path or its URL
    date: datetime.date | None = None
    modules: Mapping[str, str] = field(default_factory=dict)  # files that the script imports
    packages: tuple[str, ...] = ()
    complaint: Complaint | None = None
    output: str = ""  # what it pasted as wrong
    symptom: Silent | None = None  # when its words name one
    remarks: tuple[str, ...] = ()  # on how the script was made
    failing_lines: frozenset[str] = frozenset()  # of the script, where it is said to fail
    pointed_at: str = ""  # the source line that a pasted TorchScript error underlines
    is_from_a_notebook: bool = False
    says_an_error_is_missing: bool = False


def is_url(target: Path | str) -> bool:
    """A path has lost one of the two slashes."""
    return bool(re.match(r"https?:/|(www\.)?github\.com/", str(target), re.IGNORECASE))


def is_issue(target: Path | str) -> bool:
    return is_url(target) or Path(target).suffix.lower() in _ENDINGS


def underlined(text: str) -> str:
    before, arrow, _ = text.partition("~ <--- HERE")
    return "".join(before.split("\n")[-2:-1]).strip() if arrow else ""


def is_titled_after(title: str, error: str) -> bool:
    """Whether a title is the error in its author's own order of words."""
    in_title, in_error = ({*re.findall(r"\w{3,}", each.lower())} for each in (title, error))
    shared = len(in_title & in_error)
    return shared >= _LEAST_SHARED_WORDS and 2 * shared >= len(in_error)
