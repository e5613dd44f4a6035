"""Finding the lines between a good and a bad release."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from torchrepro.api._results import (
    Call,
    Commit,
    ExplainResult,
    RelatedCommit,
    Suspect,
    crash_site,
    unanswered,
)
from torchrepro.api._work import Work, open_work
from torchrepro.commits import commit as commits
from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.explain import explanation
from torchrepro.explain.explanation import Explanation
from torchrepro.explain.sides import PremiseError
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
from torchrepro.report import crashes, explain_report
from torchrepro.report.commit_sentences import CommitSentences
from torchrepro.report.history_sentences import change_in_words
from torchrepro.report.outputs import Outputs
from torchrepro.settings.case import Case
from torchrepro.settings.options import ExplainOptions, Places
from torchrepro.stacks.axes import Axis
from torchrepro.verdicts.doubts import NoVerdictError


def explain(
    target: Places = (),
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[ExplainOptions],
) -> ExplainResult:
    """Find the call, the lines and the commit between `good` and `bad` that cause or fix a bug."""
    check_sides(options)
    try:
        work = open_work("explain", ExplainOptions, target, args, options, progress, searching=True)
        return work.answer(_explain, lambda result: result.report is not None)
    except UnavailableError as error:
        return unanswered(ExplainResult, error)
    except PremiseError as error:
        return ExplainResult(reason=str(error), summary=str(error), exit_code=1)


def result_of(found: Explanation, patch_lines: list[str]) -> ExplainResult:
    sentence, lines, call, turn = (
        explain_report.sentence(found),
        found.lines,
        found.call,
        found.commit,
    )
    crash = crashes.in_the_terminal(found.baseline[0].record)
    return ExplainResult(
        reason=sentence,
        summary="\n".join([sentence, *CommitSentences(found).as_text(), *crash, *patch_lines]),
        exit_code=0 if lines.confirmed else 1,
        confirmed=lines.confirmed,
        files=lines.files,
        patch=lines.patch,
        good=found.good,
        bad=found.bad,
        references=lines.references,
        candidates=lines.tried,
        probes=lines.probes,
        commit=Commit(*_named(turn.commit)) if turn else None,
        related=tuple(RelatedCommit(*_named(each.commit), each.relation) for each in turn.relatives)
        if turn
        else (),
        suspects=tuple(Suspect(*_named(each.commit), each.reasons) for each in found.suspects),
        citing=tuple(Commit(*_named(each)) for each in found.citing),
        call=Call(call.bad.name, call.bad.place, call.op, call.script or None, call.is_inferred)
        if call
        else None,
        crash=crash_site(found.baseline[0].record),
    )


def save_files(found: Explanation, outputs: Outputs) -> list[str]:
    """The patch and the script of one call. Returns the lines that tell the user."""
    files = {
        "Patch": (f"-{found.good}-onto-{found.bad}.diff", found.lines.patch),
        "That call alone": (
            f"-{found.good}-{found.bad}-call.py",
            found.call.script if found.call else "",
        ),
    }
    return [f"{title}: {outputs.write(*file)}" for title, file in files.items() if file[1]]


def _named(commit: commits.Commit) -> tuple[str, int | None, str]:
    return commit.hash, commit.pull_request, commit.title


def check_sides(options: Mapping[str, object]) -> None:
    if not options.get("good") or not options.get("bad"):
        raise UsageError("Name both sides: --good without the bug, and --bad with it.")


def _explain(work: Work) -> ExplainResult:
    check_axis(work.case.settings)
    settings, axis, upstream = work.case.settings, whole_axis(work.case), work.upstream
    ends = [axis.index_of(each or "") for each in (settings.good, settings.bad)]
    link = axis.compare(*(axis.points[index].label for index in sorted(ends)))
    sides = replace(axis, points=[axis.points[index] for index in sorted(ends)])
    good, bad = (0, 1) if ends[0] < ends[1] else (1, 0)
    case = with_sides(work.case, sides.points[good], sides.points[bad])
    outputs, prober = work.outputs(), work.prober
    diagnosis, sides = diagnose_along(prober, case, sides)
    if not gives_a_symptom(case, diagnosis):
        diagnosis = _by_its_failure(prober, case, diagnosis)
    other_cause = partial(_other_cause, prober, diagnosis.request, sides)
    found = explanation.explain(
        prober, diagnosis.request, sides, (good, bad), upstream, settings.budget, other_cause
    )
    report = outputs.write(
        "-explain.md", explain_report.markdown(found, link, diagnosis, work.command)
    )
    lines = [found.lines.patch.rstrip("\n") or link, *save_files(found, outputs)]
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
    results = zip(sides.points, found.baseline[:: 1 if found.is_a_fix else -1], strict=True)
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
    alone = diagnose(prober, replace(case, request=request, good=None))
    # By its words, another error on the good side is what good looks like.
    return diagnose(prober, case.with_request(alone.request)) if alone.has_a_symptom else alone
