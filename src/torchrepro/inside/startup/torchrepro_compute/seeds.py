"""Seeds for the CPU's draws. They follow the card's generator, so that seeding, fork_rng and
checkpointing all hold, and a graph draws what its ops would have drawn outside it.
"""

import ctypes
import os
import zlib
from typing import Any, Callable, Sequence

import torch

from torchrepro_compute import tensors
from torchrepro_compute.ops import Op
from torchrepro_compute.recipes import RELEASE, recipe_for

Seed = Callable[[], int]

_RESERVE_DRAWS = "_ZN2at17CUDAGeneratorImpl17philox_cuda_stateEm"


class _CapturedState(ctypes.Structure):
    """torch's PhiloxCudaState. Before each replay torch writes where the two pointers lead."""

    _fields_ = [
        ("seed", ctypes.c_uint64),  # a pointer from torch 1.13 on
        ("offset", ctypes.POINTER(ctypes.c_uint64)),
        ("offset_in_the_graph", ctypes.c_uint32),
        ("rest", ctypes.c_char * 44),
    ]


def now(op: Op, values: Sequence[Any]) -> int:
    """After the op's host code has moved the generator on."""
    return _seed_from(_state_of(_generator_of(op, values)))


def at_each_replay(op: Op, values: Sequence[Any]) -> Seed:
    """During a capture, after the op's host code. Python cannot ask how far that got."""
    if not _draws(op, values):
        return lambda: 0
    generator = _generator_of(op, values)
    reserve = ctypes.PyDLL(_cuda_library())[_RESERVE_DRAWS]
    reserve.restype, reserve.argtypes = _CapturedState, [ctypes.c_void_p, ctypes.c_uint64]
    state = reserve(generator._cdata, 0)

    def seed() -> int:
        base = ctypes.c_uint64.from_address(state.seed).value if RELEASE >= (1, 13) else state.seed
        numbers = (ctypes.c_uint64 * 2)(base, state.offset[0] + state.offset_in_the_graph)
        return _seed_from(_state_of(generator)[: -ctypes.sizeof(numbers)] + bytes(numbers))

    return seed


def _draws(op: Op, values: Sequence[Any]) -> bool:
    named, recipe = dict(zip(op.names, values)), recipe_for(op.name, op.overload)
    if op.generator is None and not (recipe and "seed" in recipe.takes):
        return False
    is_off = named.get("dropout_p") == 0 or False in (named.get("train"), named.get("training"))
    return not is_off


def _generator_of(op: Op, values: Sequence[Any]) -> Any:
    given = None if op.generator is None else values[op.generator]
    if given is not None:
        return given
    return torch.cuda.default_generators[tensors.on_card(values)[0].device.index]


def _state_of(generator: Any) -> bytes:
    """It ends with the seed and the offset."""
    state = generator.get_state()
    return ctypes.string_at(state.data_ptr(), state.numel())


def _seed_from(state: bytes) -> int:
    return zlib.crc32(state) >> 1


def _cuda_library() -> str:
    """Where that was built in parts, it leads to them."""
    return os.path.join(torch.__path__[0], "lib", "libtorch_cuda.so")
