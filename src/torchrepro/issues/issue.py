"""All that is taken from a bug report, as one value."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Silent = Literal["hang", "time", "memory"]
Form = Literal["block", "noted values", "prose", "aside"]  # an aside holds no output
Role = Literal["wrong", "shown", "right"]  # "right" is a wish, a control or a workaround
_ENDINGS = (".md", ".markdown", ".json")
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
    gpu_memory: int | None = None  # of one card, in bytes
    cpu: str = ""  # its widest vector instructions: "AVX-512", "AVX2" or "no AVX2"


@dataclass(frozen=True)
class Complaint:
    """An error or a crash that a report quotes."""

    words: str  # as the report has them
    patterns: tuple[str, ...]
    is_a_crash: bool = False


@dataclass(frozen=True)
class Excerpt:
    """A part of a report that is neither code nor its environment. Runs are looked for in these."""

    text: str
    form: Form
    role: Role = "shown"  # by the words that lead up to it
    post: int = 0  # 0 is the description, and the others are comments
    follows: int | None = None  # the position of the code whose output it seems to be
    release: str = ""  # that it is said to come from
    complaint: Complaint | None = None

    @property
    def holds_output(self) -> bool:
        return self.form in ("block", "noted values") or bool(
            re.search(r"(?<![.\w])tensor\(", self.text)
        )


@dataclass(frozen=True)
class Candidate:
    """A script that may be the one that shows the bug."""

    code: str
    origin: str  # where it stands in the report, in words
    modules: Mapping[str, str] = field(default_factory=dict)  # files that it imports
    packages: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # on how it was made
    positions: frozenset[int] | None = None  # of its blocks; None for the caller's own script
    post: int = 0
    is_doubted: bool = False  # the report says that it works, or it seems to be no script
    lacks: str = ""  # what the report left out of it, as in "uses x without defining it"
    has_guesses: bool = False  # they stand in for what it lacks
    as_written: str = ""  # if that is not valid Python


@dataclass(frozen=True)
class Issue:
    name: str
    candidates: tuple[Candidate, ...]  # the likeliest first
    excerpts: tuple[Excerpt, ...]
    versions: Versions
    title: str = ""
    source: str = ""  # its path or its URL
    date: datetime.date | None = None
    symptom: Silent | None = None  # when its words name one
    is_from_a_notebook: bool = False
    main_posts: frozenset[int] = frozenset({0})  # the first to say what went wrong
    authors_posts: frozenset[int] = frozenset({0})
    comments: int = 0  # that were read
    unread: int = 0
    address: str = ""  # of its page, where that is known

    @property
    def complaint(self) -> Complaint | None:
        """The likeliest of those that it quotes."""
        main = (each for each in self.excerpts if each.post in self.main_posts)
        return next(filter(None, (each.complaint for each in main)), None)

    def can_be_run(self, candidate: Candidate) -> bool:
        """With guessed inputs, only an error's own words could show that the guess was good."""
        return not candidate.lacks or (candidate.has_guesses and self.complaint is not None)

    def is_its_main_script(self, candidate: Candidate) -> bool:
        """In any reading. Another may be a control, which fails as it should."""
        whole = next((each for each in self.candidates if not each.lacks), candidate)
        return candidate.positions == whole.positions and self.is_vouched_for(candidate)

    def is_vouched_for(self, candidate: Candidate) -> bool:
        """Another person's script may be about anything, so only the report's words count."""
        return candidate.post in self.authors_posts

    def excerpts_for(self, candidate: Candidate) -> list[Excerpt]:
        """A later comment may be about another bug. Only the author's speaks for its own script."""
        own = set() if self.complaint else {candidate.post} & self.authors_posts
        return [each for each in self.excerpts if each.post in {0, *self.main_posts, *own}]


def is_url(target: Path | str) -> bool:
    """A path has lost one of the two slashes."""
    return bool(re.match(r"https?:/|(www\.)?github\.com/", str(target), re.IGNORECASE))


def is_issue(target: Path | str) -> bool:
    return is_url(target) or Path(target).suffix.lower() in _ENDINGS
