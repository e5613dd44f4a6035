"""What a comparison looked for, when it found that nothing differs."""

from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.verdicts.blind_spots import hidden_by_the_mode, hidden_hang, hidden_slowdown
from torchrepro.verdicts.doubts import Doubt
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence


@dataclass(frozen=True)
class AnyDifference(Symptom):
    """It speaks only for the runs that were compared."""

    words: str  # what was compared
    wanted: SymptomName | None  # None when every symptom was looked for
    name = "error"

    @property
    def is_specific(self) -> bool:
        return False

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        spots = []
        if self.wanted in (None, "error"):
            spots.append(hidden_by_the_mode(record, Signature()))
        if self.wanted is None and (slow := hidden_slowdown(record.observation)):
            spots.append(slow.after(f"{self.words},"))
        if self.wanted == "hang":
            spots.append(hidden_hang(record))
        return silence(self.words, next(filter(None, spots), None))
