"""Which of torch's native functions a call enters."""

import ctypes
import os
import re
from array import array
from typing import Dict

from torchrepro_crash import frames_library
from torchrepro_symbols import Library

_TORCHS_LIBRARY = re.compile(r"/torch/lib/lib(torch|caffe2|c10)\w*\.so")


class Breakpoints:
    def __init__(self) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        self._log = os.open(os.environ["TORCHREPRO_NOTES"] + ".entered", flags, 0o600)
        self._native = frames_library()
        starts = {
            base + start
            for path, base in _torchs_libraries().items()
            for start in Library(path).starts_of_torchs_own()
        }
        self._starts = array("Q", sorted(starts))
        address, count = self._starts.buffer_info()
        if self._native:
            prepare = self._native.torchrepro_prepare_breakpoints
            prepare.restype = ctypes.c_bool
            if not prepare(ctypes.c_void_p(address), ctypes.c_size_t(count), self._log):
                self._native = None

    def set(self, call: int) -> None:
        if self._native:
            os.write(self._log, "call {}\n".format(call).encode())
            self._native.torchrepro_set_breakpoints(True)

    def clear(self) -> None:
        if self._native:
            self._native.torchrepro_set_breakpoints(False)


def _torchs_libraries() -> Dict[str, int]:
    """By path, the address at which each was loaded."""
    found: Dict[str, int] = {}
    with open("/proc/self/maps", errors="surrogateescape") as mappings:
        for fields in (line.rstrip("\n").split(None, 5) for line in mappings):
            if _TORCHS_LIBRARY.search(fields[-1]):
                found.setdefault(fields[-1], int(fields[0].partition("-")[0], 16))
    return found
