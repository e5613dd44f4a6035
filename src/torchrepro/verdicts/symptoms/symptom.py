"""What every symptom does: say what one run shows of the bug. `judge` makes that a verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import Doubt
from torchrepro.verdicts.signatures import Place
from torchrepro.verdicts.symptoms import SymptomName
from torchrepro.verdicts.witness import Trail


@dataclass(frozen=True)
class Reading:
    shows: bool
    words: str
    blind_spot: Doubt | None = None  # why the run's GPU mode may have hidden something
    rests_on_silence: bool = False  # so it holds only if the bug's code ran
    may_rest_on_values: bool = False  # and so on the CPU's kernels, where those stood in
    is_a_crash: bool = False  # and so may be the hook's, where that was in place
    unconfirmed: Doubt | None = None  # why the bug's words may have appeared without the bug


def silence(words: str, blind_spot: Doubt | None = None) -> Reading:
    """The reading of a run that went well."""
    return Reading(False, words, blind_spot, rests_on_silence=True)


class Symptom(ABC):
    @property
    @abstractmethod
    def name(self) -> SymptomName:
        """As `--symptom` and the JSON give it."""

    @abstractmethod
    def in_clean_run(self, record: Record) -> Reading | Doubt:
        """For a run that went to its end and failed in nothing."""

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

    def trail_in(self, sighting: Record | None) -> Trail | None:
        """How a run that showed the bug came to it; with None, what the symptom itself knows."""
        witness = sighting.observation.witness if sighting else None
        return Trail(witness=witness) if witness else None

    def firmly(self) -> "Symptom":
        """Without the readings that are unconfirmed."""
        return self

    def is_gone_on_the_cpu(self, control: Record) -> bool:
        """For a clean run of the script with its tensors on the CPU."""
        reading = self.in_clean_run(control)
        return isinstance(reading, Reading) and not reading.shows

    def in_smaller_script(self, places: tuple[Place, ...]) -> "Symptom":
        """For a script with lines removed, in which the bug's statements now stand at `places`."""
        return self
