"""Runs all programs of a launch, in batches that keep numpy busy and the memory small."""

import time
from typing import List, Sequence

from torchrepro_compute import budget
from torchrepro_compute.compiled.failures import Unsupported
from torchrepro_compute.compiled.ir import Source
from torchrepro_compute.compiled.memory import Memory
from torchrepro_compute.compiled.programs import Programs
from torchrepro_compute.compiled.storages import Storages
from torchrepro_compute.compiled.values import Value, from_number, np

_ELEMENTS = 1 << 16  # of a batch's largest value


def run(source: Source, grid: Sequence[int], parameters: List[int], storages: Storages) -> None:
    deadline = time.perf_counter() + budget.seconds_left()

    def check_time() -> None:
        if time.perf_counter() > deadline:
            raise Unsupported(budget.NO_TIME)

    arguments = [
        Value(
            from_number(bits, kind), kind, None, storages.of_argument(bits) if "*" in kind else None
        )
        for bits, kind in zip(parameters, source.body[0].types)
    ]
    memory, count, size = Memory(storages), grid[0] * grid[1] * grid[2], _batch_size(source)
    with np.errstate(all="ignore"):
        for first in range(0, count, size):
            check_time()
            numbers = np.arange(first, min(first + size, count))
            Programs(source, memory, grid, numbers, check_time).run(source.body, arguments)
    memory.mark_written_known()


def _batch_size(source: Source) -> int:
    """A program that may wait for another, as for a lock, must let that one finish first."""
    lines = [op.line for op in source.ops]
    may_signal = any("tt.atomic_" in line or "isVolatile = true" in line for line in lines)
    if may_signal and any(op.name == "scf.while" for op in source.ops):
        return 1
    largest = max(int(np.prod(shape)) for shape in {op.shape for op in source.ops})
    return max(1, _ELEMENTS // largest)
