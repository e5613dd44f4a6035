"""Has a crash leave its Python stacks and its native frames behind."""

import ctypes
import faulthandler
import glob
import os
import posix
import signal
from contextlib import suppress
from typing import Any

_STACKS_SIGNAL = signal.SIGRTMIN + 8
_LIBRARY = os.path.join(glob.escape(os.path.dirname(__file__)), "../native/built/*/libframes.so")


def frames_library() -> Any:
    """None on a processor that is not x86."""
    for path in glob.glob(_LIBRARY):
        with suppress(OSError):
            return ctypes.PyDLL(path)
    return None


def start(is_the_script: bool) -> None:
    notes, library = os.environ["TORCHREPRO_NOTES"], frames_library()
    if library is None:
        return
    with suppress(OSError):
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        stacks = posix.open(notes + ".crash-stacks", flags, 0o600)
        # `faulthandler.enable` is left for the script to call.
        faulthandler.register(_STACKS_SIGNAL, stacks, all_threads=True)
        path, script = os.fsencode(notes + ".crash"), os.getpid() if is_the_script else 0
        library.torchrepro_watch_for_crashes(path, script, _STACKS_SIGNAL)
