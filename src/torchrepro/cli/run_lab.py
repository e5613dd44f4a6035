"""`torchrepro run` for a lab."""

from pathlib import Path

from torchrepro.cli import context
from torchrepro.cli.context import Subject
from torchrepro.cli.explain import save_patch
from torchrepro.cli.options import LabOptions, ProbeOptions
from torchrepro.cli.results import result_fields, result_sentence
from torchrepro.labs.edges import explain_edges
from torchrepro.labs.findings import Finding, cause_is_confirmed
from torchrepro.labs.lab import Lab
from torchrepro.labs.running import LabRun
from torchrepro.labs.timelines import measure_timelines
from torchrepro.probing.prober import Result
from torchrepro.report import explain_report, index
from torchrepro.stacks.catalogue import releases, releases_between
from torchrepro.text import count_of, one_line


def run_lab(options: ProbeOptions, subject: Subject, lab: Lab, wanted: LabOptions) -> int:
    folder = options.out or context.LAB_REPORTS
    prober = context.open_prober(
        options, subject, context.evidence_path(folder, lab.name), fresh=True
    )
    progress, lab_run = prober.store.progress, LabRun(lab, prober, subject.overrides)
    span = releases_between(wanted.first or releases()[0].version, wanted.last)
    findings: list[Finding] = []
    unmeasured = False
    try:
        for finding in lab_run.experiments(wanted.only):
            findings.append(finding)
            progress.note(_progress_line(finding))
        for timeline, point in measure_timelines(lab_run, span) if wanted.timeline else ():
            unmeasured |= point.record is None
            detail = one_line(point.reason, 100) if point.state != "absent" else ""
            progress.note(f"  {timeline.id:<20} {point.release.version:<8} {point.state} {detail}")
        for found in explain_edges(lab_run, span) if wanted.timeline else ():
            patch = save_patch(found, folder / "runs", lab.name)
            progress.note("\n".join([explain_report.sentence(found), *patch]))
    finally:
        if findings and prober.evidence:
            prober.evidence.compact()
            index.write_reports([lab], folder, progress)

    result = Result(findings[0].judgement, findings[0].record)
    report = folder / f"{lab.name}.md"
    fields = result_fields(options, subject, result, prober) | {
        "confirmed": cause_is_confirmed(findings),
        "report": str(report),
        "experiments": [
            {"id": each.experiment.id, "status": each.status, "verdict": each.judgement.verdict}
            for each in findings
        ],
    }
    context.answer(options, _lab_summary(lab, result, findings, report), fields)
    statuses = {finding.status for finding in findings}
    if "failed" in statuses:
        return 1
    excused = wanted.allow_missing and "held" in statuses
    return 125 if ("not run" in statuses or unmeasured) and not excused else 0


def _progress_line(finding: Finding) -> str:
    outcome = "pointers only" if finding.precondition_only else finding.judgement.verdict
    detail = {
        "held": f"{outcome}, as predicted",
        "failed": f"PREDICTION FAILED: {'; '.join(finding.misses)}",
    }.get(finding.status, f"not run: {finding.judgement.reason}")
    return f"  {finding.experiment.id:<26} {detail}"


def _lab_summary(lab: Lab, result: Result, findings: list[Finding], report: Path) -> str:
    statuses = [finding.status for finding in findings]
    counts = [
        f"{count_of(statuses.count('held'), 'prediction')} held",
        f"{statuses.count('failed')} failed",
    ]
    if not_run := statuses.count("not run") + statuses.count("skipped"):
        counts.append(f"{not_run} not run")
    cause = "confirmed" if cause_is_confirmed(findings) else "not confirmed by this run"
    verdict = f"{lab.name}: {result_sentence(result)}"
    return f"{verdict}\nCause {cause}: {', '.join(counts)}.\nReport: {report}"
