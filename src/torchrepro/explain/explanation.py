"""The whole experiment: trace both sides, find a transplant, shrink it, and check the reverse."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Observation
from torchrepro.explain.candidates import Candidates, find_candidates, levels_of
from torchrepro.explain.sources import Tree
from torchrepro.explain.trials import Baseline, BudgetSpentError, Mix, Trials, references_of
from torchrepro.gpus.modes import GpuRequest, cardless_plan
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.search.shrink import find, shrink
from torchrepro.stacks.axes import Point
from torchrepro.stacks.stack import resolve
from torchrepro.text import count_of
from torchrepro.verdicts.doubts import NoVerdictError
from torchrepro.verdicts.judge import Verdict

DEFAULT_BUDGET = 150


class PremiseError(Exception):
    """The good side has the bug, or the bad side does not."""


@dataclass(frozen=True)
class Explanation:
    good: str
    bad: str
    baseline: tuple[Result, Result]  # the bad side and the good side, unchanged
    tried: list[str]  # definitions
    probes: int
    budget_spent: bool
    references: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    patch: str = ""
    forward: Result | None = None
    reverse: Result | None = None  # whatever came of it
    confirmed: bool = False
    only_a_check: bool = False  # the patch changes nothing that is computed
    caused_by: str = ""  # Python or a package, where a control has shown that


def explain(
    prober: Prober, request: Request, good: Point, bad: Point, budget: int | None = None
) -> Explanation:
    with _side(prober, request, bad) as bad_side, _side(prober, request, good) as good_side:
        on_bad, bad_result = _traced(prober, bad_side, "reproduced")
        on_good, good_result = _traced(prober, good_side, "absent")
        candidates = find_candidates(bad_side.tree, good_side.tree, on_bad, on_good)
        hunks = [*candidates.in_functions, *candidates.outside_functions]
        prober.progress.note(
            f"From {bad.label} to {good.label}: {count_of(len(hunks), 'hunk')} in the "
            f"{count_of(len(candidates.files), 'file')} that the script ran."
        )
        trials = Trials(prober, bad_side, good_side, candidates.files, budget or DEFAULT_BUDGET)
        best, budget_spent = None, True
        with suppress(BudgetSpentError):
            for better in _improving_mixes(trials, candidates):
                best = better
            budget_spent = False

        touched = {hunk for _, mix in trials.results for hunk in mix}
        tried = dict.fromkeys(f"{h.path}: {h.definition}" for h in hunks if h in touched)
        nothing = Explanation(
            good.label,
            bad.label,
            (bad_result, good_result),
            [*tried],
            len(trials.results),
            budget_spent,
        )
        if best is not None:
            trials.expect_confirmation(best)
        if best is None or not (forward := trials.holds_again("forward", best)):
            return nothing
        trials.budget += 1  # the reverse is always tried
        trials.reverse(best)
        confirming = trials.holds_again("reverse", best)
        transplant = trials.transplant("forward", best)
        return replace(
            nothing,
            references=tuple(references_of(best)),
            files=tuple(transplant.files()),
            patch=transplant.patch(),
            forward=forward,
            reverse=confirming or trials.results.get(("reverse", best)),
            confirmed=confirming is not None,
            only_a_check=transplant.changes_only_checks(),
        )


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


@contextmanager
def _side(prober: Prober, request: Request, point: Point) -> Iterator[Baseline]:
    stack = resolve(point.stack, prober.store)
    with prober.stage(stack, cardless_plan(GpuRequest())) as stage:
        tree = Tree(stage.site_folders)
        yield Baseline(point.label, request.on(point.stack), tree)


def _traced(prober: Prober, side: Baseline, expected: Verdict) -> tuple[Observation, Result]:
    """Two plain runs, since a flaky bug would get any change blamed; then one that is traced."""
    prober.expect([(side.request, 0), (side.request, 1), (replace(side.request, traced=True), 0)])
    for attempt in (0, 1):
        result = prober.run(side.request, attempt)
        if doubt := result.judgement.doubt:
            raise NoVerdictError(doubt.after(f"{side.label} is inconclusive:"))
        if (verdict := result.judgement.verdict) != expected:
            raise PremiseError(
                f"The bug is flaky on {side.label}, and only a steady one can be explained."
                if attempt
                else f"The bug is {verdict} on {side.label}, where it should be {expected}. "
                "Check --good, --bad and --match."
            )
    traced = prober.run(replace(side.request, traced=True))
    if traced.record is None:
        raise UnavailableError(traced.judgement.reason)
    return traced.record.observation, result
