"""CPU versions of the ops that only CUDA has, or for which CUDA returns other things.

A recipe's parameters are named as in the op's schema, which lets one recipe serve releases whose
schemas differ. It gets them on the CPU, with 16-bit floats widened. It may also ask for:

- `seed`, which follows the card's generator;
- `kernel`, the CPU's own, which runs on the same arguments but for those given to it by name.

It returns a tensor, an `Opaque`, `KEPT`, or a function of the card's shape for each result. One
that it leaves out stays unknown, and so do all of them if it raises NotImplementedError.
"""

import ctypes
import importlib
import inspect
from typing import Any, Callable, Dict, List, Optional, Sequence

import torch

_MODULES = (
    *("amp", "attention", "convolution", "dropout", "embedding", "losses", "normalization"),
    *("optimizers", "products", "recurrent", "recurrent_cells", "reductions", "sampling"),
    *("selection", "sync_batch_norm"),
)

RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))
KEPT = object()  # the host code's own result is right


class Opaque:
    """A result that only the backward op reads. It carries a number there."""

    def __init__(self, number: int = 0) -> None:
        self.number = number

    def write(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)
        ctypes.memmove(address, self.number.to_bytes(8, "little"), min(size, 8))

    @staticmethod
    def number_in(tensor: Any) -> int:
        size = min(tensor.numel() * tensor.element_size(), 8)
        return int.from_bytes(ctypes.string_at(tensor.data_ptr(), size), "little")


class Recipe:
    def __init__(self, function: Callable[..., Any], ignores: Sequence[str]) -> None:
        self._function, self._ignores = function, ignores
        self.takes = set(inspect.signature(function).parameters)

    def __call__(self, arguments: Dict[str, Any], **extras: Any) -> Any:
        """An argument that a later release has added must not be dropped in silence."""
        for name, value in arguments.items():
            is_set = isinstance(value, torch.Tensor) or bool(value)
            if is_set and name not in self.takes and not self._passes_over(name):
                raise NotImplementedError("its argument {} is not modelled".format(name))
        given = dict(arguments, **extras)
        return self._function(**{name: given[name] for name in self.takes if name in given})

    def _passes_over(self, name: str) -> bool:
        return name in self._ignores or "kernel" in self.takes


_recipes: Dict[str, Recipe] = {}
_loaded: List[Any] = []


def recipe(*names: str, ignores: Sequence[str] = ()) -> Callable[[Any], Any]:
    """For the named ops or overloads; by default, for the op with the function's name."""

    def add(function: Any) -> Any:
        _recipes.update(dict.fromkeys(names or [function.__name__], Recipe(function, ignores)))
        return function

    return add


def recipe_for(name: str, overload: str = "") -> Optional[Recipe]:
    if not _loaded:
        _loaded.extend([importlib.import_module("." + each, __name__) for each in _MODULES])
    return _recipes.get(name + "." + overload) or _recipes.get(name)


def gradients(
    function: Callable[..., Sequence[Any]], inputs: Sequence[Any], output_grads: Sequence[Any]
) -> List[Any]:
    """Of each input that is not None, by running the function again under autograd."""
    given = [None if each is None else each.detach().clone().requires_grad_() for each in inputs]
    pairs = [pair for pair in zip(function(*given), output_grads) if pair[1] is not None]
    wanted = [each for each in given if each is not None]
    outputs, grads = zip(*pairs)
    found = torch.autograd.grad(outputs, wanted, grads, allow_unused=True)
    filled = (torch.zeros_like(each) if grad is None else grad for each, grad in zip(wanted, found))
    return [None if each is None else next(filled) for each in given]


def by_channel(vector: Any, like: Any) -> Any:
    """Shaped to broadcast over the second dimension of a batch."""
    return vector.reshape([-1] + [1] * (like.dim() - 2))


def summed_by_channel(batch: Any) -> Any:
    return batch.sum([0, *range(2, batch.dim())])
