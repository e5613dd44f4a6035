"""The good and the bad side of an explanation, unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.explain.sources import Tree
from torchrepro.gpus.modes import GpuRequest, cardless_plan
from torchrepro.probing.least_stack import least_stack
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.runners.protocol import ContainerRunner
from torchrepro.stacks.axes import Axis, Point
from torchrepro.verdicts.doubts import NoVerdictError
from torchrepro.verdicts.judge import Verdict


class PremiseError(Exception):
    """The good side has the bug, or the bad side does not."""


@dataclass(frozen=True)
class Baseline:
    label: str
    request: Request
    tree: Tree
    result: Result

    @property
    def record(self) -> Record:
        assert self.result.record
        return self.result.record


@dataclass(frozen=True)
class Sides:
    bad: Baseline
    good: Baseline
    is_a_fix: bool  # the good side is the newer one

    @property
    def requests(self) -> list[Request]:
        return [self.bad.request, self.good.request]

    @property
    def older(self) -> Baseline:
        return self.bad if self.is_a_fix else self.good

    @property
    def newer(self) -> Baseline:
        return self.good if self.is_a_fix else self.bad


@contextmanager
def established(
    prober: Prober, request: Request, axis: Axis, good: int, bad: int
) -> Iterator[Sides]:
    """Their files stay in the store until the block ends."""
    prober.expect((request.on(axis.points[at].stack), run) for at in (bad, good) for run in (0, 1))
    is_contained = isinstance(prober.runner, ContainerRunner)
    with (
        prober.store.checking_once() if is_contained else nullcontext(),
        _baseline(prober, request, axis.points[bad], "reproduced") as on_bad,
        _baseline(prober, request, axis.points[good], "absent") as on_good,
    ):
        yield Sides(on_bad, on_good, is_a_fix=good > bad)


@contextmanager
def _baseline(
    prober: Prober, request: Request, point: Point, expected: Verdict
) -> Iterator[Baseline]:
    """It runs twice, since a flaky bug would get any change blamed."""
    request = request.on(point.stack)
    with prober.stage(least_stack(request, prober.store), cardless_plan(GpuRequest())) as stage:
        for attempt in (0, 1):
            result = prober.run(request, attempt)
            if doubt := result.judgement.doubt:
                raise NoVerdictError(doubt.after(f"{point.label} is inconclusive:"))
            if (verdict := result.judgement.verdict) != expected:
                raise PremiseError(
                    f"The bug is flaky on {point.label}, and only a steady one can be explained."
                    if attempt
                    else f"The bug is {verdict} on {point.label}, where it should be {expected}. "
                    "Check --good, --bad and --match."
                )
        yield Baseline(point.label, request, Tree(stage.site_folders), result)
