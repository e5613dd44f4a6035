"""Finding the lines between a good and a bad release."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from torchrepro.api._results import ExplainResult, unanswered
from torchrepro.api._work import Work, open_work
from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.explain import explanation
from torchrepro.explain.explanation import Explanation, PremiseError
from torchrepro.history.along import (
    check_axis,
    diagnose_along,
    gives_a_symptom,
    whole_axis,
    with_sides,
)
from torchrepro.history.components import End, attribution
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.progress import Listener
from torchrepro.report import explain_report
from torchrepro.report.history_sentences import change_in_words
from torchrepro.report.outputs import Outputs
from torchrepro.settings.case import Case
from torchrepro.settings.options import ExplainOptions, Where
from torchrepro.stacks.axes import Axis
from torchrepro.verdicts.doubts import NoVerdictError


def explain(
    target: Where,
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[ExplainOptions],
) -> ExplainResult:
    """Find the Python lines between `good` and `bad` that cause or fix a bug."""
    if not options.get("good") or not options.get("bad"):
        raise UsageError("Name both sides: --good without the bug, and --bad with it.")
    try:
        work = open_work("explain", ExplainOptions, target, args, options, progress, searching=True)
        return work.answer(_explain, lambda result: result.report is not None)
    except UnavailableError as error:
        return unanswered(ExplainResult, error)
    except PremiseError as error:
        return ExplainResult(reason=str(error), summary=str(error), exit_code=1)


def result_of(found: Explanation, patch_lines: list[str]) -> ExplainResult:
    sentence = explain_report.sentence(found)
    return ExplainResult(
        reason=sentence,
        summary="\n".join([sentence, *patch_lines]),
        exit_code=0 if found.confirmed else 1,
        confirmed=found.confirmed,
        files=found.files,
        patch=found.patch,
        good=found.good,
        bad=found.bad,
        references=found.references,
        candidates=tuple(found.tried),
        probes=found.probes,
    )


def save_patch(found: Explanation, outputs: Outputs) -> list[str]:
    """Returns the lines that tell the user."""
    ending = f"-{found.good}-onto-{found.bad}.diff"
    return [f"Patch: {outputs.write(ending, found.patch)}"] if found.patch else []


def _explain(work: Work) -> ExplainResult:
    check_axis(work.case.settings)
    settings, axis = work.case.settings, whole_axis(work.case)
    ends = [axis.index_of(each or "") for each in (settings.good, settings.bad)]
    link = axis.compare(*(axis.points[index].label for index in sorted(ends)))
    sides = replace(axis, points=[axis.points[index] for index in ends])
    case, outputs, prober = with_sides(work.case, *sides.points), work.outputs(), work.prober
    diagnosis, sides = diagnose_along(prober, case, sides)
    if not gives_a_symptom(case, diagnosis):
        diagnosis = _by_its_failure(prober, case, diagnosis)
    good, bad = sides.points
    found = explanation.explain(prober, diagnosis.request, good, bad, settings.budget)
    if not found.forward:
        found = replace(found, caused_by=_other_cause(prober, diagnosis.request, sides, found))
    report = outputs.write(
        "-explain.md", explain_report.markdown(found, link, diagnosis, work.command)
    )
    lines = [found.patch.rstrip("\n") or link, *save_patch(found, outputs)]
    result = result_of(found, [])
    return replace(
        result,
        summary=work.summary([result.summary], *filter(None, lines), f"Report: {report}"),
        compare=link,
        symptom=diagnosis.request.symptom.name,
        cautions=diagnosis.remarks,
        report=report,
    )


def _other_cause(prober: Prober, request: Request, sides: Axis, found: Explanation) -> str:
    """Python or a package, if a control shows that it and not the axis makes the difference."""
    results = zip(sides.points, reversed(found.baseline), strict=True)
    ends = [End(point.stack, r.record, r.judgement.verdict) for point, r in results if r.record]
    edge = attribution(prober, request, ends[0], ends[1], sides.package)
    names = [edge.component] if edge.component else edge.others
    changes = (change_in_words(name, *edge.others[name]) for name in names)
    return " and ".join(changes) if edge.is_of_the_others else ""


def _by_its_failure(prober: Prober, case: Case, unsettled: Diagnosis) -> Diagnosis:
    """For a bad side that gave no symptom. It raises, saying what is amiss, unless it failed."""
    judgement, record = unsettled.judgement, unsettled.record
    if judgement.doubt is None:
        raise PremiseError(f"There is nothing to explain on {case.label}: {judgement.reason}.")
    has_failed = record and record.observation.exit_code != 0
    if case.issue or not has_failed or case.settings.symptom not in (None, "error"):
        raise NoVerdictError(judgement.doubt.after(f"No symptom can be taken from {case.label}:"))
    request = replace(case.request, gpus=unsettled.request.gpus)
    return diagnose(prober, replace(case, request=request, good=None))
