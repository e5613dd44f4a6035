"""Puts the CPU's results where the card's would have gone."""

from typing import Any, List

import torch

from torchrepro_compute import layer, tensors
from torchrepro_compute.arguments import WIDER
from torchrepro_compute.layouts import assembled, is_plain, parts_of
from torchrepro_compute.recipes import KEPT, Opaque
from torchrepro_compute.tensors import alias, leaves


def room_for(value: Any, like: Any) -> Any:
    """Results for an op whose host code did not get as far as to return its own."""
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(room_for(each, like) for each in value)
    if isinstance(value, Opaque):
        return torch.empty(2, dtype=torch.int64, device=like.device)
    if value is KEPT or callable(value):
        raise NotImplementedError("only its host code knows the shape of a result")
    if not isinstance(value, torch.Tensor):
        return value
    if not is_plain(value):
        return assembled([room_for(part, like) for part in _parts(value)], value)
    narrow = {torch.float32: torch.float16, torch.complex64: getattr(torch, "chalf", None)}
    narrow = {torch.float32: like.dtype} if like.dtype == torch.bfloat16 else narrow
    dtype = narrow.get(value.dtype) if like.dtype in WIDER else None
    steps = value.clone().stride()  # the same order, without gaps or overlaps
    return torch.empty_strided(value.shape, steps, dtype=dtype or value.dtype, device=like.device)


def _parts(tensor: Any) -> List[Any]:
    parts = parts_of(tensor)
    if parts is None:
        raise NotImplementedError("the layout of its result is not modelled")
    return parts


def resized(result: Any, computed: Any) -> Any:
    """The host code's results with the CPU's shapes. A sparse or nested one is made anew."""
    if isinstance(result, (list, tuple)):
        values = list(computed) if isinstance(computed, (list, tuple)) else [computed]
        return type(result)([*map(resized, result, values), *result[len(values) :]])
    if isinstance(result, torch.Tensor) and isinstance(computed, torch.Tensor):
        if not is_plain(result):
            return room_for(computed, result)
        if result.shape != computed.shape:
            result.resize_(0).resize_(computed.shape)
    return result


def with_numbers(result: Any, computed: Any) -> Any:
    """An op such as `equal` returns a number, which its host code can only have made up."""
    if isinstance(result, tuple) and isinstance(computed, (list, tuple)):
        numbers = [with_numbers(*pair) for pair in zip(result, computed)]
        if any(new is not old for new, old in zip(numbers, result)):
            return (*numbers, *result[len(numbers) :])
    if not isinstance(result, (int, float, complex)) or computed is KEPT:
        return result
    if isinstance(computed, Opaque):
        return computed.number
    layer.note_computed()
    layer.note_read()
    return computed


def store(name: str, result: Any, computed: Any) -> None:
    values = leaves(computed)
    for place, target in enumerate(leaves(result)):
        if not isinstance(target, torch.Tensor):
            continue
        if not fill(target, values[place] if place < len(values) else None):
            if not tensors.is_on_card(target):
                raise NotImplementedError("the CPU's results differ")
            tensors.mark_unknown(target)
            layer.report("uncomputed", "{}: the CPU's results differ".format(name))


def fill(target: Any, value: Any) -> bool:
    if not is_plain(target):
        return isinstance(value, torch.Tensor) and all(map(fill, _parts(target), _parts(value)))
    if value is KEPT or not target.numel():
        return True
    if isinstance(value, Opaque):
        value.write(target.data_ptr(), tensors.extent(target))
    else:
        value = value(target.shape) if callable(value) else value
        if not isinstance(value, torch.Tensor) or not _fits(value, target):
            return False
        if value.data_ptr() != target.data_ptr():
            _copy(value.reshape(target.shape), target)
    tensors.mark_known(target)
    return True


def _fits(value: Any, target: Any) -> bool:
    """Results may differ in dimensions of one element, or be flat, but not be turned."""
    if value.shape == target.shape:
        return True
    is_flat = min(value.squeeze().dim(), sum(size != 1 for size in target.shape)) <= 1
    is_same = [size for size in target.shape if size != 1] == list(value.squeeze().shape)
    return value.numel() == target.numel() and (is_flat or is_same)


def _copy(value: Any, target: Any) -> None:
    own = alias(target)
    for dimension, step in enumerate(target.stride()):
        if step == 0:  # an expanded result has one element to write
            own, value = own.narrow(dimension, 0, 1), value.narrow(dimension, 0, 1)
    own.copy_(value)
