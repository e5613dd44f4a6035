"""A reason to give no verdict. Code reads its kind, and people read its sentence."""

from dataclasses import dataclass
from enum import StrEnum, auto

from torchrepro.errors import UnavailableError


class DoubtKind(StrEnum):
    """docs/verdicts.md says what each means."""

    NOT_RUN = auto()
    # The run was cut short or disturbed.
    OTHER_TORCH = auto()
    GPU_LAYER = auto()
    UNKNOWN_VALUE = auto()
    MEMORY_LIMIT = auto()
    TIME_LIMIT = auto()
    # It did not go as its author meant.
    SETUP = auto()
    OTHER_ERROR = auto()
    CPU_KERNEL_REFUSED = auto()
    WITHHELD = auto()
    SKIPPED_WORK = auto()
    SWALLOWED_ERROR = auto()
    # It went well, and yet the bug may have been missed.
    OUTPUT_CUT = auto()
    BLIND_SPOT = auto()
    CPU_VALUES = auto()
    # The runs together, or the bug report, do not settle it.
    UNCONFIRMED = auto()
    OTHER_SYMPTOM = auto()
    CHANCE = auto()
    NOT_COMPARABLE = auto()
    ISSUE_INCOMPLETE = auto()


# Our own doing may have changed what the script did, so nothing that it showed counts.
DISTURBED = frozenset({DoubtKind.OTHER_TORCH, DoubtKind.GPU_LAYER, DoubtKind.UNKNOWN_VALUE})
CUT_SHORT = DISTURBED | {DoubtKind.MEMORY_LIMIT, DoubtKind.TIME_LIMIT}
# These end once the GPU mode has shown the bug.
UNPROVEN_MODE = frozenset({DoubtKind.BLIND_SPOT, DoubtKind.CPU_VALUES})
# Another run of the script may end these, by showing where the bug is or what its words mean.
SETTLED_BY_OTHER_RUNS = UNPROVEN_MODE | {
    DoubtKind.SKIPPED_WORK,
    DoubtKind.SWALLOWED_ERROR,
    DoubtKind.WITHHELD,
    DoubtKind.UNCONFIRMED,
}
DUE_TO_THE_GPU_MODE = UNPROVEN_MODE | {
    DoubtKind.GPU_LAYER,
    DoubtKind.UNKNOWN_VALUE,
    DoubtKind.CPU_KERNEL_REFUSED,
}


@dataclass(frozen=True)
class Doubt:
    kind: DoubtKind
    sentence: str

    def __str__(self) -> str:
        return self.sentence

    def after(self, words: str) -> "Doubt":
        """The same doubt, with its sentence introduced by some words."""
        return Doubt(self.kind, f"{words} {self.sentence}")


class NoVerdictError(UnavailableError):
    """A run that the work depends on tells nothing."""

    def __init__(self, doubt: Doubt) -> None:
        super().__init__(doubt)
        self.doubt = doubt


def doubt_from(error: UnavailableError) -> Doubt:
    if isinstance(error, NoVerdictError):
        return error.doubt
    return Doubt(DoubtKind.NOT_RUN, str(error))
