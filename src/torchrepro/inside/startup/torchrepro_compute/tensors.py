"""A virtual GPU's tensors, seen as the host memory that they are."""

import ctypes
from typing import Any, Callable, List

import torch

from torchrepro_compute import layer
from torchrepro_compute.layouts import is_plain as is_plain
from torchrepro_compute.layouts import parts_of

CPU = torch.device("cpu")
_CAPTURED = "torchrepro_captured"


def _from_memory(address: int, count: int, like: Any) -> Any:
    memory = (ctypes.c_char * (count * like.element_size())).from_address(address)
    return torch.frombuffer(memory, dtype=like.dtype)


# The shim replaces this, since torch 1.9 has no frombuffer.
from_memory: Callable[[int, int, Any], Any] = _from_memory


def leaves(value: Any) -> List[Any]:
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def is_on_card(tensor: Any) -> bool:
    return bool(tensor.is_cuda or _CAPTURED in tensor.__dict__)


def on_card(value: Any) -> List[Any]:
    return [each for each in leaves(value) if isinstance(each, torch.Tensor) and is_on_card(each)]


def span(tensor: Any) -> int:
    """How many elements lie from its first to its last, gaps included."""
    if tensor.is_contiguous() or not tensor.numel():
        return int(tensor.numel())
    return int(1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride())))


def is_dense(tensor: Any) -> bool:
    """Whether it covers all of its span. Elements may overlap, as in an expanded tensor."""
    if tensor.is_contiguous():
        return True
    covered = 1
    for step, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and step > covered:
            return False
        covered += (size - 1) * step
    return True


def extent(tensor: Any) -> int:
    return int(span(tensor) * tensor.element_size())


def alias(tensor: Any) -> Any:
    """A CPU tensor on the same bytes."""
    if not tensor.data_ptr() or not tensor.numel():  # autograd's zero tensors have no memory
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=CPU)
    seen = from_memory(tensor.data_ptr(), span(tensor), tensor)
    seen = seen.as_strided(tensor.shape, tensor.stride())
    if hasattr(tensor, "is_neg"):
        seen = seen.conj() if tensor.is_conj() else seen
        seen = seen._neg_view() if tensor.is_neg() else seen
    return seen


def captured(tensor: Any) -> Any:
    """An alias that still counts as the card's, and that does not keep the memory from reuse."""
    if not tensor.is_cuda:
        return tensor
    seen = alias(tensor)
    setattr(seen, _CAPTURED, True)
    return seen


def is_known(tensor: Any) -> bool:
    parts = parts_of(tensor)
    return parts is not None and all(
        layer.is_known(each.data_ptr(), extent(each)) for each in parts
    )


def mark_known(tensor: Any) -> None:
    if is_dense(tensor):  # nothing is known about the gaps in a view
        layer.set_known(tensor.data_ptr(), extent(tensor), True)


def mark_unknown(tensor: Any) -> None:
    parts = parts_of(tensor)
    if parts is None:
        layer.forget_device(tensor.device.index)
    for part in parts or []:
        layer.set_known(part.data_ptr(), extent(part), False)


class Snapshot:
    """Host code may write garbage over an argument before the CPU's kernel has read it."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self._address = tensor, tensor.data_ptr()
        size = extent(tensor) if self._address else 0
        self._bytes = (ctypes.c_char * size).from_address(self._address).raw if size else b""
        self._layout = None if is_dense(tensor) else (tensor.shape, tensor.stride())

    def restore(self) -> None:
        """But for the gaps in a view, to which another thread or process may have written."""
        if not self._bytes or self._tensor.data_ptr() != self._address:  # it may have been resized
            return
        if self._layout is None:
            ctypes.memmove(self._address, self._bytes, len(self._bytes))
            return
        count = len(self._bytes) // self._tensor.element_size()
        saved_at = ctypes.cast(ctypes.c_char_p(self._bytes), ctypes.c_void_p).value or 0
        own, saved = (from_memory(each, count, self._tensor) for each in (self._address, saved_at))
        own.as_strided(*self._layout).copy_(saved.as_strided(*self._layout))
