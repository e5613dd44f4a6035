"""Watches for the parts that a stack lacks, where no stub of a library can.

Importing torch._dynamo, as every optimizer does, tries Triton and remembers the outcome. That alone
is let pass where it can decide nothing: with no GPU, and no package to clash with Triton's LLVM.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any, Callable, List, Optional

from torchrepro_notes import Watched, append, caller

_IMPORTS = {"importlib.*", "_frozen_importlib", "_frozen_importlib_external", "pkgutil"}
# Loaded once something is compiled. They go by what the earlier try of Triton found.
_COMPILERS = ("torch._inductor.compile_fx", "torch._inductor.graph", "torch.sparse._triton_ops")
# From torch 2.12, this puts kernels written in Python ahead of some CUDA kernels.
_OVERRIDES = "torch._native"

_log = os.environ["TORCHREPRO_WANTS"]


def start(lacks: List[str], has_packages: bool) -> None:
    finders: Any = sys.meta_path
    if "triton" in lacks:
        finders.insert(0, _TritonFinder(has_packages or "TORCHREPRO_GPU_COUNT" in os.environ))
    if "cuda" in lacks:
        finders.insert(0, _OverridesFinder())


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


class _TritonFinder:
    def __init__(self, on_any_try: bool) -> None:
        self.on_any_try = on_any_try

    def find_spec(self, name: str, *_: Any) -> Optional[ModuleSpec]:
        if name == "triton" and caller(_IMPORTS).f_code.co_name == "_register_triton_kernels":
            return ModuleSpec(name, None)  # CUDA's start only looks, and those kernels will ask
        if name in _COMPILERS or (name == "triton" and self._matters()):
            append(_log, "wants triton " + name + "\n")
        return None

    def find_distributions(self, context: Any = None) -> Any:
        if getattr(context, "name", None) == "triton" and self._matters():
            append(_log, "wants triton its version\n")
        return iter(())

    def _matters(self) -> bool:
        frame = caller(_IMPORTS)
        if _module_of(frame).startswith(_OVERRIDES):
            return "TORCHREPRO_GPU_COUNT" in os.environ
        while _module_of(frame).partition(".")[0] == "torch":
            if frame.f_code.co_name == "<module>":
                return self.on_any_try
            frame = frame.f_back
        return True


class _OverridesFinder:
    """Finds nothing. Each override keeps the CUDA kernel that it covers, and there is none."""

    def find_spec(self, name: str, *_: Any) -> None:
        library = sys.modules.get("torch.library")
        if name == _OVERRIDES and hasattr(library, "get_kernel"):
            Watched(library, "get_kernel", _getting_a_kernel)


def _getting_a_kernel(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    is_for_an_override = _module_of(caller(())).startswith(_OVERRIDES) and "CUDA" in args
    return None if is_for_an_override else function(*args, **keywords)
