"""A lab's evidence, answering in a prober's place so that a report needs no run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from torchrepro.diagnosis.comparison import compare
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UsageError
from torchrepro.evidence.records import Record, Setup
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.reproducers.format_1 import could_come_from
from torchrepro.settings.case import Case
from torchrepro.stacks.catalogue import Release, apex_for, releases
from torchrepro.stacks.stack import MATCHING_APEX
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.judge import Judgement


@dataclass(frozen=True)
class Replay:
    records: Sequence[Record]  # oldest first

    def run(self, request: Request, attempt: int = 0) -> Result:
        runs = (each for each in runs_of(request, self.records) if each.setup.attempt == attempt)
        return self.newest(request, (each for each in runs if is_on(each, request.stack.torch)))

    def judge(self, request: Request, *runs: Record) -> Judgement:
        return request.judge(runs, self.records)

    def say_once(self, message: str) -> None:
        """Nothing is run, so there is no progress to tell of."""

    def newest(self, request: Request, runs: Iterable[Record]) -> Result:
        if not (found := [*runs]):
            return Result.not_run("there is no evidence of it")
        return Result(self.judge(request, found[-1]), found[-1], reused=True)

    def diagnose(self, case: Case) -> Diagnosis:
        """It has no record unless the evidence holds every run that is needed."""
        request = case.request
        if case.needs_comparing:
            try:
                return compare(self, case)
            except UsageError as error:
                return Diagnosis.without_a_run(request, Doubt(DoubtKind.NOT_RUN, str(error)))
        runs = (each for each in runs_of(request, self.records) if is_on(each, request.stack.torch))
        return Diagnosis.of_runs(self, request, [self.newest(request, runs)])


def runs_of(request: Request, records: Iterable[Record], *, overlaid: bool = False) -> list[Record]:
    """The runs of this script, these GPUs and these packages, on any torch."""
    return [
        record
        for record in records
        if bool(record.setup.stack.overlays) == overlaid
        and not record.setup.control
        and request.is_of_its_script(record)
        and _had_its_gpus(request, record.setup)
        and _had_its_apex(request, record.setup)
        and _had_its_python(request, record.setup)
        and _had_its_packages(request, record.setup)
    ]


def is_on(record: Record, release: object) -> bool:
    stack = record.setup.stack
    if not isinstance(release, Release) or stack.torch != release.version:
        return False
    # For a release that PyPI lacks, a wheel file may be the only way to have it.
    return stack.origin == "catalogue" or (stack.origin == "wheel" and bool(release.url))


def _had_its_gpus(request: Request, setup: Setup) -> bool:
    asked, had = request.gpus, setup.gpu
    was_before_inference = asked.inferred and not (setup.contents or had.count)
    return (
        (had.count == asked.count or was_before_inference)
        and had.order in (None, asked.order)
        and asked.mode in (None, had.mode)
        and had.capability == asked.capability
        and (asked.compute or not had.computes)
    )


def _had_its_apex(request: Request, setup: Setup) -> bool:
    apex, stack = request.stack.apex, setup.stack
    if apex == MATCHING_APEX:
        apex = None
        with suppress(UsageError):  # a build from source may have any version
            apex = matching.name if (matching := apex_for(stack.torch)) else None
    return stack.apex == apex or (stack.origin, stack.apex) == ("image", None)


def _had_its_python(request: Request, setup: Setup) -> bool:
    usual = (each.python for each in releases() if each.version == setup.stack.torch)
    series = request.stack.python or next(usual, None)
    is_ours = setup.stack.origin == "catalogue" and series is not None
    return not is_ours or setup.stack.python.startswith(f"{series}.")


def _had_its_packages(request: Request, setup: Setup) -> bool:
    if setup.stack.origin in ("host", "image") and not setup.stack.extras:
        return True  # those bring their own
    if setup.contents:
        return {*setup.requirements} == {*request.stack.extras}
    return could_come_from(setup.stack.extras, request.stack.extras)
