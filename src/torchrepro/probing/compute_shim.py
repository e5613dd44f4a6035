"""The small library that lets virtual GPUs compute on torch 1.9 to 2.0, as a layer."""

import base64
import json
from collections.abc import Callable

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import GpuInfo, StackInfo
from torchrepro.files import digest, sha256_of
from torchrepro.gpus.modes import series_of
from torchrepro.resources import INSIDE
from torchrepro.stacks.store import Layer, Site
from torchrepro.text import one_line

BUILDER = "build_shim.py"
BUILD_SECONDS = 900

_SOURCES = (BUILDER, "startup/torchrepro_compute/shim.cpp")
_FIRST_WITH_PYTHON_KERNELS = (2, 1)
_SIZE = 1_000_000


def needs_shim(stack: StackInfo, gpu: GpuInfo) -> bool:
    return gpu.computes and series_of(stack.torch) < _FIRST_WITH_PYTHON_KERNELS


def shim_layer(stack: StackInfo, run_builder: Callable[[], bytes]) -> Layer:
    sources = [sha256_of(INSIDE / name) for name in _SOURCES]
    key = digest(sources, stack.python, stack.torch, stack.torch_sha256 or stack.lock)

    def build(site: Site) -> None:
        reply = json.loads(run_builder().splitlines()[-1])
        if "library" not in reply:
            lines = reply["errors"].splitlines() or [""]
            first = next((line for line in lines if "error" in line), lines[0])
            raise UnavailableError(f"It did not compile: {one_line(first)}")
        (site.target / "torchrepro_shim.so").write_bytes(base64.b64decode(reply["library"]))

    title = f"the virtual GPUs' shim for torch {stack.torch}"
    return Layer(f"shim-{key[:12]}", title, {key: _SIZE}, build)
