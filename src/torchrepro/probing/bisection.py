"""Driving the search along an axis with real probes."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.setup_failures import setup_advice
from torchrepro.evidence.signatures import derive, ending
from torchrepro.evidence.verdicts import Verdict, cannot_be_trusted, judge
from torchrepro.gpus.modes import card_plan
from torchrepro.probing.prefetch import Prefetcher
from torchrepro.probing.prober import Probe, Prober, Result
from torchrepro.search.edges import Edges, Samples, Search, combined
from torchrepro.stacks.axes import Axis, Point
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.stack import Stack, resolve
from torchrepro.text import one_line


@dataclass
class Bisection:
    probe: Probe  # its stack is replaced by each point's
    axis: Axis
    search: Search
    results: dict[int, list[Result]] = field(default_factory=dict)

    @property
    def samples(self) -> Samples:
        return {i: [each.judgement.verdict for each in runs] for i, runs in self.results.items()}

    @property
    def edges(self) -> Edges | None:
        return self.search.edges(self.samples)

    def probe_at(self, index: int) -> Probe:
        return replace(self.probe, stack=self.axis.points[index].stack)

    def deciding(self, index: int) -> Result:
        """The run that gave a point its verdict."""
        verdict = combined(self.samples[index])
        return next(each for each in self.results[index] if each.judgement.verdict == verdict)

    @property
    def edge_sides(self) -> list[tuple[int, int]]:
        """The good and the bad point of each edge that has both."""
        edges = self.edges
        sides = (
            [(edges.good_before, edges.first_bad), (edges.good_after, edges.last_bad)]
            if edges
            else []
        )
        return [(good, bad) for good, bad in sides if good is not None]

    def label(self, index: int | None) -> str | None:
        return None if index is None else self.axis.points[index].label


def bisect(prober: Prober, probe: Probe, axis: Axis, search: Search) -> Bisection:
    progress, prefetcher = prober.store.progress, Prefetcher(prober.store)
    bisection = Bisection(in_one_gpu_mode(prober, probe, axis.points), axis, search)
    first: list[Result] = []
    if not probe.signature.patterns:
        if search.bad is None:
            raise UsageError(
                "Say what the bug is: --match with its words, or --bad with a release."
            )
        bisection.probe, result = with_derived_signature(
            prober, bisection.probe, axis.points[search.bad]
        )
        first = [result]
    for index in range(len(axis.points)):
        if known := prober.recall(bisection.probe_at(index)) or (index == search.bad and first):
            bisection.results[index] = known
    if stored := len(bisection.results) - sum(not each.reused for each in first):
        progress.note(f"Stored evidence covers {stored} of {len(axis.points)} {axis.unit}s.")

    is_stored = _stored_test(prober, axis)
    search = replace(
        search, is_cheap=lambda i: axis.points[i].stack is prefetcher.spec or is_stored(i)
    )

    def run(index: int, samples: Samples) -> Verdict:
        point, runs = axis.points[index], bisection.results.get(index, [])
        if point.stack is not prefetcher.spec and not is_stored(index):
            prefetcher.stop()  # a wrong guess must not slow the stack that is needed now

        def fetch_next() -> None:
            if not runs and (following := search.likely_next(samples, index)) is not None:
                prefetcher.start(axis.points[following].stack)

        result = prober.run(bisection.probe_at(index), len(runs), on_start=fetch_next)
        bisection.results[index] = [*runs, result]
        verdict, reason = result.judgement.verdict, one_line(result.judgement.reason, 200)
        again = f" (run {len(runs) + 1})" if runs else ""
        why = f": {reason}" if verdict == "inconclusive" else ""
        progress.note(f"  {axis.package} {point.label:<11} {verdict}{again}{why}")
        return verdict

    try:
        search.run(run, bisection.samples)
    finally:
        prefetcher.stop()
    return bisection


def with_derived_signature(prober: Prober, probe: Probe, point: Point) -> tuple[Probe, Result]:
    bad, label = replace(probe, stack=point.stack), point.label
    result = prober.run(bad)
    seen = result.record.observation if result.record else None
    if not result.record or not seen or cannot_be_trusted(seen, bad.signature.ignore_values):
        raise UnavailableError(f"No signature can be taken from {label}: {result.judgement.reason}")
    if seen.exit_code == 0:
        raise UsageError(
            f"The script does not fail on {label}, so there is no signature to take. Check --bad "
            "and --gpus, or give --match."
        )
    if advice := setup_advice(result.record):
        raise UsageError(
            f"On {label} the script fails with {ending(seen)}\n{advice} "
            "If that failure is the bug, give its words with --match."
        )
    signature = replace(bad.signature, patterns=(derive(seen),), derived=True)
    prober.store.progress.note(f"Signature, from the failure on {label}: {signature.patterns[0]}")
    judgement = judge(result.record, signature)
    return replace(bad, signature=signature), replace(result, judgement=judgement)


def in_one_gpu_mode(prober: Prober, probe: Probe, points: Sequence[Point]) -> Probe:
    """Were the mode to change along the axis, an edge could be the mode's and not the bug's."""
    request = probe.gpus
    if request.mode or request.cards or not request.count:
        return probe
    try:
        for torch in {point.stack.torch for point in points}:
            if isinstance(torch, Release):
                card_plan(request, torch.version, torch.architectures)
        mode = prober.plan_gpus(request, resolve(points[-1].stack, prober.store)).info.mode
    except UnavailableError as error:
        mode = "virtual"
        if shutil.which("nvidia-smi"):
            prober.store.progress.note(f"Using virtual GPUs throughout. {error}")
    return replace(probe, gpus=replace(request, mode=mode))


def _stored_test(prober: Prober, axis: Axis) -> Callable[[int], bool]:
    @cache
    def stack_at(index: int) -> Stack | None:
        try:
            return resolve(axis.points[index].stack, prober.store, offline=True)
        except UnavailableError:
            return None

    def is_stored(index: int) -> bool:
        stack = stack_at(index)
        # The last site is torch; what comes ahead of it is quick to fetch.
        return stack is not None and all(map(prober.store.has, stack.sites[-1:]))

    return is_stored
