"""The caller's own interpreter, and whatever torch it has."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import StackInfo
from torchrepro.files import digest
from torchrepro.processes import run_helper
from torchrepro.resources import INSIDE
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store


@dataclass(frozen=True)
class HostSource:
    title: str = "host"

    def stack(self, store: Store, *, offline: bool) -> Stack:
        host = find_host_python()
        info = StackInfo(
            origin="host", torch=host.torch, python=host.version, lock=digest(host.pins)
        )
        return Stack(info, host.executable, (), pins=tuple(host.pins))


@dataclass(frozen=True)
class HostPython:
    executable: str
    version: str
    torch: str
    pins: list[str]


@cache
def find_host_python() -> HostPython:
    """Ours if it has torch, else the one on PATH, since a tool installer gives us our own."""
    chosen = os.environ.get("TORCHREPRO_HOST_PYTHON")
    names = [chosen] if chosen else [sys.executable, "python", "python3"]
    for executable in filter(None, map(shutil.which, names)):
        done = run_helper([executable, INSIDE / "describe_python.py"])
        if done.returncode == 0:
            return HostPython(executable, **json.loads(done.stdout.splitlines()[-1]))
    raise UnavailableError(
        f"The host stack needs a Python with torch, and {' or '.join(names)} has none. "
        "Activate that environment, or set TORCHREPRO_HOST_PYTHON to its interpreter."
    )
