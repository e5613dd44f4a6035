"""Notes which of the script's own lines run, and each error that is raised into them.

A line can hold work that does not run, as in `if flag: work()`. So each call and operator on it is
a step, and is noted too.
"""

import dis
import inspect
import os
from contextlib import suppress
from json import dumps
from types import CodeType
from typing import Any, Callable, Dict, Iterator, List, Set, Tuple

from torchrepro_notes import Watched, append, caller, describe, is_own_file

_LOG = os.environ["TORCHREPRO_NOTES"] + ".witness"
_WORK = ("CALL", "BINARY_", "INPLACE_")
_NO_WORK = ("CALL_FINALLY", "CALL_INTRINSIC")
_READERS_OF_SOURCE = ("torch.jit", "torch._sources", "torch._utils_internal", "triton", "numba")
_MOST_MESSAGES = 20  # of one type at one line
_MOST_LOOKS = 5000  # at a line whose last steps never come, since each look takes time

_files: Dict[str, "OwnFile"] = {}


def start() -> None:
    Watched(inspect, "getsourcelines", _giving_source)


def own_file(path: str) -> "OwnFile":
    return _files.get(path) or _files.setdefault(path, OwnFile(path))


class OwnFile:
    def __init__(self, path: str) -> None:
        self.settled: Set[int] = set()  # the lines that have nothing more to tell
        self._path = path
        self._codes: List[CodeType] = []  # so that their ids stay theirs
        self._steps: Dict[int, Dict[int, Tuple[int, int]]] = {}  # by code and offset: line, number
        self._counts: Dict[int, int] = {}  # of steps, by line
        self._wanted: Dict[Tuple[int, int], Set[int]] = {}  # the steps, by code and line
        self._taken: Dict[int, Set[int]] = {}
        self._looks: Dict[int, int] = {}
        self._optional_steps: Set[Tuple[int, bool]] = set()
        self._messages: Dict[Tuple[int, type], Set[str]] = {}

    def on_line(self, frame: Any, line: int) -> None:
        code = frame.f_code
        if code.co_name == "<module>" and id(code) not in self._steps:
            self._read(code, frame.f_globals.get("__name__") == "__main__")
        if id(code) not in self._steps or line not in self._counts:  # as in a copy by torch.fx
            self.take_whole(line)
        elif line not in self._taken:
            self._taken[line] = set()
            self._log(line=line, steps=self._counts[line])

    def on_instruction(self, code: CodeType, offset: int) -> None:
        line, step = self._steps.get(id(code), {}).get(offset, (0, 0))
        if line and line not in self.settled and step not in self._taken.setdefault(line, set()):
            self._taken[line].add(step)
            self._log(line=line, steps=self._counts[line], step=step)
            if len(self._taken[line]) == self._counts[line]:
                self.settled.add(line)

    def is_worth_a_look(self, code: CodeType, line: int) -> bool:
        """Whether its instructions should still be followed. A lambda shares its caller's line."""
        if self._wanted.get((id(code), line), set()) <= self._taken.get(line, set()):
            return False
        self._looks[line] = self._looks.get(line, 0) + 1
        if self._looks[line] > _MOST_LOOKS:
            self.settled.add(line)
        return line not in self.settled

    def take_whole(self, line: int) -> None:
        if line and line not in self.settled:
            self.settled.add(line)
            self._log(line=line)

    def on_optional_step(self, line: int, was_taken: bool) -> None:
        """For a call that torch may turn into nothing."""
        if (line, was_taken) not in self._optional_steps:
            self._optional_steps.add((line, was_taken))
            self._log(optional_step=line, was_taken=was_taken)

    def on_error(self, error: Any, trace: Any) -> None:
        if not isinstance(error, Exception) or trace is None:
            return
        with suppress(Exception):
            messages = self._messages.setdefault((trace.tb_lineno, type(error)), set())
            if len(messages) < _MOST_MESSAGES and str(error) not in messages:
                messages.add(str(error))
                kinds = [kind.__name__ for kind in type(error).__mro__]
                self._log(error=describe(error, trace), kinds=kinds)

    def _read(self, module: CodeType, is_main: bool) -> None:
        """Numbers the steps of each line, alike in every process."""
        numbers: Dict[int, Dict[object, int]] = {}
        for index, code in enumerate(codes_in(module)):
            self._codes.append(code)
            steps = self._steps[id(code)] = {}
            for line, each in _work_in(code):
                # Python copies some code, as that of a `finally`. From 3.11, copies can be told.
                name = getattr(each, "positions", None) or (index, each.offset)
                known = numbers.setdefault(line, {})
                steps[each.offset] = line, known.setdefault(name, len(known))
                self._wanted.setdefault((id(code), line), set()).add(known[name])
        self._counts = {line: len(known) for line, known in numbers.items()}
        self._log(is_main=is_main, lines_with_steps=sorted(numbers))

    def _log(self, **entry: Any) -> None:
        append(_LOG, dumps(dict(entry, file=self._path)) + "\n")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _work_in(code: CodeType) -> List[Tuple[int, Any]]:
    """Each instruction with its line, but for those that only lead to a `raise`."""
    starts, line = dict(dis.findlinestarts(code)), 0
    work: List[Tuple[int, Any]] = []
    since_a_jump = 0
    for each in dis.get_instructions(code):
        line = starts.get(each.offset, line) or 0
        if each.is_jump_target or "JUMP" in each.opname:
            since_a_jump = len(work)
        if each.opname == "RAISE_VARARGS":
            work[since_a_jump:] = [step for step in work[since_a_jump:] if step[0] != line]
        elif line and each.opname.startswith(_WORK) and not each.opname.startswith(_NO_WORK):
            work.append((line, each))
    return work


def _giving_source(function: Callable[..., Any], thing: Any) -> Any:
    """TorchScript and Triton compile a function from its text, and Python never runs it."""
    lines, first = function(thing)
    reader = caller({"inspect"})
    if reader and str(reader.f_globals.get("__name__")).startswith(_READERS_OF_SOURCE):
        with suppress(Exception):
            path = inspect.getfile(inspect.unwrap(thing))
            for line in range(first, first + len(lines)) if first and is_own_file(path) else ():
                own_file(path).take_whole(line)
    return lines, first
