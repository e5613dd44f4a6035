"""From bug reports to a comment for each, and a table of all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack, overload

from torchrepro.api import _bisect, _explain, _shrink
from torchrepro.api._issue_reading import with_the_reading
from torchrepro.api._keywords import check_keywords
from torchrepro.api._repeating import as_command
from torchrepro.api._results import Edge, TriageResult, TriageSummary, kind_of, unanswered
from torchrepro.api._targets import case_for, refuse_to_leave_the_container
from torchrepro.api._work import Work, out_folder, together
from torchrepro.errors import TorchreproError, UnavailableError, UsageError, as_internal_error
from torchrepro.explain.upstream import Upstream
from torchrepro.issues.issue import Issue
from torchrepro.issues.reproducer import read_bug_report
from torchrepro.probing.executors.executor import NotWantedError
from torchrepro.progress import Listener, Progress, progress_for
from torchrepro.report import triage_report
from torchrepro.report.outputs import Outputs
from torchrepro.settings.flags import from_flags
from torchrepro.settings.options import TriageOptions, Where
from torchrepro.stacks.catalogue import releases_between
from torchrepro.text import count_of
from torchrepro.triage.steps import NOT_YET, Triage, run_triage

_COMMENT, _UNFINISHED = "-triage.md", "-triage-unfinished.md"
_TABLE_HEADING = "| Report | Verdict | torch | Appeared |"


@overload
def triage(  # type: ignore[overload-overlap]  # a str is a sequence too
    reports: Where, *, progress: Listener = None, **options: Unpack[TriageOptions]
) -> TriageResult: ...
@overload
def triage(
    reports: Sequence[Where], *, progress: Listener = None, **options: Unpack[TriageOptions]
) -> TriageSummary: ...
def triage(
    reports: Where | Sequence[Where], *, progress: Listener = None, **options: Unpack[TriageOptions]
) -> TriageResult | TriageSummary:
    """Answer a report, given as a file or an issue's URL, or a list of them. Nothing is posted."""
    check_keywords(TriageOptions, options)
    flags, listener = from_flags(options), progress_for(progress)
    refuse_to_leave_the_container(flags)
    releases_between(flags.first, flags.last)
    Upstream.of(flags)

    def read(target: Where) -> Issue:
        return read_bug_report(target, listener, flags.script, flags.date)

    def work_on(target: Where, issue: Issue, progress: Progress) -> Work:
        case, _ = case_for(issue, flags, progress)
        command = as_command("triage", TriageOptions, target, options, case, is_a_lab=False)
        return Work(case, None, flags, command, progress, target)

    if isinstance(reports, str | Path):
        try:
            return _answer(work_on(reports, read(reports), listener))
        except UnavailableError as error:
            return _failed(str(reports), error)
    if not reports:
        raise UsageError("There is no report to triage. Give a file or an issue's URL.")
    if len({*map(str, reports)}) > 1 and flags.script:
        raise UsageError("--script is the script of one report. Give one report with it.")
    results = _several([*dict.fromkeys(map(str, reports))], read, work_on, flags.jobs, listener)
    sources = "\n".join(sorted(map(str, reports)))
    return _summary(
        results, Outputs(out_folder(flags.out), "triage", sources, marks=[_TABLE_HEADING])
    )


def _several(
    targets: Sequence[str],
    read: Callable[[str], Issue],
    work_on: Callable[[str, Issue, Progress], Work],
    jobs: int | None,
    progress: Progress,
) -> list[TriageResult]:
    """One bad report costs the others nothing."""
    works: dict[str, Work] = {}
    results: dict[str, TriageResult] = {}
    for target in targets:
        try:
            issue = read(target)
            name = _untaken(issue.name, [each.case.name for each in works.values()])
            works[target] = work_on(target, replace(issue, name=name), progress.about(name))
        except Exception as error:
            progress.note(str(failure := _as_a_failure(error)))
            results[target] = _failed(target, failure)

    def answer(work: Work) -> TriageResult:
        try:
            return _answer(work)
        except NotWantedError:
            raise
        except Exception as error:
            return _failed(str(work.target), _as_a_failure(error))

    results |= zip(works, together([*works.values()], answer, jobs), strict=True)
    return [results[target] for target in targets]


def _as_a_failure(error: Exception) -> TorchreproError:
    return error if isinstance(error, TorchreproError) else as_internal_error(error)


