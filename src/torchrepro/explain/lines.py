"""The search for the lines: trace both sides, find a transplant, shrink it, and reverse it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Observation
from torchrepro.explain.candidates import Candidates, find_candidates, levels_of
from torchrepro.explain.sides import Sides
from torchrepro.explain.trials import BudgetSpentError, Mix, Trials, references_of
from torchrepro.probing.prober import Prober, Result, TimeSpentError
from torchrepro.search.shrink import find, shrink
from torchrepro.text import count_of

DEFAULT_BUDGET = 150


@dataclass(frozen=True)
class Lines:
    tried: tuple[str, ...] = ()  # definitions
    probes: int = 0
    ran_out_of: Literal["probes", "time"] | None = None
    mix: Mix = frozenset()
    files: tuple[str, ...] = ()
    patch: str = ""
    forward: Result | None = None
    reverse: Result | None = None  # whatever came of it
    confirmed: bool = False
    only_a_check: bool = False  # the patch changes nothing that is computed

    @property
    def references(self) -> tuple[str, ...]:
        return tuple(references_of(self.mix))


def find_lines(
    prober: Prober, sides: Sides, budget: int | None, traces: Sequence[Observation] = ()
) -> Lines:
    """When the time or the budget runs out, the best so far is still confirmed and given.

    `traces` narrow the search to one call. Without them the whole script is traced.
    """
    try:
        candidates = find_candidates(
            sides.bad.tree, sides.good.tree, *(traces or _traced(prober, sides))
        )
    except TimeSpentError:
        return Lines(ran_out_of="time")
    hunks = [*candidates.in_functions, *candidates.outside_functions]
    prober.progress.note(
        f"From {sides.bad.label} to {sides.good.label}: {count_of(len(hunks), 'hunk')} in the "
        f"{count_of(len(candidates.files), 'file')} that the {'call' if traces else 'script'} ran."
    )
    trials = Trials(prober, sides.bad, sides.good, candidates.files, budget or DEFAULT_BUDGET)
    best, found = None, Lines()
    try:
        for better in _improving_mixes(trials, candidates):
            best = better
    except BudgetSpentError:
        found = Lines(ran_out_of="probes")
    except TimeSpentError:
        found = Lines(ran_out_of="time")
    touched = {hunk for _, mix in trials.results for hunk in mix}
    tried = dict.fromkeys(f"{h.path}: {h.definition}" for h in hunks if h in touched)
    found = replace(found, tried=tuple(tried), probes=len(trials.results))
    return found if best is None else _confirmed(trials, best, found)


def _confirmed(trials: Trials, best: Mix, found: Lines) -> Lines:
    """These three probes are run whatever is left of the time and the budget."""
    trials.prober = trials.prober.until(math.inf)
    trials.budget += 1
    trials.expect_confirmation(best)
    if not (forward := trials.holds_again("forward", best)):
        return found
    trials.reverse(best)
    confirming = trials.holds_again("reverse", best)
    transplant = trials.transplant("forward", best)
    return replace(
        found,
        mix=best,
        files=tuple(transplant.files),
        patch=transplant.patch(),
        forward=forward,
        reverse=confirming or trials.results.get(("reverse", best)),
        confirmed=confirming is not None,
        only_a_check=transplant.changes_only_checks(),
    )


def _traced(prober: Prober, sides: Sides) -> Iterator[Observation]:
    for result in prober.run_all([(replace(each, traced=True), 0) for each in sides.requests]):
        if result.record is None:
            raise UnavailableError(result.judgement.reason)
        yield result.record.observation


def _improving_mixes(trials: Trials, candidates: Candidates) -> Iterator[Mix]:
    """Each removes the bug, and is smaller or better confirmed than the one before."""
    forward, reverse = partial(trials.expect, "forward"), partial(trials.expect, "reverse")
    for hunks in (
        candidates.in_functions,
        [*candidates.in_functions, *candidates.outside_functions],
    ):
        levels = levels_of(hunks)
        suspects = partial(trials.suspects, "forward")
        if found := find(levels, trials.forward, suspects=suspects, expect=forward):
            break
    else:
        return
    yield found
    smallest = found
    for smallest in shrink(found, levels, trials.forward, forward):
        yield smallest
    if trials.reverse(smallest) == "yes":
        return

    # Where a bug takes two changes, either removes it, but bringing it back takes both.
    suspects = partial(trials.suspects, "reverse")
    look = partial(find, levels, trials.reverse, suspects=suspects, expect=reverse)
    bringing = look(start=smallest) or look()
    if bringing is None:
        return
    *_, least = bringing, *shrink(bringing, levels, trials.reverse, reverse)
    for mix in (least, least | smallest, bringing | smallest, bringing | found):
        if trials.both(mix) == "yes":
            yield mix
            yield from shrink(mix, levels, trials.both, forward)
            return
