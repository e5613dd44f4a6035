"""What a comparison looked for, when it found that nothing differs."""

from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.verdicts.blind_spots import hidden_by_the_mode
from torchrepro.verdicts.doubts import Doubt
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom


@dataclass(frozen=True)
class AnyDifference(Symptom):
    """It speaks only for the runs that were compared."""

    words: str  # what was compared
    includes_errors: bool
    name = "error"

    @property
    def is_specific(self) -> bool:
        return False

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        blind_spot = hidden_by_the_mode(record, Signature()) if self.includes_errors else None
        return Reading(False, self.words, blind_spot)
