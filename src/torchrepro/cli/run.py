"""`torchrepro run`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchrepro.cli import context
from torchrepro.cli.context import Subject
from torchrepro.cli.explain import save_patch
from torchrepro.cli.options import ProbeOptions
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.verdicts import Judgement
from torchrepro.files import write_atomically
from torchrepro.labs.edges import explain_edges
from torchrepro.labs.findings import Finding, cause_is_confirmed
from torchrepro.labs.lab import Lab
from torchrepro.labs.running import LabRun
from torchrepro.labs.timelines import measure_timelines
from torchrepro.probing.prober import Prober, Result
from torchrepro.report import explain_report, index, setups
from torchrepro.report.script_report import script_report
from torchrepro.stacks.catalogue import releases, releases_between
from torchrepro.text import one_line

_SCRIPT_EXIT_CODES = {"absent": 0, "reproduced": 1, "inconclusive": 125}


@dataclass(frozen=True)
class LabOptions:
    only: Sequence[str] = ()
    timeline: bool = False
    first: str | None = None
    last: str | None = None
    allow_missing: bool = False


def run(options: ProbeOptions, target: str, args: Sequence[str], lab_options: LabOptions) -> int:
    subject = context.subject_from(options, target, args)
    if (lab_options.first or lab_options.last) and not lab_options.timeline:
        raise UsageError("--from and --to go with --timeline. To search a range, use `bisect`.")
    if not subject.lab and (lab_options.only or lab_options.timeline):
        raise UsageError("--only and --timeline are for labs. For a script, use `bisect --all`.")
    if lab_options.timeline and subject.overrides.stack:
        raise UsageError("--timeline chooses the releases. Narrow it with --from and --to.")
    try:
        if subject.lab:
            return _run_lab(options, subject, subject.lab, lab_options)
        return _run_script(options, subject, target)
    except UnavailableError as error:
        result = Result(Judgement("inconclusive", str(error)))
        context.answer(options, _sentence(result), _fields(options, subject, result, None))
        return error.exit_code


def _run_script(options: ProbeOptions, subject: Subject, target: str) -> int:
    folder = options.out or context.OTHER_REPORTS
    evidence = context.evidence_path(folder, subject.name)
    prober = context.open_prober(options, subject, evidence, fresh=options.fresh)
    result = prober.run(subject.probe)
    text, fields = _sentence(result), _fields(options, subject, result, prober)
    if result.record:
        seen = result.record.observation
        if seen.exit_code != 0 and not subject.probe.signature.patterns:
            text += "\nIf that is the bug, say so with --match and words from it."
        path = folder / f"{subject.name}.md"
        command = context.repeat_command(target)
        write_atomically(path, script_report(subject.probe, result.record, command))
        text += f"\nReport: {path}"
        fields |= {"report": str(path), "facts": seen.facts, "reused": result.reused}
    context.answer(options, text, fields)
    return _SCRIPT_EXIT_CODES[result.judgement.verdict]


def _run_lab(options: ProbeOptions, subject: Subject, lab: Lab, wanted: LabOptions) -> int:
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
    fields = _fields(options, subject, result, prober) | {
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


def _sentence(result: Result) -> str:
    place = f" on {setups.where(result.record)}" if result.record else ""
    reused = " (stored evidence; --fresh runs it again)" if result.reused else ""
    return f"{result.judgement.verdict}{place}{reused}: {result.judgement.reason}"


def _fields(
    options: ProbeOptions, subject: Subject, result: Result, prober: Prober | None
) -> dict[str, object]:
    setup = result.record.setup if result.record else None
    return {
        "verdict": result.judgement.verdict,
        "reason": result.judgement.reason,
        "torch": setup.stack.torch if setup else subject.probe.stack.title,
        "runner": prober.runner.name if prober else options.runner,
        "gpu": setup.gpu.mode if setup else options.gpu,
    }


def _progress_line(finding: Finding) -> str:
    outcome = "pointers only" if finding.precondition_only else finding.judgement.verdict
    detail = {
        "held": f"{outcome}, as predicted",
        "failed": f"PREDICTION FAILED: {'; '.join(finding.misses)}",
    }.get(finding.status, f"not run: {finding.judgement.reason}")
    return f"  {finding.experiment.id:<26} {detail}"


def _lab_summary(lab: Lab, result: Result, findings: list[Finding], report: Path) -> str:
    statuses = [finding.status for finding in findings]
    counts = [f"{statuses.count('held')} predictions held", f"{statuses.count('failed')} failed"]
    if not_run := statuses.count("not run") + statuses.count("skipped"):
        counts.append(f"{not_run} not run")
    cause = "confirmed" if cause_is_confirmed(findings) else "not confirmed by this run"
    return f"{lab.name}: {_sentence(result)}\nCause {cause}: {', '.join(counts)}.\nReport: {report}"
