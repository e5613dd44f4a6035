"""Helper programs that never outlive us."""

import ctypes
import platform
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def _file_of(text: str) -> Iterator[IO[bytes] | int]:
    """`communicate` cannot go on with its input after a timeout, so that comes from a file."""
    if not text:
        yield subprocess.DEVNULL
        return
    with TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield file


def run_helper(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    given: str = "",
    on_tick: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[str]:
    """Run to the end, calling `on_tick` twice a second. If that raises, the helper is killed."""
    with (
        _file_of(given) as stdin,
        subprocess.Popen(
            command,
            env=env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            preexec_fn=_die_with_parent,
        ) as process,
    ):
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