def _answer(work: Work) -> TriageResult:
    return work.answer(_triage, lambda result: result.verdict == "reproduced")


def _triage(work: Work) -> TriageResult:
    case, outputs = work.case, work.outputs()
    assert case.issue
    # The comment is written after each step, so that an interrupt leaves what was found.
    earlier = outputs.read(_COMMENT)
    so_far = _COMMENT if not earlier or NOT_YET in earlier else _UNFINISHED
    for found in run_triage(work.prober, case, case.issue, work.upstream):
        text = triage_report.markdown(found, work.command, case.settings.cautions)
        path = outputs.write(so_far if NOT_YET in found.not_reached.values() else _COMMENT, text)
    outputs.remove(_UNFINISHED)
    if not found.shrunk and outputs.read(_shrink.SHRUNK) in earlier:  # it was that comment's
        outputs.remove(_shrink.SHRUNK)
    return with_the_reading(work, found.diagnosis, _result_of(work, found, path))


def _result_of(work: Work, found: Triage, comment: Path) -> TriageResult:
    diagnosis, outputs, shrunk = found.diagnosis, work.outputs(), found.shrunk
    record, verdict = diagnosis.record, diagnosis.verdict
    releases = _bisect.result_of(found.history) if found.history else None
    explanations = [
        _explain.result_of(each, _explain.save_files(each, outputs)) for each in found.explanations
    ]
    cautions = triage_report.cautions(found)
    lines = [*cautions, *(f"Not reached. {each}" for each in triage_report.not_reached(found))]
    if shrunk:
        path = outputs.write(_shrink.SHRUNK, shrunk.script)
        lines.append(f"Smallest script, {count_of(shrunk.lines, 'line')}: {path}")
    return TriageResult(
        reason=diagnosis.judgement.reason,
        doubt=kind_of(diagnosis.judgement.doubt),
        summary=work.summary(triage_report.answer(found), *lines, f"Comment: {comment}"),
        exit_code=UnavailableError.exit_code if verdict == "inconclusive" else 0,
        cautions=tuple(cautions),
        report=comment,
        source=found.issue.source,
        verdict=verdict,
        torch=record.setup.stack.torch if record else diagnosis.request.stack.title,
        gpu=record.setup.gpu.mode if record else None,
        symptom=diagnosis.request.symptom.name if verdict == "reproduced" else None,
        newest=found.newest.judgement.verdict if found.newest else None,
        appeared=releases.appeared if releases else None,
        fixed=releases.fixed if releases else None,
        came_back=releases.came_back if releases else (),
        probes=releases.probes if releases else (),
        stage=found.stages.failing if found.stages else None,
        explanations=tuple(explanations),
        script=shrunk.script if shrunk else None,
        not_reached=found.not_reached,
    )


def _failed(source: str, error: TorchreproError) -> TriageResult:
    return unanswered(TriageResult, error, "Inconclusive: ", source=source)


def _untaken(name: str, taken: Sequence[str]) -> str:
    """Reports in different folders may share a name."""
    names = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
    return next(each for each in names if each not in taken)


def _summary(results: Sequence[TriageResult], outputs: Outputs) -> TriageSummary:
    def row(each: TriageResult) -> list[str]:
        how = f"{each.runner}, {each.gpu}" if each.gpu else "not run"
        still = "still there" if each.newest == "reproduced" else ""
        edges = [_in_words(each.appeared), _in_words(each.fixed) or still]
        source = each.source if "://" in each.source else Path(each.source).name
        return [source, each.verdict, each.torch or "", *edges, how, each.reason]

    table = triage_report.summary_table([*map(row, results)])
    path = outputs.write(".md", table)
    comments = [f"Comment: {each.report}" for each in results if each.report]
    codes = [each.exit_code for each in results]
    seen = sum(each.verdict == "reproduced" for each in results)
    return TriageSummary(
        reason=f"{seen} of {count_of(len(results), 'report')} reproduced",
        summary="\n".join([table, *comments, f"Summary: {path}"]),
        exit_code=UsageError.exit_code if UsageError.exit_code in codes else max(codes),
        report=path,
        reports=tuple(results),
    )


def _in_words(edge: Edge | None) -> str:
    if edge is None:
        return ""
    if edge.after is None:
        return f"by {edge.by}"
    whose = "" if edge.component == "torch" else f" ({edge.component or 'perhaps not by torch'})"
    return f"after {edge.after}, by {edge.by}{whose}"
