"""From what was asked for to the layers that make it up."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Final

from torchrepro.errors import UnavailableError
from torchrepro.files import digest
from torchrepro.stacks import catalogue
from torchrepro.stacks.allowance import DEFAULT_LIMIT, Allowance, Download
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import choose_wheels, least_download, requirement_name
from torchrepro.stacks.lean.needs import is_left_out, packages_need_full
from torchrepro.stacks.locks import Apex, Wheel
from torchrepro.stacks.models import Model, model_layer
from torchrepro.stacks.network import index_url
from torchrepro.stacks.overlays import Overlay
from torchrepro.stacks.sources.host import HostSource
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.sources.index import IndexSource
from torchrepro.stacks.sources.protocol import Source, Stack
from torchrepro.stacks.sources.release import ReleaseSource
from torchrepro.stacks.sources.wheel import WheelSource
from torchrepro.stacks.store import Layer, Store
from torchrepro.stacks.uv import UNPACK_RATIO
from torchrepro.stacks.wheels import SITE_PACKAGES, apex_layer, wheels_layer

HOST: Final = "host"
MATCHING_APEX = "matching"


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
    def title(self) -> str:
        return self.source.title


@dataclass(frozen=True)
class InstalledStack:
    python_prefix: Path | None  # None for the host stack
    executable: Path
    sites: tuple[Path, ...]
    models: tuple[Path, ...] = ()


def named_stack(name: str) -> StackSpec:
    if name == HOST:
        return StackSpec(None)
    return _with_apex(catalogue.named_release(name))


def stack_by_name(name: str) -> StackSpec:
    """A named stack, or any release with its apex."""
    is_release = name not in catalogue.NAMED_STACKS and any(map(str.isdigit, name))
    return _with_apex(catalogue.find_release(name)) if is_release else named_stack(name)


def _with_apex(release: Release) -> StackSpec:
    return StackSpec(release, MATCHING_APEX if catalogue.apex_for(release.version) else None)


def resolve(spec: StackSpec, store: Store, *, offline: bool = False) -> Stack:
    """Needs the network only for extras and wheels that this store has not seen before."""
    stack = spec.source.stack(store, offline=offline)
    stack = replace(stack, overlays=spec.overlays, max_download=spec.max_download)
    if spec.apex and not (spec.apex == MATCHING_APEX and stack.has_apex):
        apex = _choose_apex(spec.apex, stack.info.torch)
        info = stack.info.model_copy(update={"apex": apex.name})
        stack = replace(stack, info=info, sites=(apex_layer(apex), *stack.sites))
    bare, stack = stack, _with_extras(stack, spec, store, offline)
    if (
        spec.models
        and stack.info.extras
        and stack.lacks_safetensors
        and not stack.has_old_transformers
    ):
        stack = _with_extras(
            bare, replace(spec, extras=(*spec.extras, "safetensors")), store, offline
        )
    stack = _with_models(stack, spec, store, offline)
    info, sites = stack.info, list(stack.sites)
    lean = None if spec.full or any(map(is_left_out, spec.extras)) else stack.lean_site
    if lean and len(stack.sites) > len(bare.sites):
        allow = partial(_allow_downloads, stack, store)
        lean = None if packages_need_full(sites[0], store, allow, offline=offline) else lean
    if lean:
        sites[-1], info = lean, info.model_copy(update={"lean": True})
    names = [layer.name for layer in (*sites, *(layer for layer, _ in stack.models))]
    lock = digest(info.lock, names, [overlay.digest for overlay in spec.overlays])
    titles = tuple(overlay.title for overlay in spec.overlays)
    info = info.model_copy(update={"lock": lock, "overlays": titles})
    return replace(stack, info=info, sites=tuple(sites))


def _with_extras(stack: Stack, spec: StackSpec, store: Store, offline: bool) -> Stack:
    series = ".".join(stack.info.python.split(".")[:2])
    present = {pin.partition("==")[0] for pin in stack.pins}

    named = [e for e in spec.extras if spec.named is None or requirement_name(e) in spec.named]

    def refuse_what_cannot_fit() -> None:
        """uv reads a whole wheel to resolve it, where an index serves no metadata or ranges."""
        inferred = [each for each in spec.extras if each not in named and each not in present]
        least = [Download(e, e, least_download(e, index_url())) for e in inferred]
        Allowance().grant(least, (), spec.max_download)

    def wheels_for(requirements: Sequence[str]) -> list[Wheel]:
        if {*requirements} <= present:  # a bare name that the stack has needs no look at the index
            return []
        until, torch = (
            spec.extras_until or stack.period_end,
            None if stack.is_on_pypi else stack.info.torch,
        )
        return choose_wheels(
            store,
            requirements,
            series,
            until,
            stack.pins,
            offline=offline,
            index=stack.index,
            beside=torch,
            before_resolving=refuse_what_cannot_fit,
        )

    if {*spec.extras} <= present:
        return stack
    wheels = wheels_for(spec.extras)
    layer = wheels_layer(store, ", ".join(spec.extras), series, wheels, index=stack.index)
    unasked: list[Download] = []
    if len(named) < len(spec.extras) and not store.has(layer):
        asked_for = {wheel.name for wheel in wheels_for(named)}
        unasked = [
            Download(wheel.sha256, wheel.pin, wheel.size // UNPACK_RATIO or None)
            for wheel in wheels
            if wheel.name not in asked_for
        ]
    info = stack.info.model_copy(update={"extras": tuple(wheel.pin for wheel in wheels)})
    return replace(stack, info=info, sites=(layer, *stack.sites), unasked=tuple(unasked))


def _with_models(stack: Stack, spec: StackSpec, store: Store, offline: bool) -> Stack:
    can_read = bool(spec.models) and not (stack.has_old_transformers or stack.lacks_safetensors)
    models = [model_layer(m, store, has_safetensors=can_read, offline=offline) for m in spec.models]
    unasked = (
        Download(part, layer.title, size)
        for model, (layer, _) in zip(spec.models, models, strict=True)
        for part, size in layer.parts.items()
        if not model.asked_for
    )
    return replace(stack, models=tuple(models), unasked=(*stack.unasked, *unasked))


def _allow_downloads(stack: Stack, store: Store) -> None:
    if stack.unasked:
        store.allowance.grant(stack.unasked, store.stored_parts(), stack.max_download)


@contextmanager
def installed(
    stack: Stack, store: Store, on_tick: Callable[[], None] = lambda: None
) -> Iterator[InstalledStack]:
    """The stack's folders, safe from eviction until the block ends."""
    _allow_downloads(stack, store)
    with ExitStack() as held:
        for layer in stack.layers:  # so that installing one never evicts another
            held.enter_context(store.hold(layer.name))
        # Ahead of Python, which a release's layer fetches while it waits for torch.
        sites = [held.enter_context(store.use(layer, on_tick)) for layer in stack.sites]
        if isinstance(stack.python, Layer):
            prefix = held.enter_context(store.use(stack.python, on_tick))
            executable = prefix / "bin" / "python"
        else:
            prefix, executable = None, Path(stack.python)
        models = [held.enter_context(store.use(layer, on_tick)) for layer, _ in stack.models]
        yield InstalledStack(
            prefix, executable, tuple(site / SITE_PACKAGES for site in sites), tuple(models)
        )


def _choose_apex(name: str, torch: str) -> Apex:
    apex = catalogue.apex_for(torch) if name == MATCHING_APEX else catalogue.find_apex(name)
    if apex is None:
        raise UnavailableError(
            f"No apex of the time of torch {torch} can be had. Use 1.0 or later."
        )
    return apex
