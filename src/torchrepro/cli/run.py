"""`torchrepro run`."""

from collections.abc import Sequence
from threading import Thread

from torchrepro.cli import context
from torchrepro.cli.context import Subject
from torchrepro.cli.options import LabOptions, ProbeOptions
from torchrepro.cli.results import result_fields, result_sentence
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.setup_failures import setup_advice
from torchrepro.evidence.verdicts import Judgement
from torchrepro.files import write_atomically
from torchrepro.probing.prober import Result
from torchrepro.report.markdown import load_template
from torchrepro.report.script_report import TEMPLATE, script_report

_SCRIPT_EXIT_CODES = {"absent": 0, "reproduced": 1, "inconclusive": 125}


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
            from torchrepro.cli.run_lab import run_lab

            return run_lab(options, subject, subject.lab, lab_options)
        return _run_script(options, subject, target)
    except UnavailableError as error:
        result = Result(Judgement("inconclusive", str(error)))
        context.answer(
            options, result_sentence(result), result_fields(options, subject, result, None)
        )
        return error.exit_code


def _run_script(options: ProbeOptions, subject: Subject, target: str) -> int:
    folder = options.out or context.OTHER_REPORTS
    evidence = context.evidence_path(folder, subject.name)
    prober = context.open_prober(options, subject, evidence, fresh=options.fresh)
    loading = Thread(target=load_template, args=[TEMPLATE])  # while the script runs
    result = prober.run(subject.probe, on_start=loading.start)
    text, fields = result_sentence(result), result_fields(options, subject, result, prober)
    if result.record:
        seen = result.record.observation
        if result.judgement.verdict == "inconclusive" and (advice := setup_advice(result.record)):
            text += f"\n{advice}"
        elif seen.exit_code != 0 and not subject.probe.signature.patterns:
            text += "\nIf that is the bug, say so with --match and words from it."
        path = folder / f"{subject.name}.md"
        command = context.repeat_command(target)
        write_atomically(path, script_report(subject.probe, result.record, command))
        text += f"\nReport: {path}"
        fields |= {"report": str(path), "facts": seen.facts, "reused": result.reused}
    context.answer(options, text, fields)
    return _SCRIPT_EXIT_CODES[result.judgement.verdict]
