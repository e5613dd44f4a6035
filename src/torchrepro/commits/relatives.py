"""The reverts, earlier landings and cherry-picks of a commit."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from torchrepro.commits.commit import Commit
from torchrepro.commits.span import Span, reverts_among

Relation = Literal["earlier landing", "revert", "reverted", "cherry-pick", "original"]
_RELEASES = ("--glob=refs/tags/v[0-9]*", "--glob=refs/builds/*")
_BRANCHES = ("main", "master", "release/*")


@dataclass(frozen=True)
class Relative:
    relation: Relation  # what it is to the commit; a "revert" may be that of an earlier landing
    commit: Commit


def relatives_of(
    commit: Commit, span: Span, paths: Collection[str], same_lines: Collection[Commit]
) -> list[Relative]:
    """`same_lines` are the span's commits that change the lines that this one does."""
    found = [*_landings_before(commit, span, same_lines)]
    # The brackets keep git from adding /* to a name.
    branches = [
        f"--glob=refs/{kind}/[{name[0]}]{name[1:]}"
        for name in _BRANCHES
        for kind in ("heads", "remotes/*")
    ]
    anywhere = span.repository.commits(
        "--no-merges", *_RELEASES, *branches, span.newer, paths=paths
    )
    for target, revert in reverts_among(anywhere).items():
        if commit in (target, revert):
            found.append(
                Relative("revert", revert) if commit == target else Relative("reverted", target)
            )
    merged = span.repository.commits(span.newer, f"^{span.older}", paths=paths)
    known = {commit, *span.commits, *merged, *(each.commit for each in found)}
    for other in reversed(anywhere):
        if other not in known and other.marks & commit.marks:
            found.append(
                Relative("original" if _is_a_copy(commit, other) else "cherry-pick", other)
            )
    return found


def _landings_before(
    commit: Commit, span: Span, same_lines: Collection[Commit]
) -> Iterator[Relative]:
    for landing, revert in span.reverts.items():
        is_earlier = span.commits.index(revert) > span.commits.index(commit)
        if is_earlier and (landing in same_lines or landing.names & commit.names):
            yield from (Relative("earlier landing", landing), Relative("revert", revert))


def _is_a_copy(commit: Commit, other: Commit) -> bool:
    if other.hash in commit.marks or commit.hash in other.marks:
        return other.hash in commit.marks
    return (commit.date, len(commit.numbers)) > (other.date, len(other.numbers))
