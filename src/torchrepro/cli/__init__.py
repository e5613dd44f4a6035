"""The command line: parsing and printing only."""

import atexit
import errno
import gc
import io
import os
import signal
import sys

from torchrepro.errors import TorchreproError, UnavailableError
from torchrepro.text import printable


def main() -> None:
    if sys.platform == "win32":
        _fail("torchrepro runs on Linux and macOS. On Windows, run it inside WSL 2.", 125)
    # Imports make many objects and no garbage; looking for it took a tenth of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # spares a scan of every package
    from torchrepro.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a script's words may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up as for Ctrl-C
        signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="torchrepro")
    except TorchreproError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        step = "Free some space" if error.errno == errno.ENOSPC else "Correct that"
        _fail(f"{error}. {step}, then run the same command again.", UnavailableError.exit_code)
    except Exception as error:  # Python would exit 1, which means "reproduced"
        if os.environ.get("TORCHREPRO_DEBUG"):
            raise
        advice = "Please report it, with the output under TORCHREPRO_DEBUG=1."
        _fail(f"internal error: {error!r}. {advice}", UnavailableError.exit_code)
    except SystemExit as ending:
        if ending.code == 128 + signal.SIGINT:
            print("Interrupted. Finished probes are kept.", file=sys.stderr)
        raise


def _fail(message: str, exit_code: int) -> None:
    print(f"torchrepro: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)
