"""Running a lab: its experiments, its timelines if asked, and its report."""

from dataclasses import replace
from pathlib import Path

from torchrepro.api._explain import result_of, save_files
from torchrepro.api._results import ExperimentResult, LabResult, kind_of
from torchrepro.api._run_result import run_result
from torchrepro.api._work import LAB_REPORTS, Work
from torchrepro.errors import UnavailableError
from torchrepro.explain.upstream import Upstream
from torchrepro.labs.explained_edges import explain_edges
from torchrepro.labs.findings import Finding, Status, cause_is_confirmed
from torchrepro.labs.lab import Lab
from torchrepro.labs.running import LabRun
from torchrepro.labs.timelines import measure_timelines
from torchrepro.report import index
from torchrepro.report.lab_report import LabReport
from torchrepro.report.outputs import Outputs
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import Release, releases, releases_between
from torchrepro.text import count_of, one_line


def run_lab(work: Work) -> LabResult:
    lab, settings, folder = work.lab, work.case.settings, work.folder(LAB_REPORTS)
    assert lab
    index.refuse_to_overwrite([lab], folder)
    outputs = work.outputs(folder / "runs")
    span = releases_between(settings.first or releases()[0].version, settings.last)
    prober = replace(work.open_prober(lab.name, folder), fresh=True)
    assert prober.evidence
    run = LabRun(lab, prober, _pin_checkouts_without_a_timeline(work.flags, lab))
    upstream = Upstream.of(run.flags, lab.manifest.source or "") if settings.timeline else None
    findings: list[Finding] = []
    try:
        for finding in run.experiments(settings.only or ()):
            findings.append(finding)
            work.progress.note(_progress_line(finding))
        is_measured = _measure(run, span, outputs, upstream) if upstream else True
    finally:
        if findings:
            prober.evidence.compact()
            index.write_reports([lab], folder, work.progress)
    findings, report = [*map(run.judged_anew, findings)], folder / f"{lab.name}.md"
    if not LabReport(lab, prober.evidence.records()).agrees_with(findings):
        of_this_run = LabReport(lab, [], findings, str(work.command))
        report = outputs.write(".md", of_this_run.markdown(with_picture=False))
    result = _result(work, findings, report, is_measured)
    return replace(result, runner=prober.runner.name, evidence=prober.evidence.path)


def _result(work: Work, findings: list[Finding], report: Path, is_measured: bool) -> LabResult:
    first, statuses = run_result(work.case, findings[0].diagnosis), [f.status for f in findings]
    is_excused = work.case.settings.allow_missing and "held" in statuses
    is_incomplete = ("not run" in statuses or not is_measured) and not is_excused
    confirmed = cause_is_confirmed(findings)
    lines = [_tally(statuses, confirmed), f"Report: {report}"]
    whole = replace(
        first,
        summary=work.summary([f"{work.case.name}: {first.summary}"], *lines),
        exit_code=1 if "failed" in statuses else UnavailableError.exit_code if is_incomplete else 0,
        report=report,
    )
    experiments = (
        ExperimentResult(f.experiment.id, f.status, f.judgement.verdict, kind_of(f.judgement.doubt))
        for f in findings
    )
    return LabResult(**vars(whole), confirmed=confirmed, experiments=tuple(experiments))


def _pin_checkouts_without_a_timeline(flags: Settings, lab: Lab) -> Settings:
    """A checkout moves if a timeline runs along its package. Otherwise it stands at its head."""
    along = {timeline.package for timeline in lab.manifest.timeline}
    standing = [each.overlay() for each in flags.moving if each.package not in along]
    moving = tuple(each for each in flags.moving if each.package in along)
    return replace(flags, overlays=(*flags.overlays, *standing), moving=moving)


def _measure(run: LabRun, span: list[Release], outputs: Outputs, upstream: Upstream) -> bool:
    """Returns whether every point could be run."""
    progress, complete = run.prober.progress, True
    packages = {each.package for each in run.lab.manifest.timeline if each.package}
    for package in () if run.flags.moving else packages:
        progress.note(f"The timelines along {package}'s commits need --source {package}=CHECKOUT.")
    for timeline, history, at in measure_timelines(run, span):
        state = history.state(at)
        complete &= state != "not probed"
        detail = one_line(history.detail(at), 100) if state != "absent" else ""
        progress.note(f"  {timeline.id:<20} {history.label(at):<8} {state} {detail}")
    for found in explain_edges(run, span, upstream):
        progress.note(result_of(found, save_files(found, outputs)).summary)
    return complete


def _progress_line(finding: Finding) -> str:
    outcome = "its trigger is there" if finding.precondition_only else finding.judgement.verdict
    detail = {
        "held": f"{outcome}, as predicted"
        + (" (stored evidence)" if finding.diagnosis.reused else ""),
        "measured": "measured, with no prediction",
        "failed": f"PREDICTION FAILED: {'; '.join(finding.misses)}",
    }.get(finding.status, f"not run: {finding.judgement.reason}")
    return f"  {finding.experiment.id:<26} {detail}"


def _tally(statuses: list[Status], confirmed: bool) -> str:
    counts = [
        f"{count_of(statuses.count('held'), 'prediction')} held",
        f"{statuses.count('failed')} failed",
    ]
    if measured := statuses.count("measured"):
        counts.append(count_of(measured, "plain measurement"))
    if not_run := statuses.count("not run") + statuses.count("skipped"):
        counts.append(f"{not_run} not run")
    return (
        f"Cause {'confirmed' if confirmed else 'not confirmed by this run'}: {', '.join(counts)}."
    )
