"""Python imports this at start-up, so the script runs as itself and its ending is still seen."""

import atexit
import importlib
import json
import os
import platform
import sys
import traceback
from contextlib import suppress
from typing import Any, Dict, Optional

_KEPT_CHARACTERS = 8000  # at each end of a message or traceback

# Taken out of the environment, so that the script's children do not report in its place.
_path = os.environ.pop("TORCHREPRO_ENDING", None)
_pid = os.getpid()
_print_exception = sys.excepthook


def _shortened(text: str) -> str:
    if len(text) <= 2 * _KEPT_CHARACTERS:
        return text
    return text[:_KEPT_CHARACTERS] + "\n[...]\n" + text[-_KEPT_CHARACTERS:]


def _versions() -> Dict[str, str]:
    seen = {"python": platform.python_version()}
    torch: Any = sys.modules.get("torch")
    with suppress(Exception):  # torch may be absent, or imported only halfway
        seen["torch"] = str(torch.__version__)
        seen["cuda"] = str(torch.version.cuda)
        if torch.cuda._initialized:
            seen["cudnn"] = str(torch.backends.cudnn.version())
    return seen


def _describe(error: BaseException) -> Dict[str, str]:
    message = "<unprintable>"
    with suppress(Exception):
        message = str(error)
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return {
        "type": type(error).__name__,
        "message": _shortened(message),
        "traceback": _shortened(text),
    }


def _write_ending(error: Optional[BaseException]) -> None:
    if _path and os.getpid() == _pid:
        ending = {"exception": None if error is None else _describe(error), "versions": _versions()}
        with suppress(OSError), open(_path, "w") as file:
            json.dump(ending, file)


def _excepthook(kind: Any, error: BaseException, trace: Any) -> None:
    _write_ending(error)
    _print_exception(kind, error, trace)


if "TORCHREPRO_TRACE" in os.environ:
    importlib.import_module("torchrepro_trace").start(os.environ["TORCHREPRO_TRACE"])

if _path:
    # Both: a script may replace the hook, and a crash during shutdown would skip the exit handler.
    sys.excepthook = _excepthook
    atexit.register(lambda: _write_ending(getattr(sys, "last_value", None)))
