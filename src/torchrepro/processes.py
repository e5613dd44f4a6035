"""Helper programs that never outlive us."""

import ctypes
import platform
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def run_helper(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    on_tick: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[str]:
    """Run to the end, calling `on_tick` twice a second. If that raises, the helper is killed."""
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        preexec_fn=_die_with_parent,
    ) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=0.5)
                    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
                on_tick()
        finally:
            process.kill()


def runs_natively() -> bool:
    """Whether this machine can run a stack's programs outside a container."""
    return sys.platform == "linux" and platform.machine() == "x86_64"
