"""A stack as it is asked for."""

import datetime
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchrepro.stacks.allowance import DEFAULT_LIMIT
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.models import Model
from torchrepro.stacks.overlays import Overlay
from torchrepro.stacks.sources.host import HostSource
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.sources.index import IndexSource
from torchrepro.stacks.sources.protocol import Source
from torchrepro.stacks.sources.release import ReleaseSource
from torchrepro.stacks.sources.wheel import WheelSource


@dataclass(frozen=True)
class StackSpec:
    torch: Release | Path | ImageSource | IndexSource | None  # a Path is a wheel; None, the host's
    apex: str | None = None  # a packaged apex by name, or MATCHING_APEX
    extras: tuple[str, ...] = ()
    extras_until: datetime.date | None = None  # their period, where it is not torch's
    overlays: tuple[Overlay, ...] = ()
    python: str | None = None  # a series, where it is not the release's own
    models: tuple[Model, ...] = ()
    full: bool = False  # with all of NVIDIA's libraries, even where stubs would do
    # The extras that the user named, by name; None for all. The rest count against the limit.
    named: tuple[str, ...] | None = field(default=None, compare=False)
    guessed: tuple[str, ...] = field(default=(), compare=False)  # extras that it may do without
    max_download: int = field(default=DEFAULT_LIMIT, compare=False)

    @property
    def source(self) -> Source:
        if isinstance(self.torch, Release):
            return ReleaseSource(self.torch, self.python)
        if isinstance(self.torch, IndexSource):
            return replace(self.torch, python=self.python)
        if isinstance(self.torch, Path):
            return WheelSource(self.torch)
        return self.torch or HostSource()

    @property
    def image(self) -> str | None:
        return self.torch.reference if isinstance(self.torch, ImageSource) else None

    @property
    def is_host(self) -> bool:
        return self.torch is None

    @property
    def brings_its_packages(self) -> bool:
        return self.is_host or bool(self.image)

    @property
    def title(self) -> str:
        return self.source.title
