"""The functions that a library's symbol table names. The supervisor and the probe both use it."""

import bisect
import ctypes
import mmap
import os
import re
import struct
from contextlib import suppress
from typing import Dict, Iterable, Iterator, List, NamedTuple, Tuple

_SECTION, _SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
_FULL_TABLE, _EXPORTED_TABLE = 2, 11
_FUNCTION, _SOURCE_FILE, _LOCAL = 2, 4, 0
_SAME_FILE_WITHIN = 100000  # bytes of code
# Old wheels hold NVIDIA's code in the same library. Only torch's own is ever touched.
_TORCHS_OWN = re.compile(rb"_ZZ*N[KR]*(2at|3c10|5torch|6caffe2|6fbgemm)|(_ZL?\d+)?TH[A-Z]")


class Function(NamedTuple):
    start: int
    size: int
    name: int  # where its name stands in the library
    source: int  # and its source file's; 0 where the table does not say


class Library:
    def __init__(self, path: str) -> None:
        self.functions: List[Function] = []  # by address
        # A crash's log is within the script's reach, so the path may be anything.
        with suppress(OSError, ValueError, IndexError, struct.error):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                self._bytes = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            self.functions = sorted(self._read())

    def starts_of_torchs_own(self) -> List[int]:
        match = _TORCHS_OWN.match
        return [each.start for each in self.functions if match(self._bytes, each.name)]

    def describe(self, address: int) -> Tuple[str, str]:
        """The name and the source file of the function around an address. Either may be empty."""
        index = bisect.bisect(self.functions, (address + 1,)) - 1
        if index < 0 or address - self.functions[index].start >= self.functions[index].size:
            return "", ""
        name = _demangled(self._text(self.functions[index].name))
        # Only local functions have a file. An exported one takes that of the local one before it.
        for function in reversed(self.functions[max(index - 200, 0) : index + 1]):
            if function.source and address - function.start < _SAME_FILE_WITHIN:
                return name, self._text(function.source).decode("utf-8", "replace")
        return name, ""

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
                yield Function(address, size, names + name, source if kind >> 4 == _LOCAL else 0)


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
