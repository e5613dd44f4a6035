"""The two sides of a comparison, and their runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from torchrepro.evidence.records import Record
from torchrepro.probing.prober import Result
from torchrepro.probing.request import Request
from torchrepro.verdicts.doubts import Doubt, DoubtKind, NoVerdictError
from torchrepro.verdicts.judge import Judgement
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.symptom import Symptom
from torchrepro.verdicts.symptoms.watch import Watch


class RunSource(Protocol):
    """A prober, or stored evidence that answers in its place."""

    def run(self, request: Request, attempt: int = 0) -> Result: ...

    def judge(self, request: Request, *runs: Record) -> Judgement: ...

    def say_once(self, message: str) -> None: ...


@dataclass
class Side:
    name: str
    request: Request
    source: RunSource
    watch: Watch | None = field(default_factory=Watch)  # of its usual runs
    results: dict[tuple[Watch | None, int], Result] = field(default_factory=dict)

    @property
    def watched(self) -> Request:
        return self.request.watched(self.watch)

    @property
    def records(self) -> list[Record]:
        """Of its usual runs."""
        usual = (each for (watch, _), each in self.results.items() if watch == self.watch)
        return [each.record for each in usual if each.record]

    @property
    def every_record(self) -> list[Record]:
        return [each.record for each in self.results.values() if each.record]

    def record(self, attempt: int, watch: Watch | None = None) -> Record:
        """Runs it if need be. Raises NoVerdictError when it cannot be run."""
        key = (watch or self.watch, attempt)
        if key not in self.results:
            self.source.say_once(
                f"Running {self.request.script.name} on {self.request.stack.title}."
            )
            self.results[key] = self.source.run(self.request.watched(key[0]), attempt)
        if (record := self.results[key].record) is None:
            raise NoVerdictError(Doubt(DoubtKind.NOT_RUN, self.results[key].judgement.reason))
        return record

    def finished(self, attempt: int, watch: Watch | None = None) -> Record:
        """As `record`, but the run must also have gone to its end."""
        record = self.record(attempt, watch)
        if doubt := self.doubt_about(record):
            raise NoVerdictError(doubt.after(f"run {attempt + 1} on {self.name} tells nothing:"))
        return record

    def doubt_about(self, record: Record) -> Doubt | None:
        return doubt_about(record, self.request.ignore_values)

    def judge(self, symptom: Symptom, *runs: Record) -> Judgement:
        """Judges runs of either side as runs of this side's request."""
        return self.source.judge(self.watched.looking_for(symptom), *runs)


@dataclass(frozen=True)
class Contrast:
    """What a comparison found to tell its sides apart."""

    symptom: Symptom
    remarks: tuple[str, ...] = ()  # other differences, and what to know
    # Only for a cost, which has runs of its own.
    samples: tuple[Sequence[Record], Sequence[Record]] = ((), ())  # the good and the bad side's
    typical: Record | None = None  # of the bad side's
    method: str = ""  # for the end of the reason
