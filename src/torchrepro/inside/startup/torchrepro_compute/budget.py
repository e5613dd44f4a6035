"""A script sized for a card can outgrow the host. Past its time or memory, kernels are skipped."""

import ctypes
import os
import resource
from contextlib import contextmanager
from typing import Any, Dict, Iterator, Optional, Sequence

from torchrepro_compute import aside, tensors

NO_TIME = "computing had taken half of the time limit; raise --timeout"
_NO_ROOM = "the memory limit has no room for it; raise TORCHREPRO_MEMORY"
_SMALL = 16 << 20  # bytes; the memory in use is not looked at for less
_MOST_COPIES = 32  # that a kernel is taken to make of its operands, by size
_USUAL_COPIES = 2
_KEPT_FREE = 1 / 8  # of the limit, for the script's own work
_PAGE = os.sysconf("SC_PAGESIZE")
_CGROUP_COUNTERS = ("/sys/fs/cgroup/memory.stat", "/sys/fs/cgroup/memory/memory.stat")
_FAILED_TO_ALLOCATE = ("allocate memory", "not enough memory", "bad_alloc")

_seconds = float(os.environ.get("TORCHREPRO_COMPUTE_SECONDS", "inf"))
_limit = float(os.environ.get("TORCHREPRO_COMPUTE_MEMORY", "inf"))
_plenty = 0.0  # the room when last looked at, less what the ops since may have taken
_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]


class Exceeded(Exception):
    pass


def seconds_left() -> float:
    return _seconds - aside.seconds_spent


def allowance(operands: Sequence[Any], copied: Sequence[Any] = ()) -> Optional[float]:
    """The bytes left for a kernel's own copies, or None for plenty. Raises Exceeded.

    Device memory takes up the host's only once it is touched.
    """
    global _plenty
    if seconds_left() < 0:
        raise Exceeded(NO_TIME)
    size = sum(max(each.numel(), tensors.span(each)) * each.element_size() for each in operands)
    if size <= _SMALL:
        return None
    if _plenty <= size * _MOST_COPIES:
        _plenty = _room()
    room, _plenty = _plenty, _plenty - size * _USUAL_COPIES
    if room > size * _MOST_COPIES:
        return None
    spans = {(each.data_ptr(), tensors.extent(each)) for each in operands}
    room -= sum(_untouched(*each) for each in spans) + sum(map(tensors.extent, copied))
    if room < 0:
        raise Exceeded(_NO_ROOM)
    return room


@contextmanager
def at_most(allowed: Optional[float]) -> Iterator[None]:
    """Only a kernel knows what it will copy. It had better fail to than be killed for it."""
    if allowed is None:
        yield
        return
    earlier, hard = resource.getrlimit(resource.RLIMIT_DATA)
    most = _counters("/proc/self/status")["VmData"] * 1024 + int(allowed)
    is_lower = earlier == resource.RLIM_INFINITY or most < earlier
    resource.setrlimit(resource.RLIMIT_DATA, (most if is_lower else earlier, hard))
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(e in str(error) for e in _FAILED_TO_ALLOCATE):
            raise Exceeded(_NO_ROOM) from None
        raise
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (earlier, hard))


def _room() -> float:
    machine = _counters("/proc/meminfo")
    room = (machine["MemAvailable"] - machine["MemTotal"] * _KEPT_FREE / 2) * 1024
    return room if _limit == float("inf") else min(room, _limit * (1 - _KEPT_FREE) - _in_use())


def _in_use() -> int:
    """By all of the container's processes, without the cached files that the kernel can drop."""
    for path in filter(os.path.exists, _CGROUP_COUNTERS):
        used = _counters(path)
        return used.get("anon", used.get("rss", 0)) + used.get("shmem", 0)
    return _counters("/proc/self/status")["VmRSS"] * 1024


def _counters(path: str) -> Dict[str, int]:
    with open(path, encoding="latin-1") as file:
        rows = [line.replace(":", " ").split() for line in file]
    return {row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdigit()}


def _untouched(address: int, size: int) -> int:
    start = address - address % _PAGE
    pages = ctypes.create_string_buffer((address + size - start) // _PAGE + 1)
    _mincore(start, address + size - start, pages)
    return pages.raw.count(0) * _PAGE
