"""What every source of torch gives: a stack with nothing added yet."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from packaging.version import Version

from torchrepro.evidence.records import StackInfo
from torchrepro.stacks.models import Snapshot
from torchrepro.stacks.overlays import Overlay
from torchrepro.stacks.store import Layer, Store


@dataclass(frozen=True)
class Stack:
    info: StackInfo
    python: Layer | str  # a layer, or the executable of the host or of the image
    sites: tuple[Layer, ...]  # in import order
    architectures: tuple[str, ...] = ()  # empty when not known
    overlays: tuple[Overlay, ...] = ()
    cuda: str = ""  # empty when not known
    pins: tuple[str, ...] = ()  # of Python and torch's own packages, which extras must respect
    period_end: datetime.date | None = None  # extras are those published by this day
    image: str | None = None  # the one that it lives in
    environment: Mapping[str, str] = field(default_factory=dict)  # that image's search paths
    has_apex: bool = False  # of its own, and perhaps compiled
    models: tuple[tuple[Layer, Snapshot], ...] = ()
    compiler: str = ""  # an image's own, as it names itself
    lean_site: Layer | None = None  # can take the place of the last site, which is torch's

    @property
    def layers(self) -> list[Layer]:
        python = [self.python] if isinstance(self.python, Layer) else []
        return [*python, *self.sites, *(layer for layer, _ in self.models)]

    @property
    def has_old_transformers(self) -> bool:
        """Before 4.23 it read neither the hub client's cache nor safetensors."""
        pins = (pin.partition("==") for pin in (*self.info.extras, *self.pins))
        found = next((version for name, _, version in pins if name == "transformers"), None)
        return found is not None and Version(found) < Version("4.23")


class Source(Protocol):
    @property
    def title(self) -> str:
        """What to call it before it has been looked at."""

    def stack(self, store: Store, *, offline: bool) -> Stack:
        """Installs nothing. Raises UnavailableError when it cannot be had."""
