"""The command line: parsing and printing only."""

import atexit
import errno
import gc
import io
import os
import signal
import sys

from typer.exceptions import TyperException

from torchrepro.cli.app import app
from torchrepro.cli.printing import fail
from torchrepro.errors import TorchreproError, UnavailableError

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    if sys.platform == "win32":
        fail("torchrepro runs on Linux and macOS. On Windows, run it inside WSL 2.", 125)
    # Imports leave many objects and no garbage. Searching them took a fifth of a short command.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a script's words may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up as for Ctrl-C
        signal.signal(number, signal.default_int_handler)
    try:
        status = app(prog_name="torchrepro", standalone_mode=False)
    except TorchreproError as error:
        fail(str(error), error.exit_code)
    except TyperException as error:
        error.show()  # type: ignore[attr-defined]
        fail(error.format_message(), error.exit_code, shown=True)
    except OSError as error:
        step = "Free some space" if error.errno == errno.ENOSPC else "Correct that"
        fail(f"{error}. {step}, then run the same command again.", UnavailableError.exit_code)
    except Exception as error:  # Python would exit 1, which means "reproduced"
        if os.environ.get("TORCHREPRO_DEBUG"):
            raise
        advice = "Please report it, with the output under TORCHREPRO_DEBUG=1."
        fail(f"internal error: {error!r}. {advice}", UnavailableError.exit_code)
    if status == _INTERRUPTED:
        print(message := "Interrupted. Finished probes are kept.", file=sys.stderr)
        fail(message, status, shown=True)
    sys.exit(status or 0)
