"""One launch: the real launcher, and then the settling of the kernel that it left owing."""

import ctypes
import sys
from typing import Any, Callable, List, Optional, Sequence

import torch

from torchrepro_compute import budget, layer, replays, settling, tensors
from torchrepro_compute.aside import aside
from torchrepro_compute.compiled import ir, outputs
from torchrepro_compute.compiled.failures import Refused, UnknownInput, Unsupported
from torchrepro_compute.compiled.storages import Storages
from torchrepro_compute.hiding import unseen

_TUNERS = ("triton.runtime.autotuner", "torch._inductor.")
_TIMERS = ("bench", "_bench", "benchmark")


class _Record(ctypes.Structure):
    """What the driver was given. See compiled_kernels.c."""

    _fields_ = [
        ("sizes", ctypes.c_char_p),
        ("parameters", ctypes.POINTER(ctypes.c_uint64)),
        ("grid", ctypes.c_uint * 3),
        ("launches", ctypes.c_uint),
    ]


_record_launches = layer._function("record_launches", None, ctypes.POINTER(_Record))


class Kernel:
    def __init__(self, stages: Any) -> None:
        self._text: str = stages.get("ttir", "")
        self._was_timed = False

    def launch(self, host_code: Callable[[], Any], arguments: Sequence[Any]) -> Any:
        if not layer.enter_op():
            return host_code()
        source, why = self._source()
        sizes = source.parameter_sizes if source else b""
        record = _Record(sizes, (ctypes.c_uint64 * len(sizes))())
        _record_launches(record)
        layer.start_host_code(False)
        try:
            return host_code()
        finally:
            _record_launches(None)
            debt = layer.end_host_code()
            unpaid, name = debt & ~layer.CAPTURED, source.name if source else "a Triton kernel"
            try:
                if debt:
                    why = self._settle(source, why, record, arguments, debt)
                    unpaid = unpaid if why else 0
            finally:
                is_taken_over = layer.leave_op(unpaid)
            if why and debt & layer.CAPTURED:
                replays.add_unknown(name, why)
            if unpaid and not is_taken_over:
                _report(name, why)

    def _source(self) -> Any:
        try:
            return ir.parse(self._text), None
        except Exception as error:
            return None, error.with_traceback(None)

    def _settle(
        self, source: Any, unread: Any, record: _Record, arguments: Sequence[Any], debt: int
    ) -> Any:
        """Returns why the kernel's outputs are unknown, if they are. `unread` is why it has no
        source."""
        try:
            if not source:
                raise unread
            # A tuner repeats a launch only to time it, and then launches its choice for good.
            if _is_being_timed():
                if self._was_timed:
                    return None
                self._was_timed = True
            if record.launches != 1:
                raise Unsupported("its launch was not seen")
            launch = _Launch(source, record, _tensors_in(arguments))
            return launch.record() if debt & layer.CAPTURED else launch.compute()
        except Exception as error:
            if debt & layer.OWED:  # nothing says what the kernel wrote
                layer.forget_device(torch.cuda.current_device())
            return error.with_traceback(None)


class _Launch:
    def __init__(self, source: ir.Source, record: _Record, operands: List[Any]) -> None:
        self._source, self._grid = source, list(record.grid)
        self._parameters = record.parameters[: len(source.parameter_sizes)]
        self._operands, self._storages = operands, Storages(operands)

    def compute(self) -> Optional[Exception]:
        """Returns why it could not, and then leaves what the kernel writes unknown."""
        try:
            budget.allowance(self._operands)
            from torchrepro_compute.compiled import grids  # numpy, which an image may lack

            aside(lambda: grids.run(self._source, self._grid, self._parameters, self._storages))
        except Exception as error:
            written = outputs.written_by(self._source)
            self._storages.forget([self._parameters[place] for place in written])
            return error.with_traceback(None)
        layer.note_computed()
        return None

    def record(self) -> None:
        """Into a CUDA graph, which must keep no tensor alive."""
        self._operands = aside(lambda: [tensors.captured(each) for each in self._operands])
        replays.add(self._replay)

    def _replay(self) -> None:
        try:
            why = self.compute() if self._storages.can_be_reached() else None
        except Exception as error:
            layer.forget_device(torch.cuda.current_device())
            why = error
        if why:
            _report(self._source.name, why)


class Launcher:
    """Stands where Triton keeps a kernel's launcher."""

    def __init__(self, real: Any, kernel: Kernel) -> None:
        self._real, self._kernel = real, kernel

    @unseen
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._kernel.launch(lambda: self._real(*args, **keywords), args)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)


def _tensors_in(arguments: Sequence[Any]) -> List[Any]:
    """Triton's descriptors, and the wrappers of `triton.reinterpret`, hold theirs as `base`."""
    found = []
    for each in tensors.leaves(arguments):
        tensor = each if isinstance(each, torch.Tensor) else getattr(each, "base", None)
        if isinstance(tensor, torch.Tensor):
            found.append(tensor)
    return found


def _is_being_timed() -> bool:
    frame: Any = sys._getframe()
    while frame:
        if frame.f_code.co_name in _TIMERS and frame.f_globals["__name__"].startswith(_TUNERS):
            return True
        frame = frame.f_back
    return False


def _report(name: str, why: Exception) -> None:
    layer.report("skipped", "kernels")
    name = name[:60]
    if isinstance(why, Refused):
        layer.report("refused", "{}{}: {:.120}".format(name, settling.at_its_place(), str(why)))
    elif not isinstance(why, UnknownInput):
        words = str(why) if isinstance(why, (Unsupported, budget.Exceeded)) else repr(why)
        layer.report("uncomputed", "{}: {:.120}".format(name, words))
