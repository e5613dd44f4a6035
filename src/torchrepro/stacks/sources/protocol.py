"""What every source of torch gives: a stack with nothing added yet."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from packaging.version import Version

from torchrepro.evidence.records import StackInfo
from torchrepro.stacks.allowance import DEFAULT_LIMIT, Download
from torchrepro.stacks.models import Snapshot
from torchrepro.stacks.overlays import Overlay
from torchrepro.stacks.parts import NO_PARTS, Parts, Variants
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
    variants: Variants | None = None  # can take the place of the last site, which is torch's
    can_be_lean: bool = False
    lacks: Parts = NO_PARTS
    is_on_pypi: bool = False  # so a resolver finds this very torch by its version
    index: str = ""  # that its torch came from, where that is not the user's own
    unasked: tuple[Download, ...] = ()  # what it holds only because that was inferred
    max_download: int = DEFAULT_LIMIT

    @property
    def layers(self) -> list[Layer]:
        python = [self.python] if isinstance(self.python, Layer) else []
        return [*python, *self.sites, *(layer for layer, _ in self.models)]

    def version_of(self, package: str) -> Version | None:
        pins = (pin.partition("==") for pin in (*self.info.extras, *self.pins))
        return next((Version(version) for name, _, version in pins if name == package), None)

    @property
    def has_old_transformers(self) -> bool:
        """Before 4.23 it read neither the hub client's cache nor safetensors."""
        found = self.version_of("transformers")
        return found is not None and found < Version("4.23")

    @property
    def lacks_safetensors(self) -> bool:
        """From 4.23 transformers can use that package, and only from 4.30 does it bring it."""
        return bool(self.version_of("transformers")) and not self.version_of("safetensors")


class Source(Protocol):
    @property
    def title(self) -> str:
        """What to call it before it has been looked at."""

    def stack(self, store: Store, *, offline: bool) -> Stack:
        """Installs nothing. Raises UnavailableError when it cannot be had."""
