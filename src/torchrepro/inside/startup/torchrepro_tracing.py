"""Brings Python's events in the script's own files to the witness, from every thread."""

import ctypes
import glob
import os
import sys
import threading
from contextlib import suppress
from typing import Any, Callable, List, Optional, Set

import torchrepro_witness
from torchrepro_notes import is_own_file
from torchrepro_witness import own_file

_TOOL = 4  # of sys.monitoring's six, one that no debugger or profiler has by convention
_EVENTS = {"exception": 1, "line": 2, "opcode": 7}  # as the C API numbers them
_LIBRARY = os.path.join(glob.escape(os.path.dirname(__file__)), "../native/built/*/libtracer.so")

# torch.compile would take up our frames. Once it has loaded, this turns it off and on.
switch_compiler: Callable[[Any], Any] = id
entry_points: List[Any] = []
_thread_tracer: List[Any] = []  # empty where sys.monitoring covers every thread


def start() -> None:
    torchrepro_witness.start()
    if hasattr(sys, "monitoring"):
        _monitor(vars(sys)["monitoring"])
    else:
        resume = _native_tracer() or _plain_tracer
        threading.settrace(resume)
        sys.settrace(resume)
        _thread_tracer.append(resume)


def follow_autograd(node: Any) -> None:
    """Its threads start in C++, where Python gives them no tracer.

    They look up a node's `apply` to run a custom backward. That lookup leaves no frame behind.
    """
    apply = vars(node)["apply"]

    def bound(_: Any, instance: Any, kind: Any = None) -> Any:
        if sys.gettrace() is None:
            sys.settrace(_thread_tracer[0])
        return apply.__get__(instance, kind)

    if _thread_tracer:
        node.apply = type("TracingLookup", (), {"__get__": _entry_point(bound)})()


def _entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    def unseen(*args: Any) -> Any:
        switch = switch_compiler
        compiler = switch(None)
        try:
            return function(*args)
        finally:
            switch(compiler)

    entry_points.append(unseen)
    return unseen


def _monitor(monitoring: Any) -> None:
    """From Python 3.12, each line and instruction reports once and then runs at full speed."""
    events = monitoring.events

    def on_start(code: Any, _: int) -> Any:
        if is_own_file(code.co_filename):
            monitoring.set_local_events(_TOOL, code, events.LINE | events.INSTRUCTION)
        return monitoring.DISABLE

    def on_line(code: Any, line: int) -> Any:
        file, frame = own_file(code.co_filename), sys._getframe(2)
        file.on_line(frame, line)
        file.on_instruction(code, frame.f_lasti)  # Python drops that event along with the line's
        return monitoring.DISABLE

    def on_instruction(code: Any, offset: int) -> Any:
        own_file(code.co_filename).on_instruction(code, offset)
        return monitoring.DISABLE

    def on_raise(code: Any, _: int, error: BaseException) -> None:
        if is_own_file(code.co_filename):
            own_file(code.co_filename).on_error(error, error.__traceback__)

    monitoring.use_tool_id(_TOOL, "torchrepro")
    monitoring.register_callback(_TOOL, events.PY_START, _entry_point(on_start))
    monitoring.register_callback(_TOOL, events.LINE, _entry_point(on_line))
    monitoring.register_callback(_TOOL, events.INSTRUCTION, _entry_point(on_instruction))
    monitoring.register_callback(_TOOL, events.RAISE, _entry_point(on_raise))
    monitoring.set_events(_TOOL, events.PY_START | events.RAISE)


@_entry_point
def _on_event(frame: Any, event: int, raised: Any) -> None:
    file, line = own_file(frame.f_code.co_filename), frame.f_lineno
    if event == _EVENTS["exception"]:
        file.on_error(raised[1], raised[2])
    elif not hasattr(frame, "f_trace_opcodes"):  # Python 3.6
        file.on_line(frame, line)
        file.take_whole(line)
    else:
        if event == _EVENTS["line"]:
            file.on_line(frame, line)
        else:
            file.on_instruction(frame.f_code, frame.f_lasti)
        frame.f_trace_opcodes = file.is_worth_a_look(frame.f_code, line)


class _SettledLines(dict):  # type: ignore[type-arg]
    @_entry_point
    def __missing__(self, path: str) -> Optional[Set[int]]:
        self[path] = settled = own_file(path).settled if is_own_file(path) else None
        return settled


def _native_tracer() -> Optional[Callable[..., None]]:
    """A trace function that hands its thread to tracer.c. None on a processor that is not x86."""
    for path in glob.glob(_LIBRARY):
        with suppress(OSError):
            library = ctypes.PyDLL(path)
            listen, trace = library.torchrepro_listen, library.torchrepro_trace_this_thread
            listen.restype = trace.restype = None
            listen(ctypes.py_object(_SettledLines()), ctypes.py_object(_on_event))
            return _resuming(trace)
    return None


def _resuming(trace_this_thread: Callable[[Any], None]) -> Callable[..., None]:
    @_entry_point
    def resume(*_: Any) -> None:
        trace_this_thread(ctypes.py_object(resume))

    return resume


@_entry_point
def _plain_tracer(frame: Any, event: str, argument: Any) -> Any:
    if not is_own_file(frame.f_code.co_filename):
        return None
    if event in _EVENTS:
        _on_event(frame, _EVENTS[event], argument)
    return _plain_tracer
