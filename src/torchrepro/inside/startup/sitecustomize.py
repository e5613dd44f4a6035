"""Python imports this at start-up, so the script runs as itself and its ending is still seen."""

import atexit
import importlib
import json
import os
import platform
import sys
from contextlib import suppress
from typing import Any, Dict, Optional

from torchrepro_notes import describe, note, own_modules

# Taken out of the environment, so that the script's children do not report in its place.
_path = os.environ.pop("TORCHREPRO_ENDING", "")
_pid = os.getpid()
_print_exception = sys.excepthook


def _versions() -> Dict[str, str]:
    seen = {"python": platform.python_version()}
    torch: Any = sys.modules.get("torch")
    with suppress(Exception):
        seen["numpy"] = str(sys.modules["numpy"].__version__)
    with suppress(Exception):  # torch may be absent, or imported only halfway
        seen["torch"] = str(getattr(torch, "version", torch).__version__)  # scripts patch the other
        seen["cuda"] = str(torch.version.cuda)
        if torch.cuda._initialized:
            seen["cudnn"] = str(torch.backends.cudnn.version())
    return seen


def _is_the_script() -> bool:
    return bool(_path) and os.getpid() == _pid


def _write_ending(error: Optional[BaseException]) -> None:
    if _is_the_script():
        ending = {"exception": None if error is None else describe(error), "versions": _versions()}
        with suppress(OSError), open(_path, "w") as file:
            json.dump(ending, file)
    elif error is not None:
        note("raised", pid=os.getpid(), error=describe(error))
        if os.environ.get("TORCHREPRO_LAUNCHER") == str(os.getppid()):
            os.close(os.open(os.environ["TORCHREPRO_NOTES"] + ".rank-failed", os.O_CREAT))
    for path in own_modules():
        note("ran", file=path)


def _excepthook(kind: Any, error: BaseException, trace: Any) -> None:
    _write_ending(error)
    _print_exception(kind, error, trace)


if "TORCHREPRO_NOTES" in os.environ:
    for _watcher in ("needs", "files", "children", "dynamo"):
        importlib.import_module("torchrepro_" + _watcher).start()
    importlib.import_module("torchrepro_crash").start(_is_the_script())
    # Both: a script may replace the hook, and a crash during shutdown would skip the exit handler.
    sys.excepthook = _excepthook
    atexit.register(lambda: _write_ending(getattr(sys, "last_value", None)))

if "TORCHREPRO_CHANGES" in os.environ:
    importlib.import_module("torchrepro_changes").start()

if "TORCHREPRO_WANTS" in os.environ and "TORCHREPRO_UNFETCHED" in os.environ:
    _unfetched = json.loads(os.environ["TORCHREPRO_UNFETCHED"])
    importlib.import_module("torchrepro_unfetched").start(**_unfetched)

if "TORCHREPRO_NOTES" in os.environ and "TORCHREPRO_EQUAL_DRAWS" in os.environ:
    importlib.import_module("torchrepro_draws").start()

if "TORCHREPRO_NOTES" in os.environ and "TORCHREPRO_WATCH" in os.environ:
    importlib.import_module("torchrepro_meter").start(json.loads(os.environ["TORCHREPRO_WATCH"]))

if "TORCHREPRO_NOTES" in os.environ and "TORCHREPRO_UNTRACED" not in os.environ:
    for _watcher in ("tracing", "unseen"):
        importlib.import_module("torchrepro_" + _watcher).start()

if "TORCHREPRO_COMPUTE" in os.environ and os.environ.get("TORCHREPRO_CONTROL") != "no hook":
    importlib.import_module("torchrepro_compute").start()

if "TORCHREPRO_NOTES" in os.environ and "TORCHREPRO_CALLS" in os.environ:
    importlib.import_module("torchrepro_calls").start(json.loads(os.environ["TORCHREPRO_CALLS"]))

if "TORCHREPRO_TRACE" in os.environ:
    importlib.import_module("torchrepro_trace").start(os.environ["TORCHREPRO_TRACE"])
