"""One op on a virtual GPU: its real host code, and then the settling of what that left owing."""

import re
from typing import Any, Callable, Sequence

from torchrepro_compute import captured, layer, replays, settling
from torchrepro_compute.ops import Op
from torchrepro_compute.redo import Kernel, Redo

# Host code has wrapped a number on the card, and torch will not hand that to an inner op's hook.
_CARD_NUMBER = re.compile(r"is_cpu\(\) INTERNAL ASSERT FAILED at \S*jit/python/pybind_utils")


def run(op: Op, values: Sequence[Any], host_code: Callable[[], Any], on_cpu: Kernel) -> Any:
    """Returns or raises what the op would on a card. `values` are all of its arguments."""
    if not layer.enter_op():
        return host_code()
    result, failure, unpaid = None, None, 0
    why: Any = None
    try:
        snapshots, why = settling.prepared(op, values)
        since = layer.steps_so_far()
        layer.start_host_code(why is None)
        try:
            result = host_code()
        except Exception as error:
            failure = error
        debt = layer.end_host_code()
        lacks_a_number = bool(failure and _CARD_NUMBER.search(str(failure)))
        if lacks_a_number:
            debt |= layer.OWED | layer.GUESSED
            why = "it cannot be captured" if layer.is_any_capture_open() else why
        if debt == layer.CAPTURED and not failure:
            captured.record(op, values, result, on_cpu, since)
        elif debt & layer.CAPTURED:
            why = "only a part of it was captured"
            replays.add_unknown(op.name, why)
        debt &= ~layer.CAPTURED
        # An error that follows a made-up answer is ours. Any other is the real one.
        if debt and (debt & layer.GUESSED or not failure) and why is None:
            redo = Redo(op, values, snapshots, on_cpu, debt)
            result, why = settling.redone(redo, result, failure is not None)
            if why is None and failure and not lacks_a_number:
                layer.report("answered", op.name)
            failure = failure if why is not None else None
        if debt and (failure or why is not None):
            unpaid = debt
            settling.leave_unknown(op, values, result)
    finally:
        is_taken_over = layer.leave_op(unpaid)
    if unpaid and not is_taken_over:
        settling.report(op, why)
        if unpaid & layer.GUESSED:
            layer.report("unsupported" if failure else "shape", op.name)
    try:
        if failure:
            raise failure
        return result
    finally:
        failure = None  # or its traceback would hold this frame's tensors in a cycle
