"""Running the command that was typed, with each kind of failure as a message and an exit code."""

import atexit
import ctypes
import errno
import gc
import io
import sys
from collections.abc import Callable
from contextlib import suppress

from typer.exceptions import TyperException

from torchrepro.cli.app import app
from torchrepro.cli.printing import fail
from torchrepro.errors import TorchreproError, UnavailableError, as_internal_error

_M_ARENA_MAX = -8


def run_command(is_interrupted: Callable[[], bool]) -> int:
    if sys.platform == "win32":
        fail("torchrepro runs on Linux and macOS. On Windows, run it inside WSL 2.", 125)
    # Imports leave many objects and no garbage. Searching them took a fifth of a short command.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    with suppress(AttributeError):  # glibc would keep a heap, never shrunk, for each of our threads
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a script's words may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(app(prog_name="torchrepro", standalone_mode=False) or 0)
    except TorchreproError as error:
        fail(str(error), error.exit_code)
    except TyperException as error:
        error.show()  # type: ignore[attr-defined]
        fail(error.format_message(), error.exit_code, shown=True)
    except OSError as error:
        step = "Free some space" if error.errno == errno.ENOSPC else "Correct that"
        fail(f"{error}. {step}, then run the same command again.", UnavailableError.exit_code)
    except Exception as error:  # Python would exit 1, which means "reproduced"
        if is_interrupted():
            raise
        fail(str(as_internal_error(error)), UnavailableError.exit_code)
