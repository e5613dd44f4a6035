"""A value of the IR, in many programs at once, and how each type is held."""

import functools
from typing import Any, Callable, Iterable, Optional

import numpy as np
import torch

from torchrepro_compute.compiled.failures import Unsupported
from torchrepro_compute.compiled.ir import size_of
from torchrepro_compute.compiled.storages import Storage

__all__ = ["np"]

# These are held as float32, and rounded after each op. Triton 3.0 calls NVIDIA's e4m3 "FNUZ".
_NARROW = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f8E5M2": "float8_e5m2",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fn",
}
_HELD_AS = {"i1": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f32": "f4", "f64": "f8"}


class Value:
    """The first axis of `data` runs over the programs, or has length 1 if they all agree.

    Integers have no sign in the IR, and are held as signed. `undefined` marks the elements that the
    language leaves open, such as a quotient by zero. They do no harm until one is used.
    """

    __slots__ = ("data", "storage", "type", "undefined")

    def __init__(
        self, data: Any, kind: str, undefined: Any = None, storage: Optional[Storage] = None
    ) -> None:
        self.data, self.type, self.storage = data, kind, storage
        if undefined is not None:
            undefined = np.broadcast_to(undefined, data.shape) if undefined.any() else None
        self.undefined = undefined

    @property
    def signed(self) -> Any:
        return -self.data.astype("i1") if self.type == "i1" else self.data

    @property
    def unsigned(self) -> Any:
        return self.data.view("u{}".format(self.data.itemsize))

    def rearranged(self, move: Callable[[Any], Any]) -> "Value":
        undefined = None if self.undefined is None else move(self.undefined)
        return Value(move(self.data), self.type, undefined, self.storage)

    def require_defined(self, where: Any = None) -> None:
        if self.undefined is not None and (where is None or (self.undefined & where).any()):
            raise Unsupported("it uses an undefined result, as of a cast out of range or of x // 0")


def held_as(kind: str) -> str:
    if kind in _NARROW or kind.startswith("*"):
        return "f4" if kind in _NARROW else "i8"
    if kind not in _HELD_AS:
        raise Unsupported("it has a value of type " + kind)
    return _HELD_AS[kind]


def is_narrow(kind: str) -> bool:
    return kind in _NARROW


def fitted(data: Any, kind: str) -> Any:
    """Wraps integers around, and rounds floats to the nearest."""
    if kind == "i1" and data.dtype != bool:
        return (data & 1).astype(bool)
    if kind in _NARROW:
        return _narrowed(data, kind).float().numpy()
    return data.astype(held_as(kind), copy=False)


def to_bits(data: Any, kind: str) -> Any:
    size = size_of(kind)
    if kind in _NARROW:
        return _narrowed(data, kind).view(torch.int8 if size == 1 else torch.int16).numpy()
    return data.view("i{}".format(size))


def from_bits(bits: Any, kind: str) -> Any:
    if kind in _NARROW:
        return as_tensor(bits).view(getattr(torch, _NARROW[kind])).float().numpy()
    return bits != 0 if kind == "i1" else bits.view(held_as(kind))


def from_number(bits: int, kind: str) -> Any:
    return from_bits(np.array([bits % 2**64], "u8").astype("i{}".format(size_of(kind))), kind)


def as_tensor(data: Any) -> Any:
    return torch.from_numpy(np.require(data, requirements="CW"))


def either(marks: Iterable[Any]) -> Any:
    """The union of those masks that are not None."""
    present = [each for each in marks if each is not None]
    return functools.reduce(np.logical_or, present) if present else None


def combined(join: Callable[..., Any], *parts: Value) -> Value:
    """`join` moves elements, and computes nothing."""
    undefined = None
    if any(part.undefined is not None for part in parts):
        clear = [np.zeros(part.data.shape, bool) for part in parts]
        undefined = join(*(either([part.undefined, no]) for part, no in zip(parts, clear)))
    is_shared = all(part.storage is parts[0].storage for part in parts)
    data = join(*(part.data for part in parts))
    return Value(data, parts[0].type, undefined, parts[0].storage if is_shared else None)


def chosen(condition: Any, first: Value, second: Value) -> Value:
    condition = padded(condition, first.data.ndim)
    return combined(lambda a, b: np.where(condition, a, b), first, second)


def padded(data: Any, rank: int) -> Any:
    """Lines a scalar of each program up with a block."""
    return data.reshape(data.shape + (1,) * (rank - data.ndim))


def _narrowed(data: Any, kind: str) -> Any:
    return as_tensor(data).to(getattr(torch, _NARROW[kind]))
