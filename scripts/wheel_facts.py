"""Facts read from a torch wheel's own files, for the catalogue."""

import re
import runpy
import struct
import zipfile
from collections import Counter
from pathlib import Path
from typing import BinaryIO

from elftools.elf.elffile import ELFFile

from torchrepro.stacks.index import fetch

_CUDA_LIBRARIES = ("libtorch_cuda_cu.so", "libtorch_cuda.so", "libcaffe2_gpu.so", "libtorch.so")
_FATBIN_MAGIC = 0xBA55ED50
_PTX = 1
_SAMPLED_FATBINS = 40


class _RemoteFile:
    """Enough of a file, over HTTP ranges, for zipfile to read its directory."""

    def __init__(self, url: str) -> None:
        self.url, self.position = url, 0
        with fetch(url, {"Range": "bytes=0-0"}) as response:
            self.size = int(response.headers["Content-Range"].rpartition("/")[2])

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def tell(self) -> int:
        return self.position

    def read(self, count: int = -1, /) -> bytes:
        end = self.size if count < 0 else min(self.size, self.position + count)
        with fetch(self.url, {"Range": f"bytes={self.position}-{end - 1}"}) as response:
            self.position = end
            return response.content


def unpacked_size(url: str) -> int:
    with zipfile.ZipFile(_RemoteFile(url)) as archive:
        return sum(entry.file_size for entry in archive.infolist())


def cuda_version(site: Path) -> str:
    found = re.match(r"\d+\.\d+", runpy.run_path(str(site / "torch/version.py"))["cuda"])
    assert found
    return found.group()


def architectures(site: Path) -> list[str]:
    """What torch's own kernels were compiled for.

    They are linked ahead of any static cuDNN and cuBLAS, which have lists of their own, so this
    takes the commonest list among the first fat binaries.
    """
    library = next(filter(Path.exists, (site / "torch/lib" / name for name in _CUDA_LIBRARIES)))
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        assert section
        file.seek(section["sh_offset"])
        lists = Counter(_read_fatbin(file) for _ in range(_SAMPLED_FATBINS))
    targets = sorted(lists.most_common(1)[0][0])
    return [f"{'compute' if is_ptx else 'sm'}_{number}" for is_ptx, number in targets]


def _read_fatbin(file: BinaryIO) -> frozenset[tuple[bool, int]]:
    magic, _, _, size = struct.unpack("<IHHQ", file.read(16))
    assert magic == _FATBIN_MAGIC
    end, targets = file.tell() + size, set()
    while file.tell() < end:
        kind, _, header_size, body_size, number = struct.unpack("<HHIQ12xI", file.read(32))
        targets.add((kind == _PTX, number))
        file.seek(header_size + body_size - 32, 1)
    return frozenset(targets)
