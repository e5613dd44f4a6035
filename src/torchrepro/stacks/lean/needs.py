"""Whether added packages or a script would miss the libraries that a lean stack leaves out."""

import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from torchrepro.errors import UnavailableError
from torchrepro.files import digest, sha256_of
from torchrepro.stacks.lean.families import MENTION, PREFIXES, family_of_wheel
from torchrepro.stacks.lean.linkage import libraries_in, linkage_of
from torchrepro.stacks.members.layout import is_for_cuda
from torchrepro.stacks.parts import Part, Parts
from torchrepro.stacks.store import Layer, Store
from torchrepro.stacks.wheels import SITE_PACKAGES

_NAME = re.compile(r"\s*([\w.-]*)\s*(\[)?")
_FILE_NAME = re.compile(rb"lib(?:cu|nccl|nv)\w*\.so")


def is_left_out(requirement: str) -> bool:
    """The extras of cuda-toolkit are another way to name those wheels."""
    found = _NAME.match(requirement)
    assert found
    name = canonicalize_name(found[1])
    return bool(family_of_wheel(name) or (name == "cuda-toolkit" and found[2]))


def names_a_library(texts: Iterable[str]) -> bool:
    return any(map(MENTION.search, texts))


@dataclass(frozen=True)
class Needs:
    full_stack: str | None  # why
    parts: Parts


def needs_of_packages(
    layer: Layer, store: Store, before_installing: Callable[[], None], *, offline: bool
) -> Needs:
    """They are installed to be looked into, once: the answer outlives the layer."""

    def look() -> Needs:
        if offline and not store.has(layer):
            raise UnavailableError(f"{layer.title} has not been looked into yet.")
        before_installing()
        with store.use(layer) as folder:
            site = folder / SITE_PACKAGES
            return Needs(next(_needs(site), None), frozenset(_linked_parts(site)))

    return store.remembered(f"resolutions/{digest(layer.name, _rules_version())}.json", Needs, look)


@cache
def _rules_version() -> str:
    return sha256_of(Path(__file__))


def _linked_parts(site: Path) -> Iterator[Part]:
    """A stub has only the names that torch imports, and packages hide a failure to load."""
    for path in libraries_in(site):
        for soname in linkage_of(path, ()).needed:
            if soname.startswith("libnvrtc"):
                yield "nvrtc"
            if is_for_cuda(f"torch/lib/{soname}"):
                yield "cuda"


def _needs(site: Path) -> Iterator[str]:
    for path in sorted(site.glob("*.dist-info/METADATA")):
        metadata = BytesHeaderParser().parsebytes(path.read_bytes())
        if is_left_out(str(metadata["Name"])):
            yield f"{metadata['Name']} is one of NVIDIA's libraries"
        for requirement in filter(is_left_out, map(str, metadata.get_all("Requires-Dist", []))):
            yield f"{metadata['Name']} requires {requirement.partition(';')[0].strip()}"
    for path in (*libraries_in(site), *sorted(site.rglob("*.py"))):
        if used := _library_named_in(path):
            yield f"{path.relative_to(site)} uses {used}"
    for path in libraries_in(site):  # which may count on torch to have loaded the library
        for wanted in linkage_of(path, PREFIXES).imports:
            if not wanted.name.startswith("nvrtc"):
                yield f"{path.relative_to(site)} calls {wanted.name}"


def _library_named_in(path: Path) -> str | None:
    """Whether it is linked to it or opens it later, the name is among its bytes."""
    with (
        suppress(ValueError, IsADirectoryError),  # an empty file cannot be mapped
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        names = [name.decode() for name in _FILE_NAME.findall(image)]
        return next(filter(MENTION.match, names), None)
    return None
