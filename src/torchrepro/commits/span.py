"""The commits that one build has and an older one lacks, and how they undo or repeat each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torchrepro.commits.commit import Commit
from torchrepro.commits.repository import Repository
from torchrepro.errors import UnavailableError

_NIGHTLY = re.compile(r"nightly release \(([0-9a-f]{40})\)")


@dataclass(frozen=True)
class Span:
    repository: Repository
    older: str  # hashes
    newer: str
    along_first_parents: bool = False  # so a merge stands for all that it brought

    @cached_property
    def commits(self) -> list[Commit]:
        """Newest first."""
        how = "--first-parent" if self.along_first_parents else "--no-merges"
        return self.repository.commits(how, "--topo-order", self.newer, f"^{self.older}")

    @cached_property
    def reverts(self) -> dict[Commit, Commit]:
        """By a commit, the one that reverts it."""
        return reverts_among(self.commits)

    @cached_property
    def in_effect(self) -> list[Commit]:
        """Without reverted commits, their reverts, and what the older build has as cherry-picks."""
        only_older = self.repository.commits("--no-merges", self.older, f"^{self.newer}")
        picked = {mark for each in _standing(only_older) for mark in each.marks}
        return [each for each in _standing(self.commits) if not each.marks & picked]


def span_between(repository: Repository, older: Sequence[str], newer: Sequence[str]) -> Span:
    """Each end is given by its names, the surest first."""
    ends = [_built_from(repository, names) for names in (older, newer)]
    try:
        repository.git("merge-base", *ends)
    except UnavailableError:
        raise UnavailableError(
            "The history does not reach back to where the two builds part. "
            "Run `git fetch --unshallow` in it."
        ) from None
    return Span(repository, ends[0], ends[1])


def reverts_among(commits: Sequence[Commit]) -> dict[Commit, Commit]:
    """The revert of a revert is left over, as the change's second landing."""
    found: dict[Commit, Commit] = {}
    by_name: dict[str, Commit] = {}
    for commit in reversed(commits):
        target = next(filter(None, map(by_name.get, commit.reverts)), None)
        if target and target not in found:
            found[target] = commit
        else:
            by_name |= dict.fromkeys(commit.names, commit)
    return found


def _standing(commits: Sequence[Commit]) -> list[Commit]:
    undone = {each.hash for pair in reverts_among(commits).items() for each in pair}
    return [each for each in commits if each.hash not in undone]


def _built_from(repository: Repository, names: Sequence[str]) -> str:
    """A nightly's commit is on a branch of its own, and names the main one that it copies."""
    found = repository.find(names)
    nightly = _NIGHTLY.search(repository.commits("--no-walk", found)[0].subject)
    return repository.find([nightly[1]]) if nightly else found
