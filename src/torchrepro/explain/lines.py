"""The search for the lines: trace both sides, find a transplant, shrink it, and reverse it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Observation
from torchrepro.explain.candidates import Candidates, find_candidates, levels_of, near_the_failure
from torchrepro.explain.hunks import Hunk
from torchrepro.explain.sides import Sides
from torchrepro.explain.trials import BudgetSpentError, Mix, NothingRunsError, Trials, references_of
from torchrepro.probing.forks import forking
from torchrepro.probing.prober import Prober, Result, TimeSpentError
from torchrepro.runners.protocol import RunnerError
from torchrepro.search.shrink import Levels, find, shrink
from torchrepro.text import count_of

DEFAULT_BUDGET = 150


class _ForksMisleadError(Exception):
    pass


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
    search = partial(_search, prober, sides, budget, traces)
    with forking(prober, sides.bad.request) as forks, suppress(_ForksMisleadError):
        if forks:
            return search(forks)
    if forks:
        prober.progress.note("A fork behaves otherwise here, so each trial starts anew.")
    return search(prober)


def _search(
    prober: Prober, sides: Sides, budget: int | None, traces: Sequence[Observation], guide: Prober
) -> Lines:
    """`guide` runs the trials, and `prober` all that the answer rests on."""
    bad, good = sides.bad.tree, sides.good.tree
    near = near_the_failure(bad, good, sides.bad.record.observation)
    trials = Trials(guide, sides.bad, sides.good, near.files, budget or DEFAULT_BUDGET)
    hunks, best, found = [*near.in_functions], None, Lines()
    try:
        for better in _mixes_near_the_failure(trials, near):
            best = better
        if best is None or trials.reverse(best) != "yes":
            candidates = find_candidates(bad, good, *(traces or _traced(prober, sides)))
            hunks += (every := [*candidates.in_functions, *candidates.outside_functions])
            prober.progress.note(
                f"From {sides.bad.label} to {sides.good.label}: {count_of(len(every), 'hunk')} in "
                f"the {count_of(len(candidates.files), 'file')} that the "
                f"{'call' if traces else 'script'} ran."
            )
            trials.nearby = candidates.files
            for better in _improving_mixes(trials, candidates, best):
                best = better
    except BudgetSpentError:
        found = Lines(ran_out_of="probes")
    except TimeSpentError:
        found = Lines(ran_out_of="time")
    except UnavailableError as error:
        if guide is prober or isinstance(error, RunnerError):
            raise
        raise _ForksMisleadError from None
    touched = {hunk for _, mix in trials.results for hunk in mix}
    tried = dict.fromkeys(f"{h.path}: {h.definition}" for h in hunks if h in touched)
    found = replace(found, tried=tuple(tried), probes=len(trials.results))
    if guide is not prober:
        trials = _repeated_without_forks(trials, prober, best)
    return found if best is None else _confirmed(trials, best, found)


def _repeated_without_forks(forked: Trials, prober: Prober, best: Mix | None) -> Trials:
    """The trials that decide: those of the best mix, or else the largest of each outcome."""
    verdicts = {key: result.judgement.verdict for key, result in forked.results.items()}
    deciding = [key for key in verdicts if key[1] == best]
    if best is None:
        deciding = [
            *{verdicts[key]: key for key in sorted(verdicts, key=lambda e: len(e[1]))}.values()
        ]
    trials = replace(forked, prober=prober.until(math.inf), results={}, is_counting=False)
    if trials.verdicts_of(deciding) != [verdicts[key] for key in deciding]:
        raise _ForksMisleadError
    return trials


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


def _mixes_near_the_failure(trials: Trials, near: Candidates) -> Iterator[Mix]:
    """The function that raised, and then with its callers. A trace may have thousands of others."""
    if not near.in_functions:
        return
    levels = levels_of(near.in_functions)
    mixes = [*dict.fromkeys([levels[1][0], frozenset(near.in_functions)])]
    trials.expect("forward", mixes)
    if found := next((each for each in mixes if trials.forward(each) == "yes"), None):
        yield found
        yield from shrink(found, levels, trials.forward, partial(trials.expect, "forward"))


def _improving_mixes(trials: Trials, candidates: Candidates, known: Mix | None) -> Iterator[Mix]:
    """Each removes the bug, and is smaller or better confirmed than the one before."""
    forward, suspects = partial(trials.expect, "forward"), partial(trials.suspects, "forward")
    in_functions = [*dict.fromkeys([*candidates.in_functions, *(known or ())])]
    for hunks in (in_functions, [*in_functions, *candidates.outside_functions]):
        levels = levels_of(hunks)
        if found := known or find(levels, trials.forward, suspects=suspects, expect=forward):
            break
    else:
        return
    yield found
    smallest = found
    for smallest in shrink(found, levels, trials.forward, forward):
        yield smallest
    if trials.reverse(smallest) != "yes":
        with suppress(NothingRunsError):
            yield from _holding_both_ways(trials, levels, found, smallest)


def _holding_both_ways(
    trials: Trials, levels: Levels[Hunk], found: Mix, smallest: Mix
) -> Iterator[Mix]:
    """Where a bug takes two changes, either removes it, but bringing it back takes both."""
    reverse, suspects = partial(trials.expect, "reverse"), partial(trials.suspects, "reverse")
    look = partial(find, levels, trials.reverse_with_patience, suspects=suspects, expect=reverse)
    bringing = look(start=smallest) or look()
    if bringing is None:
        return
    *_, least = bringing, *shrink(bringing, levels, trials.reverse, reverse)
    for mix in (least, least | smallest, bringing | smallest, bringing | found):
        if trials.both(mix) == "yes":
            yield mix
            yield from shrink(mix, levels, trials.both, partial(trials.expect, "forward"))
            return
