"""From what was asked for to the layers that make it up."""

import datetime
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import StackInfo
from torchrepro.files import digest
from torchrepro.processes import run_helper
from torchrepro.stacks import catalogue, conda, foreign
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import choose_wheels
from torchrepro.stacks.host import find_host_python
from torchrepro.stacks.locks import Apex, Wheel, torch_lock
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.stacks.wheels import SITE_PACKAGES, apex_layer, wheels_layer

HOST: Final = "host"
MATCHING_APEX = "matching"


@dataclass(frozen=True)
class Overlay:
    """Files that stand in front of the stack's own, laid out afresh for each probe."""

    title: str
    digest: str
    # Called with an empty folder and the stack's site folders as (host, in-probe) paths.
    lay_out: Callable[[Path, list[tuple[Path, Path]]], None]


@dataclass(frozen=True)
class StackSpec:
    torch: Release | Path | None  # a catalogue release, a wheel file, or None for the host's
    apex: str | None = None  # a packaged apex by name, or MATCHING_APEX
    extras: tuple[str, ...] = ()
    extras_until: datetime.date | None = None  # their period, where it is not torch's
    overlays: tuple[Overlay, ...] = ()

    @property
    def title(self) -> str:
        if isinstance(self.torch, Path):
            return self.torch.name
        return self.torch.version if self.torch else HOST


@dataclass(frozen=True)
class Stack:
    info: StackInfo
    python: Layer | str  # a layer, or the host's executable
    sites: tuple[Layer, ...]  # in import order
    architectures: tuple[str, ...] = ()  # empty when not known
    overlays: tuple[Overlay, ...] = ()

    @property
    def layers(self) -> list[Layer]:
        return [self.python, *self.sites] if isinstance(self.python, Layer) else list(self.sites)


@dataclass(frozen=True)
class InstalledStack:
    python_prefix: Path | None  # None for the host stack
    executable: Path
    sites: tuple[Path, ...]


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


def runs_natively() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def resolve(spec: StackSpec, store: Store, *, offline: bool = False) -> Stack:
    """Needs the network only for extras and wheels that this store has not seen before."""
    stack, pins = _base(spec, store, offline)
    info, sites = stack.info, list(stack.sites)
    if spec.apex:
        apex = _choose_apex(spec.apex, info.torch)
        sites.insert(0, apex_layer(apex))
        info = info.model_copy(update={"apex": apex.name})
    if spec.extras:
        series = ".".join(info.python.split(".")[:2])
        period_end = spec.torch.period_end if isinstance(spec.torch, Release) else None
        until = spec.extras_until or period_end
        wheels = choose_wheels(store, spec.extras, series, until, pins, offline=offline)
        sites.insert(0, wheels_layer(store, ", ".join(spec.extras), series, wheels))
        info = info.model_copy(update={"extras": tuple(wheel.pin for wheel in wheels)})
    overlays = [overlay.digest for overlay in spec.overlays]
    lock = digest(info.lock, [layer.name for layer in sites], overlays)
    titles = tuple(overlay.title for overlay in spec.overlays)
    info = info.model_copy(update={"lock": lock, "overlays": titles})
    return replace(stack, info=info, sites=tuple(sites), overlays=spec.overlays)


@contextmanager
def installed(
    stack: Stack, store: Store, on_tick: Callable[[], None] = lambda: None
) -> Iterator[InstalledStack]:
    """The stack's folders, safe from eviction until the block ends."""
    with ExitStack() as held:
        for layer in stack.layers:  # so that installing one never evicts another
            held.enter_context(store.hold(layer.name))
        if isinstance(stack.python, Layer):
            prefix = held.enter_context(store.use(stack.python, on_tick))
            executable = prefix / "bin" / "python"
        else:
            prefix, executable = None, Path(stack.python)
        sites = [held.enter_context(store.use(layer, on_tick)) for layer in stack.sites]
        yield InstalledStack(prefix, executable, tuple(site / SITE_PACKAGES for site in sites))


def _base(spec: StackSpec, store: Store, offline: bool) -> tuple[Stack, list[str]]:
    """Python and torch alone, and the pins that extras must respect."""
    source = spec.torch
    if source is None:
        host = find_host_python()
        info = StackInfo(origin=HOST, torch=host.torch, python=host.version, lock=digest(host.pins))
        return Stack(info, host.executable, ()), host.pins
    if isinstance(source, Path):
        torch, series = foreign.describe_wheel(source)
        wheels = [torch, *_dependencies_of(source, torch, series, store)]
        layer = wheels_layer(store, source.name, series, wheels, source)
    elif source.url:
        series = source.python
        layer, torch = foreign.url_layer(store, source, offline=offline)
        wheels = torch_lock(source.version)
    else:
        series, wheels = source.python, torch_lock(source.version)
        torch = next(wheel for wheel in wheels if wheel.name == "torch")
        layer = wheels_layer(store, f"torch {source.version}", series, wheels)
        layer = _with_bytecode(layer, conda.python_layer(series), store)
    python = conda.python_layer(series)
    info = StackInfo(
        origin="wheel" if isinstance(source, Path) else "catalogue",
        torch=torch.version,
        python=conda.python_version(series),
        torch_sha256=torch.sha256,
        lock=python.name,
    )
    architectures = source.architectures if isinstance(source, Release) else ()
    return Stack(info, python, (layer,), architectures), [wheel.pin for wheel in wheels]


def _dependencies_of(file: Path, torch: Wheel, series: str, store: Store) -> list[Wheel]:
    period_end = None
    with suppress(UsageError):
        period_end = catalogue.find_release(torch.version).period_end
    wanted = [f"torch @ {file.as_uri()}", "numpy", "setuptools"]
    return choose_wheels(store, wanted, series, period_end, [])


def _choose_apex(name: str, torch: str) -> Apex:
    apex = catalogue.apex_for(torch) if name == MATCHING_APEX else catalogue.find_apex(name)
    if apex is None:
        raise UnavailableError(
            f"No apex of the time of torch {torch} can be had. Use 1.0 or later."
        )
    return apex


def _with_bytecode(layer: Layer, python: Layer, store: Store) -> Layer:
    """Probes cannot write the store, so each would compile torch anew: import it once here.

    Only for locked wheels, since this runs their code outside a container.
    """

    def build(site: Site) -> None:
        layer.build(site)
        if runs_natively():
            with store.use(python) as prefix:
                env = {"PYTHONPATH": str(site.target / SITE_PACKAGES), "PATH": os.defpath}
                command = [str(prefix / "bin" / "python"), "-s", "-c", _WARM_UP]
                run_helper(command, env=env, on_tick=site.on_tick)

    return replace(layer, build=build)


# Making an optimizer imports torch._dynamo and sympy on 2.x, which take longest to compile.
_WARM_UP = (
    "import sys; del sys.path[0]; import torch; "
    "torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)"
)
