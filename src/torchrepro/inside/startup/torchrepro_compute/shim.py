"""Torch 1.9 to 2.0: joins the hook to shim.cpp, which is built for each release."""

from typing import Any, Callable, List, Optional, Sequence

import torch
import torchrepro_shim as native

from torchrepro_compute import hook, tensors
from torchrepro_compute.hiding import unseen
from torchrepro_compute.ops import Hookable, Op

_NARROW_TYPES = {5: torch.float16, 15: torch.bfloat16}  # these releases pass a dtype as a number


def override(namespace: str, ops: Sequence[Hookable]) -> None:
    tensors.from_memory = native.from_memory
    handlers = [
        (each.schema.name, each.schema.overload_name, unseen(_Handler(each).run)) for each in ops
    ]
    native.override_kernels(namespace, handlers)


def _unpacked(results: List[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


class _Handler:
    def __init__(self, hookable: Hookable) -> None:
        self._schema, self._has_cpu_kernel = hookable.schema, bool(hookable.cpu_key)
        self._op: Optional[Op] = None

    def run(self, values: List[Any], host_code: Callable[[], List[Any]]) -> Optional[List[Any]]:
        """The results, unless they are the ones that the host code has left on the stack."""
        op = self._op = self._op or Op(self._schema)
        for place, name in enumerate(op.names):
            if name.endswith("dtype"):
                values[place] = _NARROW_TYPES.get(values[place], values[place])
        left: List[Any] = []

        def run_host_code() -> Any:
            left.append(_unpacked(host_code()))
            return left[0]

        result = hook.run(op, values, run_host_code, self._on_cpu if self._has_cpu_kernel else None)
        if left and result is left[0]:
            return None
        return list(result) if isinstance(result, tuple) else [result]

    def _on_cpu(self, values: List[Any]) -> Any:
        return _unpacked(native.call_on_cpu(self._schema.name, self._schema.overload_name, values))
