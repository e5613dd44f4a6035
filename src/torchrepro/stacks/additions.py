"""Adding packages and models to a stack, and keeping the inferred ones within their limit."""

from collections.abc import Sequence
from dataclasses import replace

from torchrepro.errors import UnavailableError
from torchrepro.stacks.allowance import Allowance, Download
from torchrepro.stacks.extras import choose_wheels, least_download, requirement_name
from torchrepro.stacks.guesses import what_can_be_had
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.models import model_layer
from torchrepro.stacks.network import index_url
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store
from torchrepro.stacks.uv import UNPACK_RATIO
from torchrepro.stacks.wheels import wheels_layer
from torchrepro.text import listed


def with_extras(stack: Stack, spec: StackSpec, store: Store, offline: bool) -> Stack:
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
    extras = what_can_be_had(spec, stack, wheels_for, store)
    if left_out := tuple(each for each in spec.extras if each not in extras):
        stack = _without(stack, left_out, store, offline)
    if {*extras} <= present:
        return stack
    wheels = wheels_for(extras)
    layer = wheels_layer(store, ", ".join(extras), series, wheels, index=stack.index)
    unasked: list[Download] = []
    if len(named) < len(extras) and not store.has(layer):
        asked_for = {wheel.name for wheel in wheels_for(named)}
        unasked = [
            Download(wheel.sha256, wheel.pin, wheel.size // UNPACK_RATIO or None)
            for wheel in wheels
            if wheel.name not in asked_for
        ]
    info = stack.info.model_copy(update={"extras": tuple(wheel.pin for wheel in wheels)})
    return replace(stack, info=info, sites=(layer, *stack.sites), unasked=tuple(unasked))


def with_models(stack: Stack, spec: StackSpec, store: Store, offline: bool) -> Stack:
    can_read = bool(spec.models) and not (stack.has_old_transformers or stack.lacks_safetensors)
    models = {}
    for model in spec.models:
        try:
            if model.asked_for or model.name not in store.missing_models:
                models[model] = model_layer(model, store, has_safetensors=can_read, offline=offline)
        except UnavailableError:
            if model.asked_for or offline:
                raise
            store.missing_models.add(model.name)
    if left_out := tuple(f"the model {each.name}" for each in spec.models if each not in models):
        stack = _without(stack, left_out, store, offline)
    unasked = (
        Download(part, layer.title, size)
        for model, (layer, _) in models.items()
        for part, size in layer.parts.items()
        if not model.asked_for
    )
    return replace(stack, models=tuple(models.values()), unasked=(*stack.unasked, *unasked))


def _without(stack: Stack, left_out: Sequence[str], store: Store, offline: bool) -> Stack:
    if not offline:
        store.say_once(
            f"On torch {stack.info.torch}, {listed(left_out)} cannot be had. That was only "
            "inferred, so the run goes on without it, or with another version."
        )
    info = stack.info.model_copy(update={"left_out": (*stack.info.left_out, *left_out)})
    return replace(stack, info=info)


def allow_downloads(stack: Stack, store: Store) -> None:
    if stack.unasked:
        store.allowance.grant(stack.unasked, store.stored_parts(), stack.max_download)
