"""Puts the hook between the dispatcher and the CUDA kernels: torch's, and those of extensions."""

import importlib
import threading
import warnings
from collections import defaultdict
from typing import Any, Dict, Iterable, List, Set

import torch

from torchrepro_compute import layer
from torchrepro_compute.hiding import unseen
from torchrepro_compute.ops import Hookable, hookable

_HAS_PYTHON_KERNELS = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 1)


def install(_: Any) -> None:
    schemas = torch._C._jit_get_all_schemas()
    _override(hookable(each for each in schemas if each.name.startswith("aten::")))
    layer.report("hooked", "ops")
    _Extensions({_namespace(each.name) for each in schemas}).watch()


def _namespace(name: str) -> str:
    return name.partition("::")[0]


def _override(ops: Iterable[Hookable]) -> None:
    method = importlib.import_module(
        "torchrepro_compute." + ("twins" if _HAS_PYTHON_KERNELS else "shim")
    )
    by_namespace: Dict[str, List[Hookable]] = defaultdict(list)
    for each in ops:
        by_namespace[_namespace(each.name)].append(each)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is being overridden
        for namespace, found in by_namespace.items():
            method.override(namespace, found)


class _Extensions:
    """However an extension is loaded, Python looks its ops up in `torch.ops` before it uses any."""

    def __init__(self, torchs_own: Set[str]) -> None:
        self._torchs_own = torchs_own
        self._hooked: Set[str] = set()
        self._libraries = layer.libraries_loaded()
        self._lock = threading.RLock()

    def watch(self) -> None:
        kind = torch._ops._OpNamespace
        look_up, catch_up = kind.__getattr__, unseen(self._catch_up)

        def __getattr__(namespace: Any, name: str) -> Any:
            if vars(namespace).get("name") not in self._torchs_own:
                catch_up()
            return look_up(namespace, name)

        kind.__getattr__ = __getattr__

    def _catch_up(self) -> None:
        with self._lock:
            if self._libraries == layer.libraries_loaded():
                return
            self._libraries = layer.libraries_loaded()
            try:
                schemas = torch._C._jit_get_all_schemas()
                found = hookable(e for e in schemas if _namespace(e.name) not in self._torchs_own)
                new = [each for each in found if each.name not in self._hooked]
                self._hooked.update(each.name for each in new)
                _override(new)
            except Exception as error:
                layer.report("uncomputed", "an extension's ops: {!r}".format(error))
