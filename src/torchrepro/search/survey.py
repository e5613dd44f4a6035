"""A timeline over many releases: each series once, and every change pinned to its patch release."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise


def landmarks(series: Sequence[Hashable]) -> list[int]:
    """The oldest release, and the newest of each series. `series` has an entry per release."""
    return (
        sorted({0, *{name: index for index, name in enumerate(series)}.values()}) if series else []
    )


def next_refinement(outcomes: Mapping[int, Hashable]) -> int | None:
    """A release between two probed ones that differ; None when every change is adjacent."""
    for older, newer in pairwise(sorted(outcomes)):
        if newer - older > 1 and outcomes[older] != outcomes[newer]:
            return (older + newer) // 2
    return None
