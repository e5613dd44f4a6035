"""Running a good and a bad side in turn, to find what differs and make that the symptom.

Which run comes next depends only on the runs so far, so stored evidence gives the same answer.
"""

from dataclasses import replace

from torchrepro.diagnosis import errors, output_and_cost
from torchrepro.diagnosis.diagnosis import Diagnosis, judged_anew
from torchrepro.diagnosis.sides import Contrast, RunSource, Side
from torchrepro.errors import UsageError
from torchrepro.evidence.failures import lacks_a_name
from torchrepro.evidence.records import Record
from torchrepro.files import digest
from torchrepro.probing.one_gpu_mode import in_one_gpu_mode
from torchrepro.probing.prober import DEFAULT_TIMEOUT, Prober
from torchrepro.probing.request import Request
from torchrepro.settings.case import Case
from torchrepro.settings.settings import Settings
from torchrepro.verdicts.doubts import DoubtKind, NoVerdictError
from torchrepro.verdicts.judge import Judgement, undecided
from torchrepro.verdicts.symptoms.clean_error import MissingError, OrCleanError
from torchrepro.verdicts.symptoms.costs import MEMORY, CostSymptom, killed_at_the_limit
from torchrepro.verdicts.symptoms.hang import HangSymptom, hang_in
from torchrepro.verdicts.symptoms.output import OutputSymptom
from torchrepro.verdicts.symptoms.symptom import Symptom
from torchrepro.verdicts.symptoms.watch import Watch
from torchrepro.verdicts.witness import left_out_beside

_FIRST_RUNS = 2
_LIKELY_PROBES = 10
_GOOD_RUNS_AGAINST_A_HANG = 4
_LEAST_PATIENCE = 30.0
_PATIENCE, _LEAST_MARGIN = 20, 5  # times the good side's seconds
_MAY_BE_INTENDED = (
    "The difference is real, but it may be a change that PyTorch intended. Its release notes list "
    "those."
)


def by_comparing(prober: Prober, case: Case) -> Diagnosis:
    stacks = [*filter(None, [case.good, case.request.stack])]
    if not prober.pace.step:
        prober.pace.begin("Comparing the two sides", _LIKELY_PROBES)
    return compare(prober, case.with_request(in_one_gpu_mode(prober, case.request, stacks)))


def compare(source: RunSource, case: Case) -> Diagnosis:
    """With no good side, the bad one is held against the time after which it counts as hung."""
    case.check(sides_must_differ=False)
    bad = Side(case.label or case.request.stack.title, case.request, source)
    good = None
    if case.good:
        good = Side(case.good_label or case.good.title, case.request.on(case.good), source)
    try:
        found = _contrast(good, bad, case) if good else _against_the_limit(bad, case)
    except NoVerdictError as error:
        if error.doubt.kind is DoubtKind.NOT_RUN:
            return Diagnosis.without_a_run(case.request, error.doubt)
        return _diagnosis(good, bad, Contrast(case.request.symptom), undecided(error.doubt))
    judgement = bad.judge(found.symptom, *([found.typical] if found.typical else bad.records))
    return _diagnosis(good, bad, found, replace(judgement, reason=judgement.reason + found.method))


def hanging_anywhere(case: Case) -> Request:
    """For a search that is told only that the bug is a hang."""
    return case.request.watched(_watch_for_a_hang(case)).looking_for(HangSymptom())


def _diagnosis(good: Side | None, bad: Side, found: Contrast, judgement: Judgement) -> Diagnosis:
    request, runs = bad.watched, tuple(bad.results.values())
    if found.symptom.is_specific:
        request = request.looking_for(found.symptom)
        runs = judged_anew(bad.source, request, runs)
    if isinstance(found.symptom, CostSymptom):  # a release may be slower still, and yet end
        request = request.watched(Watch())
    records = [each.record for each in runs if each.record]
    failed = [each for each in records if each.observation.exit_code != 0]
    if good and judgement.verdict == "reproduced" and _may_be_intended(found.symptom, good, bad):
        found = replace(found, remarks=(*found.remarks, _MAY_BE_INTENDED))
    sides = zip((good, bad), found.samples, strict=True) if good else ()
    return Diagnosis(
        request,
        judgement,
        runs,
        next(iter(failed or records), None),
        found.remarks,
        was_compared=True,
        good=good,
        samples={side.name: samples or side.records for side, samples in sides},
    )


def _may_be_intended(symptom: Symptom, good: Side, bad: Side) -> bool:
    return isinstance(symptom, OutputSymptom) and errors.is_older(good.record(0), bad.record(0))


def _watch_for_a_hang(case: Case) -> Watch:
    return Watch(patience=case.settings.hangs_after or DEFAULT_TIMEOUT)


