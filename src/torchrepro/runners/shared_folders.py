"""On a Mac the engine is in a virtual machine, which sees only some folders; the home is one."""

import shutil
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from platformdirs import user_cache_path

from torchrepro.files import scratch_folder
from torchrepro.resources import PACKAGE

_until_exit = ExitStack()
_copies: list[Path] = []
_copying = threading.Lock()


def as_the_engine_sees(path: Path) -> Path:
    """Our own files are copied there once, if we were installed elsewhere, as Homebrew does."""
    if sys.platform != "darwin" or not _is_hidden(path):
        return path
    return _copy_of_the_package() / path.relative_to(PACKAGE)


def _is_hidden(path: Path) -> bool:
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(Path.home())


def _copy_of_the_package() -> Path:
    with _copying:
        if not _copies:
            folder = _until_exit.enter_context(
                scratch_folder(user_cache_path("torchrepro") / "scratch")
            )
            ignore = shutil.ignore_patterns("__pycache__", "data")
            _copies.append(Path(shutil.copytree(PACKAGE, folder / "package", ignore=ignore)))
        return _copies[0]
