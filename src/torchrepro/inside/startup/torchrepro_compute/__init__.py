"""Gives virtual GPUs values. Each op runs its real CUDA host code, and is then redone on the CPU.

This module only waits for imports. The others load once torch has.
"""

import importlib
import sys
from typing import Any, Callable, Dict, List, Optional, Tuple

# After a module has been imported, the `install` of which of ours is called.
_AFTER = {
    "torch": "install",
    "triton.compiler.compiler": "compiled",
    "torch._inductor.runtime.triton_heuristics": "compiled",
    "torch._inductor.runtime.static_cuda_launcher": "compiled",
    "torch._inductor.runtime.static_triton_launcher": "compiled",
}


def start() -> None:
    finders: Any = sys.meta_path
    finders.insert(0, _Finder(dict(_AFTER)))


class _Finder:
    """Finds what the next finder does, and adds a step to its loading."""

    def __init__(self, after: Dict[str, str]) -> None:
        self._after = after
        self._due: List[Tuple[str, Any]] = []

    def find_spec(self, name: str, path: Optional[List[str]] = None, target: Any = None) -> Any:
        if name not in self._after:
            return None
        others: List[Any] = [each for each in sys.meta_path if hasattr(each, "find_spec")]
        specs = (each.find_spec(name, path, target) for each in others if each is not self)
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader.exec_module = self._then_install(spec.loader.exec_module)
        return spec

    def _then_install(self, execute: Callable[[Any], None]) -> Callable[[Any], None]:
        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ in self._after:
                self._due.append((self._after.pop(module.__name__), module))
            while self._due and "torch" not in self._after:  # Triton may be imported first
                _install(*self._due.pop())

        return exec_module


def _install(name: str, module: Any) -> None:
    """Without the hook kernels are skipped and their results unknown, which is still sound."""
    from torchrepro_compute import layer

    try:
        importlib.import_module("torchrepro_compute." + name).install(module)
    except Exception as error:
        layer.report("uncomputed", "the ops of {}: {!r}".format(module.__name__, error))
