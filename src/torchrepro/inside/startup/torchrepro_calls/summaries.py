"""A call's arguments and results, each in a few numbers that another release's can be held to."""

import zlib
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Sequence

import torch

try:
    import numpy
except ImportError:  # only forms are compared then
    numpy = None

_MOST_VALUES = 16  # of one call. The rest share a checksum.
_LARGEST = 2**25  # elements of a tensor whose values are read
_SHOWN = 6
_ROW = 4099  # a prime, so that no tensor's rows line up with it
_WEIGHTS = numpy and numpy.random.RandomState(0).uniform(-1, 1, (2, _ROW))

Summary = Dict[str, Any]


def leaves(value: Any) -> Iterator[Any]:
    """What is within lists, dicts and modules."""
    if isinstance(value, torch.nn.Module):
        state = [*value.named_parameters(), *value.named_buffers()]
        yield "{}({})".format(type(value).__name__, ", ".join(sorted(name for name, _ in state)))
        value = dict(state)
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple)) and not _holds_only_numbers(value):
        for each in value:
            yield from leaves(each)
    else:
        yield value


def tensors_in(value: Any) -> List[Any]:
    return [each for each in leaves(value) if isinstance(each, torch.Tensor)]


class Summariser:
    def __init__(self, reads_cuda: bool) -> None:
        """Reading a virtual GPU's values is part of a verdict, so the script must do so too."""
        self._devices = ("cpu", "cuda") if reads_cuda else ("cpu",)
        self.elements_read = 0

    def __call__(self, values: Sequence[Any]) -> List[Summary]:
        found = [self._of(each) for value in values for each in leaves(value)]
        if len(found) <= _MOST_VALUES:
            return found
        rest = repr([(each["form"], each.get("checksum")) for each in found[_MOST_VALUES:]])
        return [*found[:_MOST_VALUES], {"form": "more", "checksum": zlib.crc32(rest.encode())}]

    def _of(self, value: Any) -> Summary:
        if isinstance(value, torch.Tensor):
            summary: Summary = {"form": "tensor"}
            with suppress(Exception):  # a kind of tensor that has no shape, or no values
                summary["form"] = _form_of(value)
                if value.layout == torch.strided and not value.is_contiguous():
                    summary["strides"] = value.stride()
                if value.device.type in self._devices:
                    summary.update(self._numbers(_as_array(value)))
            return summary
        is_an_array = numpy and isinstance(value, (numpy.ndarray, numpy.generic))
        if is_an_array or isinstance(value, (int, float, complex, list, tuple)):
            summary = {"form": "list" if isinstance(value, (list, tuple)) else type(value).__name__}
            with suppress(Exception):
                array = numpy.asarray(value)
                summary["form"] += str(list(array.shape)) if array.ndim else ""
                summary.update(self._numbers(array))
            return summary
        is_plain = isinstance(value, (str, slice, type(None), torch.dtype, torch.device))
        return {"form": str(value)[:200] if is_plain else type(value).__name__}

    def _numbers(self, array: Any) -> Summary:
        if array.size > _LARGEST or array.dtype.kind not in "biufc":
            return {}
        self.elements_read += array.size
        flat = numpy.ascontiguousarray(array).reshape(-1)
        shown = ", ".join("{:.6g}".format(each) for each in flat[:_SHOWN].tolist())
        shown += ", ..." if flat.size > _SHOWN else ""
        if flat.dtype.kind in "biu":
            return {"shown": shown, "checksum": zlib.crc32(flat)}
        flat = flat.view(flat.real.dtype)
        odd = 0
        if not numpy.isfinite(flat).all():  # NaNs differ in their bits, and that is no difference
            odd = zlib.crc32(numpy.array([flat != flat, flat == numpy.inf, flat == -numpy.inf]))
            flat = numpy.where(numpy.isfinite(flat), flat, flat.dtype.type(0))
        return {
            "shown": shown,
            "checksum": zlib.crc32(flat, odd),
            "not_finite": odd,
            "projections": _projections(flat),
        }


def _projections(flat: Any) -> List[float]:
    """Its length, and two sums with fixed random weights. One wrong element of many moves those."""
    padded = numpy.zeros(-(-flat.size // _ROW) * _ROW)
    padded[: flat.size] = flat
    with numpy.errstate(all="ignore"):
        columns = padded.reshape(-1, _ROW).sum(0)
        found = [numpy.einsum("i,i", padded, padded) ** 0.5, *(_WEIGHTS * columns).sum(1)]
    return [float("{:.9g}".format(each)) for each in found] if numpy.isfinite(found).all() else []


def _form_of(tensor: Any) -> str:
    words = [str(tensor.dtype).rpartition(".")[2] + str(list(tensor.shape))]
    words += [] if tensor.device.type == "cpu" else [str(tensor.device)]
    words += ["sparse"] if "sparse" in str(tensor.layout) else []
    return " ".join(words + (["requires_grad"] if tensor.requires_grad else []))


def _as_array(tensor: Any) -> Any:
    if tensor.is_sparse:
        tensor = tensor.detach().coalesce()
        return numpy.append(_as_array(tensor._indices()), _as_array(tensor._values()))
    if tensor.numel() > _LARGEST:
        raise ValueError("too large to read")
    plain = tensor.detach().cpu()
    if getattr(plain, "is_quantized", False):
        plain = plain.dequantize()
    if hasattr(plain, "resolve_conj"):
        plain = plain.resolve_conj().resolve_neg()
    # `numpy()` would forbid the tensor's storage to be resized ever after.
    try:
        return plain.new_empty(plain.shape).copy_(plain).numpy()
    except (TypeError, RuntimeError):
        return plain.double().numpy()


def _holds_only_numbers(items: Any) -> bool:
    while isinstance(items, (list, tuple)) and items:
        if not all(type(each) is type(items[0]) for each in items[:100]):
            return False
        items = items[0]
    return isinstance(items, (int, float, complex))
