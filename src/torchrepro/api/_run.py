"""Running a script, a bug report or a lab."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from torchrepro.api._issue_reading import with_the_reading
from torchrepro.api._lab import run_lab
from torchrepro.api._results import LabResult, RunResult, unanswered
from torchrepro.api._run_result import how_measured, run_result
from torchrepro.api._work import Work, check_folder, open_work
from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.progress import Listener
from torchrepro.report import crashes, kept_files, output_tail, symptom_report
from torchrepro.report.page import page_of_a_run
from torchrepro.reproducers.tests import is_run_by_pytest
from torchrepro.settings.case import Case
from torchrepro.settings.options import Places, RunOptions
from torchrepro.text import listed
from torchrepro.verdicts.doubts import doubt_from
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.values import event

_MOST_NAMED = 8


def run(
    target: Places = (),
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[RunOptions],
) -> RunResult:
    """Run a script, tests, or a lab with its experiments, and write the report.

    A lab gives a LabResult. What cannot be run is inconclusive, with the reason.
    """
    try:
        work = open_work("run", RunOptions, target, args, options, progress)
    except UnavailableError as error:  # as when a bug report cannot be fetched
        unknown = {"torch": "", "gpu": None, "gpus": 0, "symptom": None}
        return unanswered(RunResult, error, "inconclusive: ", verdict="inconclusive", **unknown)
    check_flags(work)
    try:
        return work.answer(
            run_lab if work.lab else _run, lambda result: result.verdict == "reproduced"
        )
    except UnavailableError as error:
        nothing = run_result(
            work.case, Diagnosis.without_a_run(work.case.request, doubt_from(error))
        )
        return LabResult(**vars(nothing)) if work.lab else nothing


def check_flags(work: Work) -> None:
    settings = work.case.settings
    if (settings.first or settings.last) and not settings.timeline:
        raise UsageError("--from and --to go with --timeline. To search a range, use `bisect`.")
    if settings.history is not None and not settings.timeline:
        raise UsageError("--history goes with --timeline. To name a commit, use `explain`.")
    if not work.lab and (settings.only or settings.timeline):
        raise UsageError("--only and --timeline are for labs. For a script, use `bisect --all`.")
    if work.lab and settings.repeat:
        raise UsageError("--repeat is for scripts. For a lab's script, use `bisect --repeat`.")
    if work.lab and settings.keep:
        raise UsageError("--keep is for scripts. Run the lab's script by its path.")
    if settings.keep:
        check_folder(settings.keep, "--keep")
    if settings.timeline and settings.is_set_by_user("stack"):
        raise UsageError("--timeline chooses the releases. Narrow it with --from and --to.")


def _run(work: Work) -> RunResult:
    found = diagnose(work.prober, work.case)
    return with_the_reading(work, found, _with_its_page(work, found))


def _with_its_page(work: Work, found: Diagnosis) -> RunResult:
    case, outputs = work.case, work.outputs()
    left_out = found.record.setup.stack.left_out if found.record else ()
    cautions = (*found.remarks, *([f"It ran without {listed(left_out)}."] if left_out else ()))
    result = replace(run_result(case, found), cautions=cautions)
    lines = [*crashes.in_the_terminal(found.record), *_hints(case, found), *cautions]
    if found.record is None:
        return replace(result, summary=work.summary([result.summary], *lines, *how_measured(found)))
    ending, picture = "-run" if case.issue else "", None
    if plot := symptom_report.plot(found.request, found.samples):
        picture = outputs.write(f"{ending}.svg", plot).name
    report = outputs.write(f"{ending}.md", page_of_a_run(found, work.command, picture))
    kept, evidence, is_live = _keep(work, found), work.prober.evidence, work.prober.verbose
    if is_live and found.reused:
        work.progress.output(found.record.observation.output)
    tail = [] if case.issue else output_tail.in_the_terminal(found.record, with_output=not is_live)
    if case.settings.keep:
        names = [
            *map(str, kept[:_MOST_NAMED]),
            *[f"{len(kept) - _MOST_NAMED} more"] * bool(kept[_MOST_NAMED:]),
        ]
        lines.append(f"Kept: {', '.join(names)}" if kept else "It wrote no file to keep.")
    summary = work.summary([result.summary], *tail, *lines, f"Report: {report}")
    return replace(
        result,
        summary=summary,
        report=report,
        evidence=evidence.path if evidence else None,
        kept=tuple(kept),
    )


def _keep(work: Work, found: Diagnosis) -> list[Path]:
    """The files of the run that the answer quotes."""
    written, folder = work.prober.keep_in, work.case.settings.keep
    is_the_cpus_try = work.case.settings.gpus and not work.case.request.gpus.count
    is_quoted = found.verdict == "reproduced" or not is_the_cpus_try
    if not (written and folder and is_quoted and (record := found.record)):
        return []
    return kept_files.hand_over(
        written / record.setup.key, folder, work.folder() / kept_files.LEDGER
    )


def _hints(case: Case, found: Diagnosis) -> Iterator[str]:
    is_reproduced = found.verdict == "reproduced"
    if is_reproduced and found.was_compared:
        yield f"Symptom: {found.request.symptom.name}."
    if is_reproduced and found.record and event(found.record.observation, "read"):
        yield "The values that the script read came from CPU kernels."
    if not found.record or found.has_a_symptom or found.was_compared or case.issue:
        return
    if (
        case.request.script.targets
        and is_run_by_pytest(case.request.script)
        and found.verdict != "absent"
    ):
        yield "For each test's outcome, with skips taken as normal, use `torchrepro matrix`."
    if found.record.observation.was_kept_waiting:
        return
    if found.record.observation.timed_out_after is not None:
        yield "If never ending is the bug, say so with --symptom hang or --good."
    elif found.record.observation.exit_code != 0 and not setup_problem(found.record):
        yield "If that is the bug, say so with --match and words from it."
