"""Whether added packages or a script would miss the libraries that a lean stack leaves out."""

import json
import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

from torchrepro.errors import UnavailableError
from torchrepro.files import digest, sha256_of, write_atomically
from torchrepro.stacks.lean.families import MENTION, PREFIXES, family_of_wheel
from torchrepro.stacks.lean.linkage import libraries_in, linkage_of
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


def packages_need_full(
    layer: Layer, store: Store, before_installing: Callable[[], None], *, offline: bool
) -> bool:
    """They are installed to be looked into, once: the answer outlives the layer."""
    kept = store.root / "resolutions" / f"{digest(layer.name, sha256_of(Path(__file__)))}.json"
    with suppress(OSError, ValueError):
        return bool(json.loads(kept.read_bytes()))
    if offline and not store.has(layer):
        raise UnavailableError(f"{layer.title} has not been looked into yet.")
    before_installing()
    with store.use(layer) as folder:
        need = next(_needs(folder / SITE_PACKAGES), None)
    write_atomically(kept, json.dumps(need))
    if need:
        store.progress.note(f"{need}, so these packages get the full stack.")
    return bool(need)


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
