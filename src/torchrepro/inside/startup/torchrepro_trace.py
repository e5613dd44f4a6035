"""Notes each library function the first time that the script runs it, for `explain`."""

import os
import sys
import threading
from typing import Any, Set

_PACKAGES = "site-packages/"


def start(path: str) -> None:
    # Written at once and unbuffered, since the script may die by a signal.
    log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    seen: Set[Any] = set()
    state = threading.local()

    def on_event(frame: Any, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name == "_find_and_load":  # what an import runs is not the script's doing
            step = {"call": 1, "return": -1}.get(event, 0)
            state.imports = max(getattr(state, "imports", 0) + step, 0)
        elif event == "call" and not getattr(state, "imports", 0):
            place = (code.co_filename, code.co_firstlineno)
            if place not in seen and _PACKAGES in place[0]:
                seen.add(place)
                os.write(
                    log, "{}:{}\n".format(place[0].rpartition(_PACKAGES)[2], place[1]).encode()
                )

    threading.setprofile(on_event)
    sys.setprofile(on_event)
