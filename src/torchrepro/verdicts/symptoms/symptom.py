"""What every symptom does: say what one run shows of the bug. `judge` makes that a verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import Doubt
from torchrepro.verdicts.signatures import Place
from torchrepro.verdicts.symptoms import SymptomName


@dataclass(frozen=True)
class Reading:
    shows: bool
    words: str
    blind_spot: Doubt | None = None  # why the run's GPU mode may have hidden something


class Symptom(ABC):
    @property
    @abstractmethod
    def name(self) -> SymptomName:
        """As `--symptom` and the JSON give it."""

    @abstractmethod
    def in_clean_run(self, record: Record) -> Reading | Doubt:
        """For a run that went to its end as its author meant."""

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        """For any other run. Override it where failing or being ended can be the bug."""
        return doubt

    @property
    def is_specific(self) -> bool:
        """Whether it says what the bug is, so that other releases can be judged by it."""
        return True

    @property
    def core(self) -> "Symptom":
        """Itself, or the symptom that it wraps."""
        return self

    def in_smaller_script(self, places: tuple[Place, ...]) -> "Symptom":
        """For a script with lines removed, in which the bug's statements now stand at `places`."""
        return self
