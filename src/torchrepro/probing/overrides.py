"""What the user asked for on top of a lab's or a script's own settings."""

from dataclasses import dataclass

from torchrepro.evidence.records import AddressOrder, GpuMode
from torchrepro.evidence.signatures import Signature
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.prober import Probe
from torchrepro.stacks.stack import Overlay, StackSpec


@dataclass(frozen=True)
class Overrides:
    stack: StackSpec | None = None
    apex: str | None = None
    extras: tuple[str, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    count: int | None = None
    mode: GpuMode | None = None
    order: AddressOrder | None = None
    memory: int | None = None
    cards: str | None = None
    match: tuple[str, ...] = ()
    ignore_values: bool = False

    def applied_to(self, probe: Probe) -> Probe:
        signature = Signature(
            self.match or probe.signature.patterns,
            self.ignore_values or probe.signature.ignore_values,
        )
        return Probe(
            probe.script, self.stack_for(probe.stack), self.gpus_for(probe.gpus), signature
        )

    def stack_for(self, own: StackSpec) -> StackSpec:
        chosen = self.stack or own
        # The host's packages are the caller's business, and it may have no network.
        own_extras = own.extras if chosen.torch else ()
        apex = self.apex or own.apex or chosen.apex
        return StackSpec(chosen.torch, apex, (*own_extras, *self.extras), overlays=self.overlays)

    def gpus_for(self, own: GpuRequest) -> GpuRequest:
        return GpuRequest(
            count=own.count if self.count is None else self.count,
            mode=self.mode or own.mode,
            order=self.order or own.order,
            memory=self.memory or own.memory,
            cards=self.cards,
        )
