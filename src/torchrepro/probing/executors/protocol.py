"""What a place that runs probes does: turn one probe into its record."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from torchrepro.evidence.records import Record
from torchrepro.gpus.cards import Card
from torchrepro.probing.probe import Probe

Hook = Callable[[], None]
# Runs one probe. It calls the first hook as the script starts, and the second now and then; that
# one raises when the probe is no longer wanted.
Perform = Callable[[Probe, Hook, Hook], Record]


@runtime_checkable
class Remote(Protocol):
    """A runner whose probes run on other machines."""

    def cards(self) -> list[Card]: ...

    def as_run(self, probe: Probe) -> list[Probe]:
        """The probe as each of those machines would complete it."""
