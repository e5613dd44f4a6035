"""Making a script smaller while it still shows its bug."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from torchrepro.api._results import ShrinkResult, kind_of, unanswered
from torchrepro.api._work import Work, open_work
from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.errors import UnavailableError
from torchrepro.probing.prober import Result
from torchrepro.progress import Listener
from torchrepro.report import setups
from torchrepro.settings.options import Places, ShrinkOptions
from torchrepro.shrinking import shrinker
from torchrepro.shrinking.criterion import Criterion
from torchrepro.shrinking.good_release import stored_good_release
from torchrepro.shrinking.shrinker import Shrunk
from torchrepro.text import count_of
from torchrepro.verdicts.judge import Verdict

SHRUNK = "-shrunk.py"


def shrink(
    target: Places,
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[ShrinkOptions],
) -> ShrinkResult:
    """Remove all that the bug does not need, and save the result beside the reports."""
    try:
        work = open_work("shrink", ShrinkOptions, target, args, options, progress)
        shrinker.check(work.case.request.script)
        return work.answer(_shrink, lambda result: bool(result.script))
    except UnavailableError as error:
        return unanswered(ShrinkResult, error, "Nothing was shrunk. ")


def _shrink(work: Work) -> ShrinkResult:
    case, outputs, prober = work.case, work.outputs(), work.prober
    found = diagnose(prober, replace(case, is_given_as_bad=case.issue is None))
    found.require_a_run()
    request, record, good = found.request, found.record, found.good_stack
    if found.verdict != "reproduced" or record is None:
        return _not_as_stated(work, Result(found.judgement, record), "reproduced")
    if good and (there := prober.run(request.on(good))).judgement.verdict != "absent":
        return _not_as_stated(work, there, "absent")
    good = good or stored_good_release(prober, request)
    minutes = case.settings.minutes
    seconds = 60 * minutes if minutes else shrinker.DEFAULT_SECONDS
    shrunk = shrinker.shrink(prober, Criterion(request, record, good), seconds)
    path, (on_bad, *on_good) = outputs.write(SHRUNK, shrunk.script), shrunk.confirmation
    assert on_bad.record
    reason = (
        f"Shrunk from {shrunk.lines_before} to {count_of(shrunk.lines, 'line')} in "
        f"{count_of(shrunk.probes, 'probe')}, {shrunk.forked} of them forked. A fresh probe "
        f"confirms it on {setups.where(on_bad.record)}: {on_bad.judgement.reason}"
    )
    absent = [f"It is absent on {setups.where(each.record)}." for each in on_good if each.record]
    cautions = (*found.remarks, *_cautions(shrunk))
    lines = [*absent, *cautions, "", shrunk.script, f"Script: {path}"]
    return ShrinkResult(
        reason=reason,
        summary=work.summary([reason], *lines),
        exit_code=0,
        cautions=cautions,
        script=shrunk.script,
        lines=shrunk.lines,
        lines_before=shrunk.lines_before,
        probes=shrunk.probes,
        minimal=shrunk.is_minimal,
        file=path,
        symptom=request.symptom.name,
        torch=record.setup.stack.torch,
        good=good.title if good else None,
        gpu=record.setup.gpu.mode,
    )


def _not_as_stated(work: Work, result: Result, expected: Verdict) -> ShrinkResult:
    judgement, where = (
        result.judgement,
        f" on {setups.where(result.record)}" if result.record else "",
    )
    reason = f"It is {judgement.verdict}{where}, where it should be {expected}: {judgement.reason}"
    return ShrinkResult(
        reason=reason,
        summary=work.summary([f"Nothing was shrunk. {reason}"]),
        exit_code=UnavailableError.exit_code if judgement.doubt else 1,
        doubt=kind_of(judgement.doubt),
    )


def _cautions(shrunk: Shrunk) -> list[str]:
    notes = []
    if not shrunk.is_minimal:
        notes.append("Less may do. The same command goes on from here; --minutes gives it longer.")
    if shrunk.kept_its_check:
        notes.append(
            "No release without the bug was at hand, so all that feeds the failing statement was "
            "kept. With --good, that can be shrunk too."
        )
    return notes
