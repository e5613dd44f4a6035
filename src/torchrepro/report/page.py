"""The skeleton of every page about a user's script: the answer, the run, and how to repeat it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Record
from torchrepro.evidence.redaction import scrubbed
from torchrepro.probing.request import Request
from torchrepro.report import setups, symptom_report
from torchrepro.report.markdown import fitted
from torchrepro.reproducers.reproducer import Reproducer

_MOST_HELPERS = 4
_LARGEST_HELPER = 10_000  # characters
_OUTPUT_LINES = 40


@dataclass(frozen=True)
class CommandLine:
    """As another person would type it."""

    words: tuple[str, ...]
    script_args: tuple[str, ...] = ()

    def __str__(self) -> str:
        return shlex.join([*self.words, *(["--", *self.script_args] if self.script_args else [])])

    def with_models(self, models: Sequence[str]) -> "CommandLine":
        """Elsewhere, or later, a model's name may lead to another commit."""
        pins = [f"--model={model}" for model in models if model not in self.words]
        return replace(self, words=(*self.words, *pins))


@dataclass(frozen=True)
class Shown:
    """The bug, as a page shows it."""

    request: Request
    record: Record | None  # the run whose traceback and output are quoted
    runs: symptom_report.Runs = field(default_factory=dict)  # for a table of costs
    plot: str | None = None  # the file that plots those


def page(
    template: str,
    shown: Shown,
    command: CommandLine,
    records: Sequence[Record] = (),
    **answer: object,
) -> str:
    """The `template` extends page.md.j2. `records` are all runs that the answer rests on."""
    request, record = shown.request, shown.record
    records = records or [*filter(None, [record])]
    raised = record and failures.failure(record.observation)
    output = record.observation.output.strip().split("\n")[-_OUTPUT_LINES:] if record else []
    sources = _sources_that_ran(request.script, records)
    return fitted(
        template,
        name=request.script.name,
        symptom=symptom_report.section(request, record, shown.runs, shown.plot),
        traceback=raised and tracebacks.trimmed(raised.traceback),
        output="\n".join(line[:500] for line in output),
        stack=record and setups.stack_table(record),
        patterns=[scrubbed(pattern) for pattern in request.signature.patterns],
        places=request.signature.places,
        ignore_values=request.ignore_values,
        limits=setups.limits(records),
        sources=sources,
        other_files=[file for file in request.script.files if file not in sources],
        command=str(command.with_models(record.setup.models if record else ())),
        **answer,
    )


def _sources_that_ran(script: Reproducer, records: Sequence[Record]) -> dict[str, str]:
    """A file that was only copied along may be private."""
    ran = set()
    for seen in (record.observation for record in records):
        texts = [seen.output, seen.exception.traceback if seen.exception else ""]
        ran |= {*seen.ran, *(frame.file for text in texts for frame in tracebacks.frames(text))}
    main, *helpers = script.sources.items()
    small = [each for each in helpers if each[0] in ran and len(each[1]) < _LARGEST_HELPER]
    return dict([main, *small[:_MOST_HELPERS]])
