"""Finding where a bug appeared and where it was fixed, among points numbered oldest first.

The next probe is a function of the samples so far. So a search resumes from stored samples, a
finished one asks for nothing, and a caller can look ahead by supposing a sample.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise

from torchrepro.search.expected_probes import probes_after_each
from torchrepro.verdicts.judge import Verdict, combined

Samples = Mapping[int, Sequence[Verdict]]

TRIES_ON_A_BAD_POINT = 10  # finds 97% of the bugs that show in 30% of runs
# The test for flakiness. It adds at most six runs to those that confirm a steady bug's edges.
_RUNS_ON_A_BAD_POINT = 3
_RUNS_BESIDE_AN_EDGE = 4
_RUNS_FOR_A_RATE = 12
_ACCEPTED_MISS_CHANCE = 0.01
_MOST_RUNS = 40
_FOR_WRONG_HINTS = 2


def flake_rate(samples: Samples) -> float | None:
    """A low guess at how often the bug shows where it exists; None if it always did."""
    runs = [run for each in samples.values() if "reproduced" in each for run in each]
    if "absent" not in runs:
        return None
    return runs.count("reproduced") / (len(runs) - runs.count("inconclusive") + 2)


def runs_to_trust_absence(samples: Samples) -> int:
    """So many that a point with the bug would pass them all less than once in a hundred times.

    The rate is uncertain, so the chance is averaged over its posterior, a beta distribution. Each
    point's first sighting is left out of that: the point was counted only because of it.
    """
    if flake_rate(samples) is None:
        return 1
    points = [runs for runs in samples.values() if "reproduced" in runs]
    hits = 1 + sum(runs.count("reproduced") - 1 for runs in points)
    misses = 1 + sum(runs.count("absent") for runs in points)
    needed, chance = 0, 1.0
    while chance > _ACCEPTED_MISS_CHANCE and needed < 1000:
        chance *= (misses + needed) / (hits + misses + needed)
        needed += 1
    return needed


def transitions(samples: Samples) -> list[tuple[int, int]]:
    """Neighbouring points with opposite verdicts, inconclusive ones passed over."""
    clear = [index for index in sorted(samples) if combined(samples[index]) != "inconclusive"]
    return [(a, b) for a, b in pairwise(clear) if combined(samples[a]) != combined(samples[b])]


@dataclass(frozen=True)
class Edges:
    """The bug was seen from `first_bad` to `last_bad`, and not at `good_before` or `good_after`."""

    good_before: int | None
    first_bad: int
    last_bad: int
    good_after: int | None


def stretches(samples: Samples) -> list[Edges]:
    """Each run of points that have the bug, oldest first. Inconclusive points are passed over."""
    clear = [index for index in sorted(samples) if combined(samples[index]) != "inconclusive"]
    runs = [list(run) for _, run in groupby(clear, lambda index: combined(samples[index]))]
    return [
        Edges(before[-1] if before else None, run[0], run[-1], after[0] if after else None)
        for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False)
        if combined(samples[run[0]]) == "reproduced"
    ]


@dataclass(frozen=True)
class Search:
    size: int
    bad: int | None = None
    repeat: int = 1
    exhaustive: bool = False
    is_cheap: Callable[[int], bool] = lambda index: False
    # Of inconclusive points: whether two have the same reason, and where that reason may end.
    fail_alike: Callable[[int, int], bool] = lambda one, other: False
    cures: Callable[[int], Sequence[int]] = lambda index: ()
    # Hints, which change the order of the probes and never their meaning.
    chances: Callable[[Sequence[int]], Sequence[float]] | None = None  # of an edge just before each
    first_testable: Callable[[], int] = lambda: 0
    lacks_a_name: Callable[[int], bool] = lambda index: False  # and was inconclusive
    said_good: int | None = None

    @property
    def budget(self) -> int:
        """Distinct points, given a bad one and no inconclusive ones."""
        return 2 * _halvings(self.size - 1) + 4 + (_FOR_WRONG_HINTS if self.chances else 0)

    def next_probe(self, samples: Samples) -> int | None:
        return next(self._wanted(samples), None)

    def upcoming(self, samples: Samples) -> Iterator[int]:
        """The next probes if each goes as is likeliest, up to one that could go either way."""
        supposed = {index: list(runs) for index, runs in samples.items()}
        while (index := self.next_probe(supposed)) is not None:
            edges = self.edges(supposed)
            if index not in supposed and edges and not self.exhaustive:
                yield from self._narrowing(supposed, edges)  # one for each edge
                return
            yield index
            runs = supposed.setdefault(index, [])
            runs.append(combined(runs) if runs else "reproduced" if index == self.bad else "absent")

    def likely_left(self, samples: Samples) -> int:
        """The halvings of each open side, and the repeats beside the edges."""
        edges, unprobed = self.edges(samples), self.size - len(samples)
        if self.exhaustive or edges is None:
            to_search = unprobed if self.exhaustive else min(unprobed, self.budget)
            return to_search * self.repeat + _RUNS_ON_A_BAD_POINT + _RUNS_BESIDE_AN_EDGE
        sides = self._sides(samples, edges)
        halvings = sum(_halvings(sum(index not in samples for index in side)) for side in sides)
        to_repeat = {*self._confirmations(samples, edges)}
        return halvings * self.repeat + len(to_repeat) + (_RUNS_BESIDE_AN_EDGE if halvings else 0)

    def likely_next(self, samples: Samples, running: int) -> int | None:
        """What to prepare while `running` runs: a point that follows either outcome."""
        verdicts: tuple[Verdict, ...] = ("absent", "reproduced")
        after = [self._wanted({**samples, running: [each] * self.repeat}) for each in verdicts]
        options = [[i for i in wanted if i not in samples and i != running][:2] for wanted in after]
        certain = [index for index in options[0] if index in options[1]]
        return next((index for index in certain if not self.is_cheap(index)), None)

    def edges(self, samples: Samples) -> Edges | None:
        """Of the run of bad points around `bad`, or else of the oldest run."""
        found = stretches(samples)
        if self.bad is not None:
            has_it = combined(samples.get(self.bad, ())) == "reproduced"
            found = [e for e in found if has_it and e.first_bad <= self.bad <= e.last_bad]
        return found[0] if found else None

    def _wanted(self, samples: Samples) -> Iterator[int]:
        """The most urgent first."""
        yield from (index for index in samples if _needs_more(samples[index], self.repeat))
        if self.bad is not None:
            runs = samples.get(self.bad, ())
            if "reproduced" not in runs and _needs_more(runs, TRIES_ON_A_BAD_POINT):
                yield self.bad
        unprobed = [index for index in range(self.size) if index not in samples]
        edges = self.edges(samples)
        if self.exhaustive:
            yield from unprobed
        elif edges:
            yield from self._narrowing(samples, edges)
        elif self.bad is None and unprobed:
            yield self._coarse_to_fine(samples, unprobed)
        yield from self._confirmations(samples, edges)

    def _coarse_to_fine(self, samples: Samples, unprobed: list[int]) -> int:
        probed = sorted(samples)
        if not probed:
            cheap = [index for index in unprobed if self.is_cheap(index)]
            return min(cheap or unprobed, key=lambda index: abs(2 * index - self.size))
        distance = {index: min(abs(index - other) for other in probed) for index in unprobed}
        farthest = max(distance.values())
        nearly = [i for i in unprobed if 2 * distance[i] >= farthest and self.is_cheap(i)]
        return max(nearly or unprobed, key=distance.__getitem__)

    def _sides(self, samples: Samples, edges: Edges) -> tuple[range, range]:
        """The points that may still hold each edge, running outward from the bad ones."""
        low = self._too_old(samples, edges) if edges.good_before is None else edges.good_before
        high = self.size if edges.good_after is None else edges.good_after
        return range(edges.first_bad - 1, low, -1), range(edges.last_bad + 1, high)

    def _too_old(self, samples: Samples, edges: Edges) -> int:
        """The newest point that a hint spares. A run must bear it out, by lacking a name."""
        if self._is_said_good_beyond(samples, range(edges.first_bad)):
            return -1
        first = self.first_testable()
        if not all(self.lacks_a_name(index) for index in samples if index < first):
            return -1
        must_look_beyond = first in samples and not self.lacks_a_name(first)
        return max(first - (2 if must_look_beyond else 1), -1)

    def _is_said_good_beyond(self, samples: Samples, side: range) -> bool:
        """And no probe that far out or farther has said otherwise."""
        if self.said_good is None or self.said_good not in side:
            return False
        return all(index not in samples for index in side if index <= self.said_good)

    def _narrowing(self, samples: Samples, edges: Edges) -> Iterator[int]:
        older, newer = self._sides(samples, edges)
        sides = [(older, newer, edges.good_before), (newer, older, edges.good_after)]
        # Untestable points on one side must not cost the other side its short cuts.
        spent = sum(combined(runs) != "inconclusive" for runs in samples.values())
        # By turns, so that each side's next probe can run beside the other's.
        pivot = edges.first_bad if self.bad is None else self.bad
        probed = Counter((index > pivot) - (index < pivot) for index in samples)
        for side, other, good in sorted(sides, key=lambda e: (probed[e[0].step], -len(e[0]))):
            untested = [i for i in other if i not in samples]
            allowance = self.budget - spent - _halvings(len(untested))
            if (index := self._narrow(samples, side, good is None, allowance)) is not None:
                yield index

    def _narrow(self, samples: Samples, side: range, is_open: bool, allowance: int) -> int | None:
        """`side` runs outward from the bad point. All that was probed in it is inconclusive."""
        gaps = [list(gap) for probed, gap in groupby(side, samples.__contains__) if not probed]
        if not gaps:
            return None
        may_never_end = is_open and not self._is_said_good_beyond(samples, side)
        if may_never_end and side[-1] not in samples and allowance > _halvings(len(side) - 1):
            return side[-1]  # one probe settles "always there" and "never fixed"
        for gap in gaps:
            if is_open and gap[-1] == side[-1] and gap[0] != side[0]:
                return side[-1]  # past an untestable point, first see if that ever ends
            if gap[0] == side[0] or gap[-1] == side[-1]:
                beyond = [
                    index for index in (gap[0] - side.step, gap[-1] + side.step) if index in side
                ]
                # Trying both sides of a likely cure crosses an untestable stretch in two probes.
                guesses = (at + step for i in beyond for at in self.cures(i) for step in (0, -1))
                guess = next((i for i in guesses if i in gap), None)
                return self._split(gap, side, allowance) if guess is None else guess
        # Between inconclusive points there are mostly more of them, so look only a few times.
        gaps = [gap for gap in gaps if not self.fail_alike(gap[0] - side.step, gap[-1] + side.step)]
        if gaps and sum(index in samples for index in side) < _halvings(self.size) + 3:
            return self._split(max(gaps, key=len), side, allowance)
        return None

    def _weights(self, gap: list[int], side: range) -> Sequence[float] | None:
        """Of a change on the inner side of each point of the gap, and of one beyond its end."""
        beyond = gap[-1] + side.step
        # Where old releases come to lack a name has nothing to do with the bug.
        is_too_old = side.step < 0 and beyond in side and self.lacks_a_name(beyond)
        if self.chances is None or len(gap) == 1 or is_too_old:
            return None
        newer_points = [max(index, index - side.step) for index in (*gap, beyond)]
        return self.chances([min(index, self.size - 1) for index in newer_points])

    def _split(self, gap: list[int], side: range, allowance: int) -> int:
        """Where the fewest probes will follow, or at a cheap point nearby, within the budget."""
        weights = self._weights(gap, side)
        within = [*accumulate(weights or [1] * (len(gap) + 1))]

        def larger_share(position: int) -> float:
            return max(within[position], within[-1] - within[position]) / within[-1]

        def is_affordable(position: int) -> bool:
            return _halvings(max(position, len(gap) - 1 - position)) < allowance

        cost = probes_after_each(tuple(weights)).__getitem__ if weights else larger_share
        positions = sorted(filter(is_affordable, range(len(gap))), key=cost)
        cheap = (at for at in positions if larger_share(at) <= 0.75 and self.is_cheap(gap[at]))
        return gap[next(chain(cheap, positions), (len(gap) - 1) // 2)]

    def _confirmations(self, samples: Samples, edges: Edges | None) -> Iterator[int]:
        """Both sides of each edge again, and a good side as often as a flaky bug demands."""
        if edges is None:
            return
        anchor = edges.first_bad if self.bad is None else self.bad
        is_steady = flake_rate(samples) is None
        if _needs_more(samples[anchor], _RUNS_ON_A_BAD_POINT if is_steady else _RUNS_FOR_A_RATE):
            yield anchor
        own = [edges.first_bad, edges.last_bad, edges.good_before, edges.good_after]
        others = [index for pair in transitions(samples) for index in pair if self.exhaustive]
        for index in (each for each in own + others if each is not None):
            runs = 2 * self.repeat
            if combined(samples[index]) == "absent":
                runs = max(runs, min(runs_to_trust_absence(samples), _MOST_RUNS))
                runs = max(runs, _RUNS_BESIDE_AN_EDGE) if index in own else runs
            if _needs_more(samples[index], runs):
                yield index


def _needs_more(runs: Sequence[Verdict], wanted: int) -> bool:
    return len(runs) < wanted and combined(runs) != "inconclusive"


def _halvings(candidates: int) -> int:
    """The probes that a binary search needs to place an edge among this many points."""
    return max(candidates, 0).bit_length()
