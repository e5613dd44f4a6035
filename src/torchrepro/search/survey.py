"""A timeline over many releases: each series once, and every change pinned to its patch release."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchrepro.search.edges import Samples


@dataclass(frozen=True)
class Survey:
    series: Sequence[Hashable]  # an entry per release
    outcome: Callable[[int], Hashable]  # of a probed release; it may tell more than its verdict

    def next_probe(self, samples: Samples) -> int | None:
        landmark = next((index for index in landmarks(self.series) if index not in samples), None)
        if landmark is not None:
            return landmark
        return next_refinement({index: self.outcome(index) for index in samples})

    def upcoming(self, samples: Samples) -> Iterator[int]:
        yield from (index for index in landmarks(self.series) if index not in samples)
        if samples.keys() >= {*landmarks(self.series)}:
            yield from _refinements({index: self.outcome(index) for index in samples})

    def likely_left(self, samples: Samples) -> int:
        return len([*self.upcoming(samples)])

    def likely_next(self, samples: Samples, running: int) -> int | None:
        return next((i for i in landmarks(self.series) if i not in samples and i != running), None)


def landmarks(series: Sequence[Hashable]) -> list[int]:
    """The oldest release, and the newest of each series. `series` has an entry per release."""
    return (
        sorted({0, *{name: index for index, name in enumerate(series)}.values()}) if series else []
    )


def next_refinement(outcomes: Mapping[int, Hashable]) -> int | None:
    """A release between two probed ones that differ; None when every change is adjacent."""
    return next(_refinements(outcomes), None)


def _refinements(outcomes: Mapping[int, Hashable]) -> Iterator[int]:
    for older, newer in pairwise(sorted(outcomes)):
        if newer - older > 1 and outcomes[older] != outcomes[newer]:
            yield (older + newer) // 2
