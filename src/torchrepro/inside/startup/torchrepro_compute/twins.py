"""From torch 2.1: a Python kernel takes the CUDA key, and a twin op keeps the real one callable.

The twin is private, and holds copies of the op's CUDA and CPU kernels. It lies in a namespace whose
ops take a Python number for a tensor, as the number that torch had wrapped.
"""

import ctypes
import os
import re
import threading
from typing import Any, Callable, Dict, List, Optional, Sequence

import torch

from torchrepro_compute import hook, layer
from torchrepro_compute.hiding import unseen
from torchrepro_compute.ops import Hookable, Op, hookable_in_other_layouts

_NAMESPACE = "nvprims"
_PREFIX = "torchrepro_twin_"
_KERNEL_FOR_KEY = "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE"
_BOXED_KERNEL_SIZE = 16  # a functor and a function
_REFERENCES_OFFSET = 8  # within a functor, after its table of methods
_POINTER_OFFSET = 16  # of the C++ object, within pybind's

_native = torch._C
_key = _native._dispatch_key_parse
_CUDA, _CPU = _key("CUDA"), _key("CPU")
_kernel_for_key = ctypes.PyDLL(os.path.join(torch.__path__[0], "lib", "libtorch_cpu.so"))[
    _KERNEL_FOR_KEY
]
_kernel_for_key.restype = ctypes.c_void_p
_kernel_for_key.argtypes = [ctypes.c_void_p, ctypes.c_uint16]


def _library(kind: str, namespace: str) -> Any:
    library = _native._dispatch_library(kind, namespace, "")
    # Never freed, since kernels can still be called while the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library


_twins = _library("FRAGMENT", _NAMESPACE)
_defining = threading.Lock()


def override(namespace: str, ops: Sequence[Hookable]) -> None:
    library = _library("IMPL", namespace)
    for each in ops:
        library.impl(each.name, _CUDA, unseen(_Twin(each).run))
    for each in hookable_in_other_layouts() if namespace == "aten" else ():
        library.impl(each.name, _key(each.cuda_key), unseen(_Twin(each).run))


def _kernel_address(name: str, overload: str, key: str) -> int:
    handle = _native._dispatch_find_schema_or_throw(name, overload)
    address: Any = id(handle) + _POINTER_OFFSET
    for _ in ("handle", "entry"):
        address = ctypes.c_void_p.from_address(address).value
    return int(_kernel_for_key(address, int(_key(key))))


class _Twin:
    def __init__(self, hookable: Hookable) -> None:
        self._hookable, schema = hookable, hookable.schema
        self._real = _kernel_address(schema.name, schema.overload_name, hookable.cuda_key)
        self._op: Optional[Op] = None

    def run(self, *args: Any, **keywords: Any) -> Any:
        op = self._op or self._defined()
        rest = zip(op.names[len(args) :], self._defaults[len(args) :])
        values = [*args, *(keywords.get(name, default) for name, default in rest)]
        on_cpu = self._on_cpu if self._hookable.cpu_key else None
        return hook.run(op, values, lambda: self._host_code(args, keywords), on_cpu)

    def _host_code(self, args: Sequence[Any], keywords: Dict[str, Any]) -> Any:
        try:
            return self._call(_CUDA, *args, **keywords)
        except Exception as error:
            if _PREFIX in str(error):
                layer.report("crash", "the hook could not pass on " + self._hookable.name)
            raise

    def _on_cpu(self, values: List[Any]) -> Any:
        op = self._op
        assert op
        keywords = dict(zip(op.names[op.positional :], values[op.positional :]))
        return self._call(_CPU, *values[: op.positional], **keywords)

    def _defined(self) -> Op:
        try:
            return self._define()
        except Exception:
            layer.report("crash", "the hook could not take on " + self._hookable.name)
            raise

    def _define(self) -> Op:
        """On first use, since a script calls few of the ops."""
        schema, cpu_key = self._hookable.schema, self._hookable.cpu_key
        with _defining:
            if self._op is None:
                name = _PREFIX + re.sub(r"\W", "__", self._hookable.name) + self._hookable.cuda_key
                _twins.define(name + "(" + str(schema).partition("(")[2])
                self._hold(name, "CUDA", self._real)
                if cpu_key:
                    self._hold(
                        name, "CPU", _kernel_address(schema.name, schema.overload_name, cpu_key)
                    )
                qualified = _NAMESPACE + "::" + name
                self._call: Callable[..., Any] = _native._get_operation_overload(qualified, "")[1]
                self._defaults = [argument.default_value for argument in schema.arguments]
                self._op = Op(schema)
            return self._op

    def _hold(self, name: str, key: str, kernel: int) -> None:
        _twins.impl(name, _key(key), torch.library.fallthrough_kernel)
        place = _kernel_address(_NAMESPACE + "::" + name, "", key)
        ctypes.memmove(place, kernel, _BOXED_KERNEL_SIZE)
        # The dispatcher gives up the copy's reference as the process ends, so it must have one.
        functor = ctypes.c_void_p.from_address(kernel).value
        if functor:
            ctypes.c_uint32.from_address(functor + _REFERENCES_OFFSET).value += 1
