"""The `host` stack: the caller's own interpreter and whatever torch it has."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache

from torchrepro.errors import UnavailableError
from torchrepro.processes import run_helper
from torchrepro.resources import INSIDE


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
