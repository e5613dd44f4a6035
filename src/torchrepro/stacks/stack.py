"""From what was asked for to the layers that make it up."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final

from torchrepro.errors import UnavailableError
from torchrepro.files import digest
from torchrepro.stacks import catalogue
from torchrepro.stacks.additions import allow_downloads, with_extras, with_models
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.lean.needs import is_left_out, needs_of_packages
from torchrepro.stacks.locks import Apex
from torchrepro.stacks.parts import NO_PARTS, Parts, part_of_wheel
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Layer, Store
from torchrepro.stacks.wheels import SITE_PACKAGES, apex_layer

HOST: Final = "host"
MATCHING_APEX = "matching"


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
    bare, stack = stack, with_extras(stack, spec, store, offline)
    if (
        spec.models
        and stack.info.extras
        and stack.lacks_safetensors
        and not stack.has_old_transformers
    ):
        stack = with_extras(
            bare, replace(spec, extras=(*spec.extras, "safetensors")), store, offline
        )
    stack = with_models(stack, spec, store, offline)
    info, sites = stack.info, list(stack.sites)
    variants = None if spec.full or any(map(is_left_out, spec.extras)) else stack.variants
    if variants:
        named = {part_of_wheel(requirement_name(each)) for each in spec.extras}
        variants = replace(variants, optional=variants.optional.difference(named))
    if variants and stack.can_be_lean and len(stack.sites) > len(bare.sites):
        allow = partial(allow_downloads, stack, store)
        if why := needs_of_packages(sites[0], store, allow, offline=offline).full_stack:
            store.say_once(f"{why}, so these packages get the full stack.")
            variants = None
    if variants and stack.can_be_lean:
        sites[-1], info = variants.without(NO_PARTS), info.model_copy(update={"lean": True})
    names = [layer.name for layer in (*sites, *(layer for layer, _ in stack.models))]
    lock = digest(info.lock, names, [overlay.digest for overlay in spec.overlays])
    titles = tuple(overlay.title for overlay in spec.overlays)
    info = info.model_copy(update={"lock": lock, "overlays": titles})
    return replace(stack, info=info, sites=tuple(sites), variants=variants)


def parts_for_packages(stack: Stack, store: Store) -> Parts:
    """It installs the added packages, so only the machine that runs the probe should ask."""
    if not (stack.info.extras and stack.variants and stack.variants.optional):
        return NO_PARTS
    allow = partial(allow_downloads, stack, store)
    needs = needs_of_packages(stack.sites[0], store, allow, offline=False)
    return stack.variants.optional if needs.full_stack else needs.parts


def with_only(needed: Parts, stack: Stack, store: Store) -> Stack:
    """Without the other optional parts, unless they are stored.

    It keeps its key, since a run that misses a part is repeated with it.
    """
    if not stack.variants:
        return stack
    lacks = stack.variants.to_leave_out(needed, store)
    return replace(stack, sites=(*stack.sites[:-1], stack.variants.without(lacks)), lacks=lacks)


@contextmanager
def installed(
    stack: Stack, store: Store, on_tick: Callable[[], None] = lambda: None
) -> Iterator[InstalledStack]:
    """The stack's folders, safe from eviction until the block ends."""
    allow_downloads(stack, store)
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
