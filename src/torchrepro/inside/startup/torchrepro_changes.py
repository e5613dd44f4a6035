"""Gives some of a stack's Python files another text, in a process that has not yet loaded them."""

import json
import linecache
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from typing import Any, Callable, Dict, List, Optional

_SITE = "/site-packages/"

texts: Dict[str, str] = {}  # by the path within the site folder
loaded: List[str] = []
before_a_change: List[Callable[[], None]] = []  # called ahead of loading a file in `texts`
_usual_code = SourceFileLoader.get_code


def start() -> None:
    read()
    SourceFileLoader.get_code = _code  # type: ignore[method-assign,assignment]
    finders: Any = sys.meta_path
    finders.insert(0, _NewFiles())


def read() -> None:
    with open(os.environ["TORCHREPRO_CHANGES"], encoding="utf-8") as file:
        texts.clear()
        texts.update(json.load(file))


def _code(loader: Any, name: str) -> Any:
    path = loader.path.rpartition(_SITE)[2]
    while path in texts and before_a_change:
        before_a_change.pop()()
    loaded.append(path)
    if path not in texts:
        return _usual_code(loader, name)
    # With no date, so that TorchScript and tracebacks never go back to the file.
    linecache.cache[loader.path] = (0, None, texts[path].splitlines(True), loader.path)
    source = texts[path].encode("utf-8", "surrogateescape")
    return compile(source, loader.path, "exec", dont_inherit=True)


class _NewFiles:
    def find_spec(self, name: str, folders: Any = None, *_: Any) -> Optional[ModuleSpec]:
        for path in (name.replace(".", "/") + end for end in ("/__init__.py", ".py")):
            if path in texts and folders:
                file = next(iter(folders)).rpartition(_SITE)[0] + _SITE + path
                return None if os.path.exists(file) else spec_from_file_location(name, file)
        return None
