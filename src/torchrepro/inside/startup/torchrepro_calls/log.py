"""The log of calls. A call's beginning is written before it runs, since it may crash."""

import json
import os
import sys
from typing import Any, Dict, List, Optional, Tuple

import torchrepro_trace
from torchrepro_notes import append, is_own

from torchrepro_calls.entered import Breakpoints
from torchrepro_calls.summaries import Summariser

_MOST_CALLS = 3000  # after these, only calls that raise are written
_MOST_ELEMENTS = 10**9

Place = Tuple[str, int]


def own_place() -> Optional[Place]:
    frame: Any = sys._getframe()
    while frame and not is_own(frame):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


class Log:
    def __init__(self, wanted: Dict[str, Any]) -> None:
        self.summarise = Summariser(bool(wanted.get("reads_cuda")))
        self.enclosing: List[int] = []  # the calls that are under way
        self._path = os.environ["TORCHREPRO_NOTES"] + ".calls"
        self._focus, self._count = wanted.get("focus", ()), 0
        self._script_of = wanted.get("script_of")
        self._breakpoints: Optional[Breakpoints] = None
        self._writer: Optional[int] = None

    def is_ours(self) -> bool:
        """It belongs to the first process that makes a call."""
        if self._writer is None:
            try:
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
                self._writer = os.getpid()
            except OSError:
                self._writer = 0
        return self._writer == os.getpid()

    def next_number(self) -> int:
        self._count += 1
        return self._count

    def keeps(self, number: int) -> bool:
        if self._focus:
            return number in self._focus
        return number <= _MOST_CALLS and self.summarise.elements_read < _MOST_ELEMENTS

    def begin(self, number: int, name: str, place: Place, **details: Any) -> None:
        within = self.enclosing[-1] if self.enclosing else 0
        self.write(number, name=name, file=place[0], line=place[1], within=within, **details)

    def watch(self, number: int) -> None:
        """Notes the functions that are entered from now on, if this call is in focus."""
        if number in self._focus:
            self._breakpoints = self._breakpoints or Breakpoints()
            self._breakpoints.set(number)
        if number == self._script_of:  # a backward step's Python is that of its forward call
            torchrepro_trace.start(os.path.join(os.path.dirname(self._path), "trace"))

    def stop_watching(self, number: int) -> None:
        if number == self._script_of:
            sys.setprofile(None)
        if self._breakpoints and number in self._focus:
            self._breakpoints.clear()

    def write(self, number: int, **details: Any) -> None:
        append(self._path, json.dumps(dict(details, number=number)) + "\n")
