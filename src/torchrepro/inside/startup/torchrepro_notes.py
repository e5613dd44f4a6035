"""What the watchers share: a log that outlives a crash, and the question of whose code asked."""

import json
import os
import sys
from contextlib import suppress
from traceback import format_exception
from typing import Any, Callable, Collection, Dict, Set

_KEPT_CHARACTERS = 8000  # at each end of a message or traceback
_MOST_OF_A_KIND = 200  # in one process

_path = os.environ.get("TORCHREPRO_NOTES", "")
_own_folder = os.path.join(os.path.dirname(_path), "work", "")
_written: Dict[Any, Set[str]] = {}
# Taken now, since a test may mock any of them.
_open, _write, _close, _dumps = os.open, os.write, os.close, json.dumps


def note(kind: str, **details: Any) -> None:
    line = _dumps(dict(details, note=kind)) + "\n"
    earlier = _written.setdefault((kind, details.get("what"), details.get("own")), set())
    if line in earlier or ("pid" not in details and len(earlier) >= _MOST_OF_A_KIND):
        return
    earlier.add(line)
    append(_path, line)


def append(path: str, line: str) -> None:
    try:
        # Opened each time: scripts close descriptors that they do not know.
        log = _open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            _write(log, line.encode())
        finally:
            _close(log)
    except OSError:
        pass


def is_own_file(path: str) -> bool:
    """Before 3.9, Python leaves the path of `python train.py` relative."""
    return path.startswith(_own_folder) or (path.endswith(".py") and path[0] not in "/<")


def own_modules() -> Dict[str, Any]:
    """By path."""
    found = {}
    for module in list(sys.modules.values()):
        with suppress(Exception):  # by its dict, since lazy modules import on any attribute
            path = object.__getattribute__(module, "__dict__")["__file__"]
            if is_own_file(path):
                found[path] = module
    return found


def missing(what: str, name: str, frame: Any) -> None:
    """`frame` asked for it. If that is the script's own, its line goes along."""
    own = is_own(frame)
    note("missing", what=what, name=name, own=own, line=frame.f_lineno if own else 0)


def caller(through: Collection[str]) -> Any:
    """The nearest frame outside the watchers and the modules or packages in `through`."""
    frame: Any = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        passes = module in through or module.partition(".")[0] + ".*" in through
        if not passes and not module.startswith("torchrepro_"):
            break
        frame = frame.f_back
    return frame


def is_own(frame: Any) -> bool:
    return frame is not None and is_own_file(frame.f_code.co_filename)


def own_place() -> str:
    """The script's innermost on this thread's stack, as path:line; or nothing."""
    frame: Any = sys._getframe()
    while frame and not is_own(frame):
        frame = frame.f_back
    return "{}:{}".format(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def place_for_the_layer() -> bytes:
    """The GPU layer calls this from C."""
    return os.fsencode(own_place().replace(_own_folder, "", 1))


def describe(
    error: BaseException, trace: Any = None, kept: int = _KEPT_CHARACTERS
) -> Dict[str, str]:
    try:
        message = str(error)
    except Exception:
        message = "<unprintable>"
    text = "".join(format_exception(type(error), error, trace or error.__traceback__))
    return {
        "type": type(error).__name__,
        "message": _shortened(message, kept),
        "traceback": _shortened(text, kept),
    }


def _shortened(text: str, kept: int) -> str:
    if len(text) <= 2 * kept:
        return text
    return text[:kept] + "\n[...]\n" + text[-kept:]


class Watched:
    """A function, with `around(function, *args)` called in its place.

    Audit hooks would be neater, but Python 3.7 has none and no Python has one for stat or waitpid.
    This is no function itself, since pathlib puts os.stat in a class, where it must not bind.
    """

    def __init__(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        self.__wrapped__ = getattr(owner, name)
        self.__doc__ = self.__wrapped__.__doc__
        self._owner, self._name, self._around = owner, name, around
        setattr(owner, name, self)
        for supported in (value for key, value in vars(os).items() if key.startswith("supports_")):
            if isinstance(supported, set) and self.__wrapped__ in supported:
                supported.add(self)

    def __call__(*args: Any, **keywords: Any) -> Any:
        self, *rest = args
        return self._around(self.__wrapped__, *rest, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        return eval, ("__import__({!r}).{}".format(self._owner.__name__, self._name),)

    def remove(self) -> None:
        """From its owner, and from those of the script's modules that imported it by name."""
        own = [vars(module) for module in own_modules().values()]
        for names in (vars(self._owner), *own):
            names.update({name: self.__wrapped__ for name, value in names.items() if value is self})
