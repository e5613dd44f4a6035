"""Whether a crash is torch's, or may be the doing of the GPU layer or of the hook."""

import re
from collections.abc import Callable

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Control, Observation, Record
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.values import event

# As we, torch's launchers and its data loader name the death of a process.
_FATAL_SIGNAL = re.compile(
    r"\bSIG(SEGV|ABRT|BUS|FPE|ILL|TRAP)\b"
    r"|killed by signal: (Segmentation|Aborted|Bus error|Floating|Illegal)|terminated abruptly"
)
# What the C library says before it aborts.
_DAMAGED_HEAP = re.compile(
    r"\b((m|re)alloc|free|munmap_chunk|malloc_consolidate|tcache_\w+)\(\): |double free or corr"
    r"|corrupted (double-linked list|size vs|top size)|Fatal glibc error|stack smashing detected"
    r"|sysmalloc: Assertion|malloc\.c:\d+"
)
_VENDOR_LIBRARY = re.compile(r"lib(cu(d|b|f|s|r|p)|nccl|nv)")
_ELSEWHERE = "use a real card, or --gpus 0 if the bug needs no GPU"


def ended_in_a_crash(seen: Observation) -> bool:
    """Of a process that the script started; or its own, with no error of Python's behind it."""
    if any(
        _FATAL_SIGNAL.search(each.signal or "") and not each.exception for each in seen.children
    ):
        return True
    if not seen.signal and _DAMAGED_HEAP.search(seen.output):
        return True
    error = failures.failure(seen)
    return bool(
        _FATAL_SIGNAL.search(error.message if error and error.type else failures.ending(seen))
    )


def fault_of_the_layer(record: Record) -> str | None:
    """Why no control could clear the layer of the run's crash."""
    seen, mode = record.observation, record.setup.gpu.mode
    if mode not in ("virtual", "split") or not ended_in_a_crash(seen):
        return None
    crashed = f"it crashed ({failures.ending(seen)})"
    if _DAMAGED_HEAP.search(seen.output):
        why = "on a damaged heap, which any code in the process may have caused"
    elif mode == "split" or seen.crash is None:
        return None
    elif vendors := [e.library for e in seen.crash.native if _VENDOR_LIBRARY.match(e.library)]:
        why = f"in {vendors[0]}, which had no real driver"
    elif not seen.crash.python:
        why = "while it shut down, which any code in the process may have caused"
    else:
        return None
    return f"{crashed} {why}, so the GPU layer cannot be ruled out; {_ELSEWHERE}"


def may_be_the_hooks(seen: Observation) -> bool:
    return ended_in_a_crash(seen) and event(seen, "hooked") is not None


def still_needed(
    record: Record, control: Record | None, shows: Callable[[Record], bool]
) -> Control | Doubt | None:
    """The control to run, or why the crash proves nothing. None if it happens without the hook."""
    if control is None:
        return "no hook"
    if shows(control) and own_place(control.observation) == own_place(record.observation):
        return None
    return Doubt(
        DoubtKind.GPU_LAYER,
        "but it did not crash there without the hook that computes the values of virtual GPUs, "
        f"which may have caused it; {_ELSEWHERE}",
    )


def own_place(seen: Observation) -> str | None:
    """The innermost of the script's own lines at its crash, as file.py:12."""
    frames = tracebacks.frames(seen.crash.python if seen.crash else "")
    return next((f"{each.file}:{each.line}" for each in frames if each.is_own), None)
