"""Records each call that a script makes to torch, so that two releases' calls can be compared.

This module only waits for torch to be imported. The others load once it has been.
"""

import importlib
import os
import sys
import threading
from typing import Any, Callable, Dict, List

from torchrepro_notes import Watched, is_own_file


def start(wanted: Dict[str, Any]) -> None:
    if os.environ.get("RANK", "0") != "0" or os.environ.get("LOCAL_RANK", "0") != "0":
        return
    wrappers: List[Any] = []
    under_way: List[str] = []

    def importing(load: Callable[..., Any], name: str, *rest: Any) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        if under_way or name in sys.modules or not is_main or _is_the_scripts(name):
            return load(name, *rest)
        under_way.append(name)
        try:
            if wrappers:  # libraries make tables of torch's functions as they load
                with wrappers[0].taken_off():
                    return load(name, *rest)
            module = load(name, *rest)
            if "torch" in sys.modules:
                wrappers.append(importlib.import_module(__name__ + ".wrapping").install(wanted))
            return module
        finally:
            under_way.pop()

    Watched(sys.modules["_frozen_importlib"], "_find_and_load", importing)


def _is_the_scripts(module: str) -> bool:
    places = (os.path.join(os.path.abspath(each), module.partition(".")[0]) for each in sys.path)
    own = filter(is_own_file, places)
    return any(os.path.isdir(each) or os.path.isfile(each + ".py") for each in own)
