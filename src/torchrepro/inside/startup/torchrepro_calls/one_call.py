"""Writes one call, with its arguments, as a script of its own."""

import re
from typing import Any, Dict, List, Sequence

import torch

_MOST_LITERALS = 128  # elements; a larger tensor gets made-up values
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_HELPERS = {
    "waves": "def waves(*size):\n"
    "    return torch.ones(size, dtype=torch.float64).view(-1).cumsum(0).sin().view(size)\n",
    "strided": "def strided(values, stride):\n"
    "    room = 1 + sum(max(n - 1, 0) * step for n, step in zip(values.shape, stride))\n"
    "    return values.new_zeros(room).as_strided(values.shape, stride).copy_(values)\n",
}


class OneCall:
    """Raises for an argument that has no literal."""

    def __init__(
        self, name: str, args: Sequence[Any], keywords: Dict[str, Any], private: bool
    ) -> None:
        """With `private`, the data may be the user's own, so every tensor's values are made up."""
        self._private = private
        self._lines: List[str] = []
        self._names: Dict[int, str] = {}
        self._needing_gradients: List[str] = []
        self._call = self._call_of(name, args, keywords)

    def forward(self) -> str:
        return self._script(["print({})".format(self._call)])

    def backward(self, gives_several: bool, gradient: Any = None) -> str:
        given = "torch.ones_like(result)"
        if gradient is not None:
            given = self._tensor(gradient.detach().contiguous())
        return self._script(
            [
                "result = " + self._call + "[0]" * gives_several,
                "result.backward({})".format(given),
                "print({})".format(", ".join(each + ".grad" for each in self._needing_gradients)),
            ]
        )

    def _script(self, ending: List[str]) -> str:
        body = "\n".join(self._lines + ending) + "\n"
        head = ["from math import inf, nan\n"] if re.search(r"\b(inf|nan)\b", body) else []
        head += ["import torch\n"] + [text for name, text in _HELPERS.items() if name + "(" in body]
        if "waves(" in body:  # how the work is split may matter
            body = "torch.set_num_threads({})\n".format(torch.get_num_threads()) + body
        return "\n".join([*head, body])

    def _call_of(self, name: str, args: Sequence[Any], keywords: Dict[str, Any]) -> str:
        sources = [self._source(each) for each in args]
        sources += ["{}={}".format(key, self._source(each)) for key, each in keywords.items()]
        owner, _, method = name.rpartition(".")
        if method == "forward":
            return "{}({})".format(sources[0], ", ".join(sources[1:]))
        if owner != "torch.Tensor":
            call = "{}({})".format(name, ", ".join(sources))
            is_a_module = owner.startswith("torch.nn") and method[0].isupper()
            return "list({}.state_dict())".format(call) if is_a_module else call
        if method == "__setitem__":
            self._lines.append("{}[{}] = {}".format(*sources))
            return sources[0]
        if method.startswith("__") and method.strip("_") in _OPERATORS:
            return "{} {} {}".format(sources[0], _OPERATORS[method.strip("_")], sources[1])
        return "{}.{}({})".format(sources[0], method, ", ".join(sources[1:]))

    def _source(self, value: Any) -> str:
        if isinstance(value, (torch.Tensor, torch.nn.Module)):
            if id(value) not in self._names:
                self._define(value)
            return self._names[id(value)]
        is_data = isinstance(value, str) and len(value) > 20
        is_data |= isinstance(value, (list, tuple)) and (
            len(value) > 8 or float in map(type, value)
        )
        if is_data and self._private:
            raise TypeError("it may be the user's data")
        if isinstance(value, (list, tuple)) and len(value) <= _MOST_LITERALS:
            items = ", ".join(map(self._source, value))
            return (
                "[{}]".format(items)
                if isinstance(value, list)
                else "({}{})".format(items, "," * (len(value) == 1))
            )
        if isinstance(value, torch.device):
            return repr(str(value))
        if isinstance(value, (int, float, complex, str, slice, type(None), type(...))):
            return repr(value)
        if re.fullmatch(r"torch\.\w+", repr(value)):  # a dtype, a layout or a memory format
            return repr(value)
        raise TypeError("no literal for " + type(value).__name__)

    def _define(self, value: Any) -> None:
        is_a_tensor = isinstance(value, torch.Tensor)
        source = self._tensor(value) if is_a_tensor else "torch.nn." + repr(value)
        name = self._names[id(value)] = "x{}".format(len(self._names)) if is_a_tensor else "layer"
        if is_a_tensor and value.requires_grad:
            self._lines.append("{} = {}.requires_grad_()".format(name, source))
            self._needing_gradients.append(name)
        elif is_a_tensor:
            self._lines.append("{} = {}".format(name, source))
        else:
            self._lines.append("layer = {}.train({})".format(source, value.training))
            self._lines.append(
                "for each in layer.parameters():\n    each.data = waves(*each.shape).float()"
            )

    def _tensor(self, tensor: Any) -> str:
        size, plain = tuple(tensor.shape), tensor.detach()
        if plain.is_sparse:
            parts = self._tensor(plain._indices().contiguous()), self._tensor(plain._values())
            return "torch.sparse_coo_tensor({}, {}, {})".format(*parts, size)
        source = self._values(plain.cpu())
        source += "" if plain.device.type == "cpu" else ".to({!r})".format(str(plain.device))
        if plain.is_contiguous():
            return source
        steps = list(zip(size, plain.stride()))
        if any(step == 0 and length > 1 for length, step in steps):
            once = plain[tuple(slice(None if step else 1) for _, step in steps)]
            return "{}.expand{}".format(self._tensor(once), size)
        return "strided({}, {})".format(source, plain.stride())

    def _values(self, plain: Any) -> str:
        size, dtype = tuple(plain.shape), plain.dtype
        if not plain.numel():
            return "torch.zeros({}, dtype={})".format(size, dtype)
        for filler, value in (("zeros", 0), ("ones", 1)):
            if (
                "complex" not in str(dtype)
                and plain.numel() > 4
                and (plain.double() == value).all()
            ):
                return "torch.{}({}, dtype={})".format(filler, size, dtype)
        if plain.numel() <= _MOST_LITERALS and not self._private:
            return "torch.tensor({!r}, dtype={})".format(plain.tolist(), dtype)
        waves = "waves({})".format(", ".join(map(str, size)))
        if "float" in str(dtype) or "complex" in str(dtype):
            return "{}.to({})".format(waves, dtype)
        return "({}.abs() * {}).round().to({})".format(waves, int(plain.double().max()), dtype)
