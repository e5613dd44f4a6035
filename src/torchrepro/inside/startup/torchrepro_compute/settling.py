"""Paying for an op's skipped kernels by redoing it, or else saying what is unknown and why."""

import re
from typing import Any, List, Optional, Sequence, Tuple

import torch
from torchrepro_notes import own_place

from torchrepro_compute import budget, layer, tensors
from torchrepro_compute.layouts import parts_of
from torchrepro_compute.ops import Op
from torchrepro_compute.redo import Redo
from torchrepro_compute.tensors import on_card

# What the CPU's kernels say where a card's would assert. Their other errors are the CPU's own.
_ASSERTED_ON_A_CARD = re.compile(
    r"(index|indices|target|idx).* (out of (range|bounds?)|(valid|expected) range)"
    r"|invalid max index"
    r"|between 0 and 1|probability tensor|invalid multinomial|p_in >= 0|idx <|can not be negative"
    r"|Expected Tensor with single nonzero|Number of elements of source <|allocated size does not",
    re.IGNORECASE,
)
_UNKNOWN_INPUT = ""  # which needs no report: the op that left it unknown has made one


def prepared(op: Op, values: Sequence[Any]) -> Tuple[List[tensors.Snapshot], Optional[str]]:
    """What the redo will need, or why there can be none."""
    try:
        read = on_card([value for place, value in enumerate(values) if place not in op.unread])
        operands = on_card(values) if op.unread else read
        written = on_card(op.written_among(values))
        if not all(map(tensors.is_plain, operands)):
            if not all(map(tensors.is_plain, written)) or not all(map(parts_of, operands)):
                return [], "it has a sparse, nested or quantized tensor"
            read, operands = _plain_parts(read), _plain_parts(operands)
        if not layer.is_all_known() and not all(map(tensors.is_known, read)):
            return [], _UNKNOWN_INPUT
        addresses = {each.data_ptr() for each in read} if written else ()
        updated = [each for each in written if each.data_ptr() in addresses]
        budget.allowance(operands, copied=updated)
        return [tensors.Snapshot(each) for each in updated], None
    except budget.Exceeded as error:
        return [], str(error)
    except Exception as error:
        return [], "the hook failed: {!r}".format(error)


def _plain_parts(operands: Sequence[Any]) -> List[Any]:
    return [part for each in operands for part in parts_of(each) or []]


def redone(redo: Redo, result: Any, has_failed: bool) -> Tuple[Any, Any]:
    """The op's answer; or the host code's, and why it could not be filled in."""
    try:
        redo.allowance = budget.allowance(_plain_parts(on_card([redo.values, result])))
        answer = redo.in_place_of_host_code() if has_failed else redo.into(result)
    except Exception as error:
        return result, error.with_traceback(None)
    layer.note_computed()
    return answer, None


def leave_unknown(op: Op, values: Sequence[Any], result: Any) -> None:
    if op.is_an_extensions:  # their schemas often leave out what they write
        layer.forget_device(torch.cuda.current_device())
    for tensor in on_card([result, values if op.is_an_extensions else op.written_among(values)]):
        tensors.mark_unknown(tensor)


def report(op: Op, why: Any) -> None:
    layer.report("skipped", "kernels")
    words = str(why).strip().partition("\n")[0][:120]
    if isinstance(why, Exception) and _would_assert(op, why):
        layer.report("refused", "{}{}: {}".format(op.name, at_its_place(), words))
    elif why:
        layer.report("uncomputed", "{}: {}".format(op.name, words))


def at_its_place() -> str:
    place = own_place().rpartition("/")[2]
    return place and " at " + place


def _would_assert(op: Op, error: Exception) -> bool:
    if isinstance(error, (NotImplementedError, budget.Exceeded)):
        return False
    return "assert" in op.name or bool(_ASSERTED_ON_A_CARD.search(str(error)))
