"""The functions that a library's symbol table names. The supervisor and the probe both use it."""

import bisect
import ctypes
import mmap
import os
import re
import struct
from contextlib import suppress
from operator import itemgetter
from typing import Dict, Iterable, Iterator, List, Optional, Tuple

_SECTION, _SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
_FULL_TABLE, _EXPORTED_TABLE = 2, 11
_FUNCTION, _SOURCE_FILE, _LOCAL = 2, 4, 0
_SAME_FILE_WITHIN = 100000  # bytes of code
# Old wheels hold NVIDIA's code in the same library. Only torch's own is ever touched.
_TORCHS_OWN = re.compile(rb"_ZZ*N[KR]*(2at|3c10|5torch|6caffe2|6fbgemm)|(_ZL?\d+)?TH[A-Z]")


# Its start, its size, and where its name and its source file's stand in the library. The last is
# 0 where the table does not say. A plain tuple, since a library has half a million.
Function = Tuple[int, int, int, int]


class Library:
    def __init__(self, path: str) -> None:
        self.functions: List[Function] = []
        self._starts: Optional[List[int]] = None
        # A crash's log is within the script's reach, so the path may be anything.
        with suppress(OSError, ValueError, IndexError, struct.error):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                self._bytes = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            self.functions = list(self._read())

    def starts_of_torchs_own(self) -> List[int]:
        match = _TORCHS_OWN.match
        return [start for start, _, name, _ in self.functions if match(self._bytes, name)]

    def describe(self, address: int) -> Tuple[str, str]:
        """The name and the source file of the function around an address. Either may be empty."""
        if self._starts is None:
            self.functions.sort(key=itemgetter(0))
            self._starts = [each[0] for each in self.functions]
        after = bisect.bisect(self._starts, address)
        start, size, name, _ = self.functions[after - 1] if after else (0, 0, 0, 0)
        if address - start >= size:
            return "", ""
        function = _demangled(self._text(name))
        # Only local functions have a file. An exported one takes that of the local one before it.
        for start, _, _, source in reversed(self.functions[max(after - 200, 0) : after]):
            if source and address - start < _SAME_FILE_WITHIN:
                return function, self._text(source).decode("utf-8", "replace")
        return function, ""

    def _text(self, start: int) -> bytes:
        return self._bytes[start : self._bytes.find(b"\0", start)]

    def _read(self) -> Iterator[Function]:
        if self._bytes[:5] != b"\x7fELF\x02":
            return
        start, count = struct.unpack_from("<Q12xH", self._bytes, 0x28)
        sections = [*_SECTION.iter_unpack(self._bytes[start : start + count * _SECTION.size])]
        tables = {each[1]: each for each in sections}
        table = tables.get(_FULL_TABLE) or tables.get(_EXPORTED_TABLE)
        if table is None:
            return
        names, source = sections[table[6]][4], 0
        entries = _SYMBOL.iter_unpack(self._bytes[table[4] : table[4] + table[5]])
        for name, kind, _, section, address, size in entries:
            if kind & 15 == _SOURCE_FILE:
                source = name and names + name
            elif kind & 15 == _FUNCTION and section and size:
                yield address, size, names + name, source if kind >> 4 == _LOCAL else 0


def named(lines: Iterable[str]) -> Iterator[Tuple[str, str, str]]:
    """The library, the function and the source file, for each line that frames.h wrote.

    Any other line takes the place of the function.
    """
    libraries: Dict[str, Library] = {}
    for line in lines:
        offset, _, path = line.partition(" ")
        if not re.fullmatch("[0-9a-f]{16}", offset):
            yield "", line, ""
            continue
        if path not in libraries:
            libraries[path] = Library(path)
        name, source = libraries[path].describe(int(offset, 16))
        yield os.path.basename(path) or "python", name[:2000], source


_demanglers: List["ctypes._NamedFuncPointer"] = []


def _demangled(symbol: bytes) -> str:
    with suppress(OSError, AttributeError):
        if not _demanglers:
            _demanglers.append(ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"])
            _demanglers[0].restype = ctypes.c_char_p
        if symbol.startswith(b"_Z"):
            symbol = _demanglers[0](symbol.partition(b".")[0], None, None, None) or symbol
    return symbol.decode("utf-8", "replace")
