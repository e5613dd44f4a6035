"""Bugs whose good side raises a clean error, such as a check of its input."""

from dataclasses import dataclass, replace

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import Doubt
from torchrepro.verdicts.signatures import Place, Signature
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.error import ErrorSymptom
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom
from torchrepro.verdicts.witness import Trail


@dataclass(frozen=True)
class OrCleanError(Symptom):
    """A bug that was fixed by raising an error. A run that raises it is free of the bug."""

    symptom: Symptom
    clean_error: Signature

    @property
    def name(self) -> SymptomName:
        return self.symptom.name

    @property
    def core(self) -> Symptom:
        return self.symptom

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        return self.symptom.in_clean_run(record)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        reading = self.symptom.in_doubtful_run(record, doubt)
        if isinstance(reading, Reading):
            return reading
        as_good = _as_good(ErrorSymptom(self.clean_error).in_doubtful_run(record, doubt))
        return as_good if isinstance(as_good, Reading) else reading

    def trail_in(self, sighting: Record | None) -> Trail | None:
        return self.symptom.trail_in(sighting)

    def firmly(self) -> Symptom:
        return replace(self, symptom=self.symptom.firmly())

    def in_smaller_script(self, places: tuple[Place, ...]) -> Symptom:
        anywhere = replace(self.clean_error, places=())
        return OrCleanError(self.symptom.in_smaller_script(places), anywhere)


@dataclass(frozen=True)
class MissingError(Symptom):
    """The bug is that the script runs on, where the good release raises an error."""

    clean_error: Signature
    good: str  # what the good release does, in words
    name = "output"

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        raised = ErrorSymptom(self.clean_error).in_clean_run(record)
        if isinstance(raised, Reading) and not raised.shows:
            return replace(raised, shows=True, words=f"it runs to its end, where {self.good}")
        return _as_good(raised)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        return _as_good(ErrorSymptom(self.clean_error).in_doubtful_run(record, doubt))

    def trail_in(self, sighting: Record | None) -> Trail | None:
        """The statement that should have raised must have run."""
        lines = tuple((each.file, each.first) for each in self.clean_error.places)
        return Trail(lines) if lines else None

    def in_smaller_script(self, places: tuple[Place, ...]) -> Symptom:
        return replace(self, clean_error=replace(self.clean_error, places=()))


def _as_good(raised: Reading | Doubt) -> Reading | Doubt:
    if isinstance(raised, Doubt):
        return raised
    return Reading(False, f"it raises what the good side does: {raised.words}")
