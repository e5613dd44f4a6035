"""The native layer's bookkeeping: see debts.c, known.c, graphs.c and events.c."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

OWED, GUESSED, CAPTURED = 1, 2, 4

_library = ctypes.PyDLL("libcuda.so")  # these calls are too short to be worth releasing the GIL


def _function(name: str, returns: Any, *takes: Any) -> Any:
    function = _library["torchrepro_" + name]
    function.restype, function.argtypes = returns, takes
    return function


enter_op = _function("enter_op", c_bool)
start_host_code = _function("start_host_code", None, c_bool)
end_host_code = _function("end_host_code", c_int)
leave_op = _function("leave_op", c_bool, c_int)
note_computed = _function("note_computed", None)
note_read = _function("note_read", None)
is_all_known = _function("is_all_known", c_bool)
is_known = _function("is_known", c_bool, c_void_p, c_size_t)
set_known = _function("set_known", None, c_void_p, c_size_t, c_bool)
forget_device = _function("forget_device", None, c_int)
libraries_loaded = _function("libraries_loaded", c_size_t)
is_any_capture_open = _function("is_any_capture_open", c_bool)
captured_into = _function("captured_into", c_void_p)
graph_number = _function("graph_number", c_uint64, c_void_p)
steps_so_far = _function("steps_so_far", c_uint64)
add_step = _function("add_step", None, c_void_p, c_uint64, c_uint64)
set_replayer = _function("set_replayer", None, c_void_p)
can_reach = _function("can_reach", c_bool, c_void_p, c_size_t)
_report = _function("report", None, c_char_p, c_char_p)


def report(kind: str, detail: str) -> None:
    _report(kind.encode(), " ".join(detail.split()).encode("ascii", "replace"))
