"""A commit, and what its message says of pull requests, reverts and issues."""

import datetime
import re
from dataclasses import dataclass
from functools import cached_property

from torchrepro.credentials import without_credentials
from torchrepro.text import printable

_NUMBERS_AT_THE_END = re.compile(r"(?:\s*\(#\d{1,9}\))++\s*$")
_RESOLVED = re.compile(
    r"^(?:Pull Request resolved:|Closes) \S+/pull/(\d{1,9})", re.MULTILINE | re.I
)
_MERGE = re.compile(r"Merge pull request #(\d{1,9}) from ")
# GitHub's names have no dot and no underscore, so a decorator such as @torch.no_grad stays.
_MENTION = re.compile(r"(?<![\w.])@[A-Za-z0-9-]++(?![._]\w)")
_REVERT = re.compile(r"(?:\[[^\]]*\] *)*+(?:Revert|Back ?out)\b(?: D\d+:)? *(.*)", re.IGNORECASE)
_REVERTED = re.compile(
    r"This reverts commit ([0-9a-f]{7,40})|(?:^Revert|Original Phabricator Diff:) (D\d+)"
)
_REVISION = re.compile(r"Differential Revision:\s+\[?(D\d+)")
_PICKED_FROM = re.compile(r"\(cherry picked from commit ([0-9a-f]{40})\)")


@dataclass(frozen=True)
class Commit:
    hash: str
    parent: str  # the first; empty for a root
    date: datetime.date
    subject: str
    body: str = ""

    @property
    def short(self) -> str:
        return self.hash[:10]

    @cached_property
    def title(self) -> str:
        """Without pull requests' numbers, and without anybody's name."""
        line = self.body.strip().partition("\n")[0] if _MERGE.match(self.subject) else self.subject
        line = printable(without_credentials(line[:300]))
        return _MENTION.sub("...", _NUMBERS_AT_THE_END.sub("", line) or "no title")

    @cached_property
    def numbers(self) -> list[int]:
        """Those at the end of its subject. A cherry-pick adds its own after the original's."""
        found = _MERGE.match(self.subject) or _NUMBERS_AT_THE_END.search(self.subject[-300:])
        return [int(each) for each in re.findall(r"#(\d+)", found[0])] if found else []

    @cached_property
    def pull_request(self) -> int | None:
        return next(iter(self.numbers[-1:] or self._resolved), None)

    @property
    def picked_from(self) -> int | None:
        """For a cherry-pick, the pull request in which the change was first made."""
        earlier = next(iter(self._resolved or self.numbers), None)
        return earlier if earlier != self.pull_request else None

    @property
    def _resolved(self) -> list[int]:
        return [int(each) for each in _RESOLVED.findall(self.body)]

    @cached_property
    def names(self) -> set[str]:
        """All by which a revert may name it."""
        return {self.hash[:7], *_REVISION.findall(self.body), _bare(self.title)}

    @cached_property
    def reverts(self) -> list[str]:
        """How it names what it reverts, the surest first. Empty if it is no revert."""
        if not (quoted := _REVERT.match(self.title)):
            return []
        named = _REVERTED.findall(f"{self.subject}\n{self.body}")
        return [*(sha[:7] or revision for sha, revision in named), _bare(quoted[1])]

    @cached_property
    def marks(self) -> set[str]:
        """What it shares with its cherry-picks. A short title says too little."""
        title = _bare(self.title)
        own = [f"#{each}" for each in (self.pull_request, self.picked_from) if each]
        telling = [title] if len(title.split()) > 3 else []
        return {self.hash, *_PICKED_FROM.findall(self.body), *own, *telling}

    def cites(self, issue: int) -> bool:
        cited = rf"(?:(?<![\w/])|pytorch/pytorch)(?:#|gh-|/issues/){issue}\b"
        return bool(re.search(cited, f"{self.subject}\n{self.body}", re.IGNORECASE))


def _bare(title: str) -> str:
    """Without the tags, quotes and numbers that reverts and cherry-picks add or drop."""
    return " ".join(re.sub(r'\[[^\]]*\]|\(#\d+\)|"', " ", title).lower().split())
