"""An op whose kernels were captured into a CUDA graph. Each replay redoes it.

As on a card, the graph holds addresses and numbers, and keeps no tensor alive.
"""

from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Optional, Sequence

import torch

from torchrepro_compute import layer, replays, seeds, settling, tensors
from torchrepro_compute.aside import aside
from torchrepro_compute.ops import Op
from torchrepro_compute.redo import Kernel, Redo


def record(op: Op, values: Sequence[Any], result: Any, on_cpu: Kernel, since: int) -> None:
    """`since` counts the graph steps that there were when the op's host code began."""
    try:
        step = _Step(op, values, result, on_cpu)
    except Exception as error:
        replays.add_unknown(op.name, error)
        return
    if layer.steps_so_far() != since:  # its host code's own steps may overwrite what it reads
        replays.add(step.prepare, since)
    replays.add(step.finish)


class _Step:
    def __init__(self, op: Op, values: Sequence[Any], result: Any, on_cpu: Kernel) -> None:
        operands = tensors.on_card([values, result])
        if not all(map(tensors.is_plain, operands)):
            raise NotImplementedError("it has a sparse, nested or quantized tensor")
        self._op, self._on_cpu = op, on_cpu
        self._seed = seeds.at_each_replay(op, values)
        self._spans = {(each.data_ptr(), tensors.extent(each)) for each in operands}
        self._default_dtype = torch.get_default_dtype()
        self._prepared: Optional[Any] = None
        held: Dict[int, Any] = {}
        self._values, self._result = aside(
            lambda: (_held(list(values), held, is_read=True), _held(result, held, is_read=False))
        )

    def prepare(self) -> None:
        if all(layer.can_reach(*each) for each in self._spans):
            self._prepared = settling.prepared(self._op, self._values)

    def finish(self) -> None:
        if self._prepared is None:
            self.prepare()
        if self._prepared is None:
            return
        (snapshots, why), self._prepared = self._prepared, None
        if why is None:
            redo = Redo(self._op, self._values, snapshots, self._on_cpu, layer.OWED, self._seed)
            with _default_dtype(self._default_dtype):
                answer, why = settling.redone(redo, self._result, has_failed=False)
            if why is None and answer is not self._result:
                why = "it gives the host a number, which a replay cannot change"
        if why is not None:
            settling.leave_unknown(self._op, self._values, self._result)
            settling.report(self._op, why)


@contextmanager
def _default_dtype(dtype: Any) -> Iterator[None]:
    """The CPU's kernel promotes integers anew, where the card's was chosen at the capture."""
    current = torch.get_default_dtype()
    if current != dtype:
        torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        if current != dtype:
            torch.set_default_dtype(current)


def _held(value: Any, held: Dict[int, Any], is_read: bool) -> Any:
    """With the card's tensors as bare memory. What a kernel takes from the CPU is fixed now."""
    if isinstance(value, (list, tuple)):
        items: List[Any] = [_held(each, held, is_read) for each in value]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) not in held:
        is_fixed = is_read and not value.is_cuda
        held[id(value)] = value.detach().clone() if is_fixed else tensors.captured(value)
    return held[id(value)]
