"""Writes a shared library that the loader, the linker and the GPU layer all accept.

Each byte's address is its offset in the file. The writable sections come first and the code last,
so that whatever a section points to has its address by the time that it is needed.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from torchrepro.stacks.lean import code, elf

_PAGE = 4096
_VARIABLE_SIZE = 64
_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_WRITE, _READ_EXECUTE = 6, 5
_ET_DYN, _EM_X86_64, _R_GLOB_DAT = 3, 62, 6
_IMPORTS = {code.GETENV: elf.STB_GLOBAL, code.PATCHER: elf.STB_WEAK}
_SECTIONS = {  # in the file's order: type, flags, linked section and size of an entry
    ".data": (elf.SHT_PROGBITS, _ALLOC | _WRITE, "", 0),
    ".dynamic": (elf.SHT_DYNAMIC, _ALLOC | _WRITE, ".dynstr", elf.DYNAMIC.size),
    ".text": (elf.SHT_PROGBITS, _ALLOC | _EXECUTE, "", 0),
    ".dynsym": (elf.SHT_DYNSYM, _ALLOC, ".dynstr", elf.SYMBOL.size),
    ".hash": (elf.SHT_HASH, _ALLOC, ".dynsym", 4),
    ".gnu.version": (elf.SHT_VERSYM, _ALLOC, ".dynsym", 2),
    ".gnu.version_d": (elf.SHT_VERDEF, _ALLOC, ".dynstr", 0),
    ".rela.dyn": (elf.SHT_RELA, _ALLOC, ".dynsym", elf.RELOCATION.size),
    ".dynstr": (elf.SHT_STRTAB, _ALLOC, "", 0),  # holds the sections' names too
}
_NUMBERS = {name: number for number, name in enumerate(["", *_SECTIONS])}
_DYNAMIC_ROOM = 24 * elf.DYNAMIC.size  # zeros end the list


@dataclass(frozen=True)
class Export:
    name: str
    version: str
    body: code.Code | None  # None for a variable, which holds zeros
    size: int = _VARIABLE_SIZE


def shared_library(
    soname: str,
    exports: Sequence[Export],
    *,
    start: code.Code = (),
    imports: Sequence[str] = (),
    needed: Sequence[str] = (),
) -> bytes:
    """`start` runs on loading. The `needed` libraries must be in the same folder."""
    bindings = _IMPORTS | dict.fromkeys(imports, elf.STB_GLOBAL)
    needed = [*needed, "libc.so.6"]
    versions = [soname, *sorted({export.version for export in exports} - {""})]
    symbols = ["", *bindings, *(export.name for export in exports)]
    file = _File([*symbols, *versions, *needed, "$ORIGIN", *_SECTIONS])

    sizes = dict.fromkeys([*bindings, *code.LOGS], _VARIABLE_SIZE)
    sizes |= {export.name: export.size for export in exports if export.body is None}
    data = file.add(".data", bytes(sum(sizes.values())))
    places = dict(zip(sizes, accumulate(sizes.values(), initial=data), strict=False))
    dynamic = file.add(".dynamic", bytes(_DYNAMIC_ROOM))

    file.align(_PAGE)  # the GPU layer leaves a page that it has patched read-only
    functions = {code.START: code.starting(start), **code.ROUTINES}
    functions |= {each.name: each.body for each in exports if each.body is not None}
    text, starts = code.assemble(functions, len(file.bytes), places)
    file.add(".text", text)

    # Number 1 is both "no version" and the library's own name, which a version may repeat.
    numbers = [versions.index(each.version, 1) + 1 if each.version else 1 for each in exports]
    relocations = b"".join(
        elf.RELOCATION.pack(places[name], _R_GLOB_DAT, symbols.index(name), 0) for name in bindings
    )
    entries = {
        elf.DT_RUNPATH: file.name("$ORIGIN"),
        elf.DT_SONAME: file.name(soname),
        elf.DT_INIT: starts[code.START],
        elf.DT_SYMTAB: file.add(
            ".dynsym", _symbol_table(file, bindings, exports, places | starts), info=1
        ),
        elf.DT_SYMENT: elf.SYMBOL.size,
        elf.DT_HASH: file.add(".hash", _hash_table(symbols)),
        elf.DT_VERSYM: file.add(".gnu.version", _array("H", [0, *[1] * len(bindings), *numbers])),
        elf.DT_VERDEF: file.add(".gnu.version_d", _definitions(file, versions), len(versions)),
        elf.DT_VERDEFNUM: len(versions),
        elf.DT_RELA: file.add(".rela.dyn", relocations),
        elf.DT_RELASZ: len(relocations),
        elf.DT_RELAENT: elf.RELOCATION.size,
        elf.DT_STRTAB: file.add(".dynstr", file.strings),
        elf.DT_STRSZ: len(file.strings),
    }
    listed = [*((elf.DT_NEEDED, file.name(each)) for each in needed), *entries.items()]
    file.put(dynamic, b"".join(elf.DYNAMIC.pack(*entry) for entry in listed))
    return file.finish(dynamic, starts[code.START])


class _File:
    def __init__(self, names: Sequence[str]) -> None:
        self.bytes = bytearray(elf.HEADER.size + 4 * elf.SEGMENT.size)
        self.strings = b"".join(name.encode() + b"\0" for name in names)
        self._headers = [bytes(elf.SECTION.size)]

    def name(self, text: str) -> int:
        return self.strings.index(text.encode() + b"\0")

    def align(self, size: int) -> None:
        self.bytes += bytes(-len(self.bytes) % size)

    def put(self, address: int, data: bytes) -> None:
        self.bytes[address : address + len(data)] = data

    def add(self, section: str, data: bytes, info: int = 0) -> int:
        kind, flags, link, entry_size = _SECTIONS[section]
        self.align(16)
        at = len(self.bytes)
        fields = (kind, flags, at, at, len(data), _NUMBERS[link], info, 16, entry_size)
        self._headers.append(elf.SECTION.pack(self.name(section), *fields))
        self.bytes += data
        return at

    def finish(self, dynamic: int, text: int) -> bytes:
        self.align(16)
        end = len(self.bytes)
        segments = [
            (_PT_LOAD, _READ_WRITE, 0, dynamic + _DYNAMIC_ROOM, _PAGE),
            (_PT_LOAD, _READ_EXECUTE, text, end - text, _PAGE),
            (_PT_DYNAMIC, _READ_WRITE, dynamic, _DYNAMIC_ROOM, 8),
            (_PT_GNU_STACK, _READ_WRITE, 0, 0, 16),
        ]
        header = elf.HEADER.pack(
            *(elf.MAGIC + b"\x01", _ET_DYN, _EM_X86_64, 1, 0, elf.HEADER.size, end, 0),
            *(elf.HEADER.size, elf.SEGMENT.size, len(segments)),
            *(elf.SECTION.size, len(self._headers), _NUMBERS[".dynstr"]),
        )
        for kind, flags, at, size, alignment in segments:
            header += elf.SEGMENT.pack(kind, flags, at, at, at, size, size, alignment)
        self.put(0, header)
        return bytes(self.bytes) + b"".join(self._headers)


def _array(kind: str, values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}{kind}", *values)


def _symbol_table(
    file: _File, imports: dict[str, int], exports: Sequence[Export], places: dict[str, int]
) -> bytes:
    table = bytes(elf.SYMBOL.size)
    for name, binding in imports.items():
        table += elf.SYMBOL.pack(file.name(name), binding << 4 | elf.STT_FUNC, 0, 0, 0, 0)
    for export in exports:
        kind, section, size = (
            (elf.STT_OBJECT, ".data", export.size)
            if export.body is None
            else (elf.STT_FUNC, ".text", code.size_of(export.body))
        )
        info, at = elf.STB_GLOBAL << 4 | kind, places[export.name]
        table += elf.SYMBOL.pack(file.name(export.name), info, 0, _NUMBERS[section], at, size)
    return table


def _hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _hash_table(symbols: Sequence[str]) -> bytes:
    """Mostly empty buckets, since each of torch's own symbols is looked for here too."""
    buckets, chains = [0] * (4 * len(symbols) + 1), [0] * len(symbols)
    for index, name in enumerate(symbols[1:], 1):
        bucket = _hash(name) % len(buckets)
        chains[index], buckets[bucket] = buckets[bucket], index
    return _array("I", [len(buckets), len(chains), *buckets, *chains])


def _definitions(file: _File, versions: Sequence[str]) -> bytes:
    table, size = b"", elf.VERDEF.size + elf.VERDAUX.size
    for number, name in enumerate(versions, 1):
        is_own_name, step = number == 1, size if number < len(versions) else 0
        table += elf.VERDEF.pack(1, is_own_name, number, 1, _hash(name), elf.VERDEF.size, step)
        table += elf.VERDAUX.pack(file.name(name), 0)
    return table
