"""Notes the files that were looked for in vain, and the folders that the script lists."""

import builtins
import io
import os
import posix
import sys
from typing import Any, Callable

from torchrepro_notes import Watched, caller, is_own, missing

_PLUMBING = {
    *("os", "posixpath", "genericpath", "pathlib.*", "glob", "shutil", "codecs"),
    *("configparser", "fileinput", "gzip"),
}
_NEVER_THE_USERS = ("/proc/", "/sys/", "/dev/", sys.prefix + "/")


def start() -> None:
    vars(io)["open"] = Watched(builtins, "open", _looking_for)
    for name in ("stat", "lstat"):
        Watched(os, name, _looking_for)
    for name in ("listdir", "scandir"):
        Watched(os, name, _listing)
    Watched(os, "access", _checking)


def _looking_for(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    try:
        return function(*args, **keywords)
    except FileNotFoundError as error:
        _missing(error.filename)
        raise


def _checking(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    allowed = function(*args, **keywords)
    if not allowed and args and not function(args[0], os.F_OK):
        _missing(args[0])
    return allowed


def _listing(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    folder = args[0] if args else keywords.get("path")
    if not isinstance(folder, int) and is_own(caller(_PLUMBING)):
        _ask("listing", folder or os.curdir)
    return _looking_for(function, *args, **keywords)


def _missing(path: Any) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    path = os.fsdecode(path)
    if is_own(caller(_PLUMBING)):
        _ask("file", path)
    elif "which" in _plumbing_frames():
        _note_program(os.path.basename(path))
    elif "-packages" not in path and not path.startswith((*_NEVER_THE_USERS, "<")):
        _note("file", path)


def _ask(what: str, path: Any) -> None:
    """For the script's own code, by what it called."""
    frames = _plumbing_frames()
    if "which" in frames:
        _note_program(os.path.basename(path))
    elif "_iglob" in frames:
        _note("pattern", frames["_iglob"].f_locals["pathname"])
    elif "glob" in frames or "rglob" in frames:
        names = (frames.get("rglob") or frames["glob"]).f_locals
        below = "**" if "rglob" in frames else ""
        _note("pattern", os.path.join(str(names.get("self")), below, str(names.get("pattern"))))
    elif not {"makedirs", "rmtree", "realpath", "resolve"} & set(frames):
        _note(what, path)


def _plumbing_frames() -> Any:
    """By function name, the outermost of each."""
    found, frame, last = {}, sys._getframe(), caller(_PLUMBING)
    while frame is not last and frame.f_back:
        # Ours would hold this in a cycle, and with it every caller's tensors.
        if frame.f_globals is not globals():
            found[frame.f_code.co_name] = frame
        frame = frame.f_back
    return found


def _note_program(name: str) -> None:
    """shutil.which misses in each folder ahead of the right one."""
    if not any(posix.access(os.path.join(folder, name), os.X_OK) for folder in os.get_exec_path()):
        missing("program", name, caller(_PLUMBING))


def _note(what: str, path: Any) -> None:
    try:
        name = os.path.abspath(os.fsdecode(path))
    except (OSError, TypeError, ValueError):
        return
    if not name.startswith(_NEVER_THE_USERS):
        missing(what, name, caller(_PLUMBING))