def _against_the_limit(bad: Side, case: Case) -> Contrast:
    bad.watch = _watch_for_a_hang(case)
    stalls = (hang_in(bad.record(attempt)) for attempt in range(case.repeat))
    stall = next(filter(None, stalls), None)
    return Contrast(HangSymptom(stall.statement if stall else ""))


def _contrast(good: Side, bad: Side, case: Case) -> Contrast:
    if case.request.symptom.is_specific:
        good.watch = bad.watch = None
        return errors.by_its_words(good, bad, case.repeat)
    wanted, first = case.settings.symptom, good.record(0)
    if wanted == "time" and first.setup.gpu.mode == "virtual":
        raise UsageError(
            "Time on virtual GPUs says nothing of a card's. Use a real card, "
            "or --gpus 0 for the CPU."
        )
    clean_error = errors.clean_error_of(good)
    if wanted in (None, "hang"):
        bad.watch = Watch(patience=_patience(first, case.settings))
    for attempt in range(max(_FIRST_RUNS, case.repeat)):
        if attempt and not clean_error:
            good.finished(attempt)
        record = bad.record(attempt)
        if record.setup.gpu.mode != first.setup.gpu.mode:
            raise errors.not_comparable(
                "the two sides ran in different GPU modes; choose one with --gpu"
            )
        if record.setup.cpu != first.setup.cpu:
            raise errors.not_comparable(
                "the two sides ran on different kinds of CPU; run both anew"
            )
        if not (doubt := bad.doubt_about(record)):
            continue
        if wanted in (None, "error") and errors.has_own_error(record, doubt):
            return errors.by_its_error(good, bad, record, case.repeat)
        symptom = _why_it_was_ended(good, bad, record, good_raises=clean_error is not None)
        if symptom is None or wanted not in (None, symptom.name):
            raise NoVerdictError(doubt)
        return Contrast(OrCleanError(symptom, clean_error) if clean_error else symptom)
    if clean_error:
        words = errors.what_it_raises(good)
        if wanted != "output":
            raise errors.not_comparable(
                f"it runs to its end, and it is on the good side that {words}. If the sides are "
                "the wrong way round, swap them; if the bug is the missing error, "
                "add --symptom output"
            )
        return Contrast(MissingError(clean_error, words))
    _require_the_same_work(good, bad)
    pair = digest([side.records[0].setup.stack.model_dump() for side in (good, bad)])
    return output_and_cost.strongest_difference(good, bad, case, Watch(beside=pair))


def _require_the_same_work(good: Side, bad: Side) -> None:
    """A side that leaves work out prints and costs otherwise, and has shown nothing by that."""
    for side, other in ((good, bad), (bad, good)):
        ours, theirs = (each.records[0].observation.witness for each in (side, other))
        met_an_error = side is bad and ours and ours.handled and not lacks_a_name(ours.handled)
        if ours and theirs and not met_an_error:
            doubt = left_out_beside(ours, theirs, f"on {other.name}", f"on {side.name}")
            if doubt:
                raise NoVerdictError(doubt.after("the sides did not do the same work:"))


def _why_it_was_ended(
    good: Side, bad: Side, record: Record, *, good_raises: bool
) -> Symptom | None:
    """A hang, or the memory limit."""
    seen = good.record(0).observation
    if stall := hang_in(record):
        for attempt in range(0 if good_raises else _GOOD_RUNS_AGAINST_A_HANG):
            good.finished(attempt)
        took = f" in {seen.cost.seconds:.2f} s" if seen.cost else ""
        does = errors.what_it_raises(good) if good_raises else f"{good.name} ends{took}"
        return HangSymptom(stall.statement, does)
    limit = record.setup.limits and record.setup.limits.memory
    if killed_at_the_limit(record) and limit and seen.cost and seen.resources:
        # Near the limit, a release that is only a little larger would be killed too.
        has_room = MEMORY.doubtful.above(seen.resources.peak_memory) < limit
        if has_room:
            return CostSymptom(MEMORY, seen.cost.memory, limit, good.name, bad.name)
    return None


def _patience(good: Record, settings: Settings) -> float:
    """In doubling steps, so that a repeated comparison finds its stored runs. 0 for none."""
    seen, limit = good.observation, settings.hangs_after or DEFAULT_TIMEOUT
    seconds, patience = seen.cost.seconds if seen.cost else seen.seconds, _LEAST_PATIENCE
    while patience < _PATIENCE * seconds:
        patience *= 2
    patience = (
        limit if settings.symptom == "hang" and settings.hangs_after else min(patience, limit)
    )
    return patience if patience >= max(_LEAST_MARGIN * seconds, 1) else 0
