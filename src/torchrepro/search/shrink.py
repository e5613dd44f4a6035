"""Finding a small set of changes that passes a test, where many mixes do not run at all."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal, TypeVar

Atom = TypeVar("Atom", bound=Hashable)
Answer = Literal["yes", "no", "unclear"]
Test = Callable[[frozenset[Atom]], Answer]
Expect = Callable[[Iterable[frozenset[Atom]]], None]  # told of the tests that follow if none passes
# The same atoms grouped ever more finely (files, definitions, hunks), the likeliest first.
Levels = Sequence[Sequence[frozenset[Atom]]]

_SELDOM_RUNS, _LIKELIEST = 200, 8  # of more atoms than that, so many groups are tried before all


def find(
    levels: Levels[Atom],
    test: Test[Atom],
    start: frozenset[Atom] = frozenset(),
    suspects: Callable[[frozenset[Atom]], frozenset[Atom]] = lambda mix: frozenset(),
    expect: Expect[Atom] = lambda mixes: None,
) -> frozenset[Atom] | None:
    """A superset of `start` that passes, or None.

    Taking everything at once seldom runs, because some changes need the other release's compiled
    code. So this drops the `suspects` of each mix that breaks, and failing that, grows a mix from
    the changes that are seen to do no harm.
    """
    kept = start
    everything = frozenset[Atom]().union(*levels[0])
    first = _LIKELIEST if len(everything) > _SELDOM_RUNS else 0
    mixes = [start | group for group in [*levels[0][:first], everything, *levels[0][first:]]]
    for at, mix in enumerate(mixes):
        expect(each for each in mixes[at:] if each != start)
        while mix != start and test(mix) == "unclear" and (blamed := (suspects(mix) & mix) - start):
            mix -= blamed
        if mix != start and test(mix) == "yes":
            return mix
    for groups in levels[1:]:
        before = None
        while kept != before:  # one change can make another fit
            before = kept
            passed, kept = _grow(kept, _outside(groups, kept), test)
            if not passed and kept == before and groups is levels[1]:
                passed, kept = _grow_by_a_pair(kept, _outside(groups, kept), test)
            if passed:
                return kept
    return None


def shrink(
    passing: frozenset[Atom],
    levels: Levels[Atom],
    test: Test[Atom],
    expect: Expect[Atom] = lambda mixes: None,
) -> Iterator[frozenset[Atom]]:
    """Ever smaller sets that pass. From the last, no one group of the finest level can go."""
    for level in levels:
        groups = [group & passing for group in reversed(level) if group & passing]
        size = max(len(groups) // 2, 1)
        while len(groups) > 1:
            rests = [groups[:at] + groups[at + size :] for at in range(0, len(groups), size)]
            for at, rest in enumerate(rests):
                expect(frozenset[Atom]().union(*each) for each in rests[at:] if each)
                if rest and test(smaller := frozenset[Atom]().union(*rest)) == "yes":
                    groups, passing = rest, smaller
                    size = min(size, max(len(groups) // 2, 1))
                    yield passing
                    break
            else:
                if size == 1:
                    break
                size //= 2


def _outside(groups: Sequence[frozenset[Atom]], kept: frozenset[Atom]) -> list[frozenset[Atom]]:
    return [group for group in groups if group - kept]


def _grow(
    kept: frozenset[Atom], groups: Sequence[frozenset[Atom]], test: Test[Atom]
) -> tuple[bool, frozenset[Atom]]:
    if not groups:
        return False, kept
    mix = kept.union(*groups)
    if (answer := test(mix)) != "unclear":
        return answer == "yes", mix
    if len(groups) == 1:
        return False, kept
    passed, kept = _grow(kept, groups[: len(groups) // 2], test)
    return (passed, kept) if passed else _grow(kept, groups[len(groups) // 2 :], test)


def _grow_by_a_pair(
    kept: frozenset[Atom], groups: Sequence[frozenset[Atom]], test: Test[Atom]
) -> tuple[bool, frozenset[Atom]]:
    """A caller and its callee may each break the mix unless both change."""
    likeliest = groups[:8]
    for one, other in combinations(likeliest, 2):
        if (answer := test(kept | one | other)) != "unclear":
            return answer == "yes", kept | one | other
    return False, kept
