"""The project's C, and compiling it when the package is built. Standard library only.

zig is the compiler because it targets glibc 2.17 on x86-64 from any host.
"""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_FLAGS = (
    *("-target", "x86_64-linux-gnu.2.17", "-std=gnu11", "-D_GNU_SOURCE", "-O2", "-s"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-ldl", "-lpthread"),
    # A crash is recognised as ours by finding one of our frames on the stack.
    *("-funwind-tables", "-fno-optimize-sibling-calls"),
    *("-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"),
)


class NativeCode:
    def __init__(self, folder: Path, libraries: Mapping[str, tuple[str, tuple[str, ...]]]) -> None:
        """`libraries` gives each file's soname and the folders of its source."""
        self.folder, self._libraries = folder, libraries

    @cached_property
    def version(self) -> str:
        """A digest of the C source, the same for every build of it."""
        sha256 = hashlib.sha256()
        for source in sorted(self.folder.glob("*/*.[ch]")):
            sha256.update(source.read_bytes().replace(b"\r\n", b"\n"))
        return sha256.hexdigest()[:12]

    @property
    def built_folder(self) -> Path:
        return self.folder / "built" / self.version

    @property
    def is_built(self) -> bool:
        return all((self.built_folder / name).exists() for name in self._libraries)

    def compile(self) -> None:
        shutil.rmtree(self.built_folder.parent, ignore_errors=True)
        for name, (soname, folders) in self._libraries.items():
            (target := self.built_folder / name).parent.mkdir(parents=True, exist_ok=True)
            sources = sorted(file for each in folders for file in self.folder.glob(f"{each}/*.c"))
            compiler = [sys.executable, "-m", "ziglang", "cc", *_FLAGS]
            output = [f"-Wl,-soname,{soname}", "-o", str(target)]
            subprocess.run([*compiler, *output, *map(str, sources)], check=True)


GPU_LAYER = NativeCode(
    _PACKAGE / "gpus/native",
    {
        "virtual/libcuda.so": ("libcuda.so.1", ("shared", "virtual")),  # torch opens either name
        "virtual/libnvidia-ml.so": ("libnvidia-ml.so.1", ("nvml",)),
        "link/libcuda.so": ("libcuda.so.1", ("link",)),
        "split/libsplit.so": ("libsplit.so", ("shared", "split")),
    },
)
WATCHERS = NativeCode(
    _PACKAGE / "inside/native",
    {"libtracer.so": ("libtracer.so", ("tracer",)), "libframes.so": ("libframes.so", ("frames",))},
)
ALL = (GPU_LAYER, WATCHERS)
