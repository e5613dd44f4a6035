"""The skeleton of every page about a user's script: the answer, the run, and how to repeat it."""

from collections.abc import Sequence

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Record
from torchrepro.evidence.redaction import scrubbed
from torchrepro.probing.request import Request
from torchrepro.report import crashes, setups, symptom_report, understood
from torchrepro.report.command_line import CommandLine
from torchrepro.report.markdown import fitted
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.tests import is_run_by_pytest

_MOST_HELPERS = 4
_LARGEST_HELPER = 10_000  # characters
_OUTPUT_LINES = 40


def page(
    template: str,
    command: CommandLine,
    request: Request,
    record: Record | None,
    runs: symptom_report.Runs,
    plot: str | None = None,
    **answer: object,
) -> str:
    """The `template` extends page.md.j2, which quotes the `record`. `plot` shows the `runs`."""
    records = [*filter(None, [record]), *(each for side in runs.values() for each in side)]
    raised = record and failures.failure(record.observation)
    output = record.observation.output.strip().split("\n")[-_OUTPUT_LINES:] if record else []
    sources = _sources_that_ran(request.script, records)
    script, command = request.script, command.without_its_report(request)
    files = {command.place_of(name, script.name): text for name, text in sources.items()}
    masked = {name: script.without_secrets(text) for name, text in files.items()}
    others = [command.place_of(name, script.name) for name in script.files if name not in sources]
    return fitted(
        template,
        name=request.script.title,
        symptom=symptom_report.section(request, record, runs, plot),
        traceback=raised and tracebacks.trimmed(raised.traceback),
        crash=crashes.as_a_block(record),
        output="\n".join(line[:500] for line in output),
        stack=record and setups.stack_table(record),
        patterns=[scrubbed(pattern) for pattern in request.signature.patterns],
        places=request.signature.places,
        ignore_values=request.ignore_values,
        limits=setups.limits(records),
        sources=masked,
        has_secrets=masked != files,
        lists=command.files,
        other_files=others,
        report_file=command.target if command.needs_a_report else None,
        command=str(command.with_models(record.setup.models if record else ())),
        **answer,
    )


def page_of_a_run(found: Diagnosis, command: CommandLine, plot: str | None = None) -> str:
    assert found.record
    shown, where = (found.request, found.record, found.samples), setups.where(found.record)
    return page(
        "script.md.j2",
        command,
        *shown,
        plot,
        found=found,
        where=where,
        ran=understood.what_was_run(found),
    )


def _sources_that_ran(script: Reproducer, records: Sequence[Record]) -> dict[str, str]:
    """A file that was only copied along may be private."""
    ran = set()
    for seen in (record.observation for record in records):
        texts = [seen.output, seen.exception.traceback if seen.exception else ""]
        ran |= {*seen.ran, *(frame.file for text in texts for frame in tracebacks.frames(text))}
    main, *helpers = script.sources.items()
    if script.targets and is_run_by_pytest(script):  # a suite loads far more than a page can show
        errors = (error for record in records for error in failures.errors_in(record.observation))
        ran = {frame.file for error in errors for frame in tracebacks.frames(error.traceback)}
        failed = [e for e in (main, *helpers) if e[0] in ran and len(e[1]) < _LARGEST_HELPER]
        return dict(failed[:_MOST_HELPERS])
    small = [each for each in helpers if each[0] in ran and len(each[1]) < _LARGEST_HELPER]
    return dict([main, *small[:_MOST_HELPERS]])
