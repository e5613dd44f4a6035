"""A lean layer holds some of the full one's wheels, so either is made by linking to the other."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from torchrepro.files import digest, sha256_of
from torchrepro.stacks.lean.families import family_of_wheel
from torchrepro.stacks.lean.stubs import write_stubs
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.stacks.wheels import SITE_PACKAGES, SPARE_FILES, Meanwhile, wheels_layer

_STUB_SOURCES = ("code", "elf", "library", "linkage", "stubs")


@cache
def _stubs_version() -> str:
    return digest([sha256_of(Path(__file__).with_name(f"{name}.py")) for name in _STUB_SOURCES])


def lean_layer(
    store: Store,
    title: str,
    python: str,
    wheels: Sequence[Wheel],
    file: Path | None = None,
    index: str = "",
    meanwhile: Meanwhile | None = None,
) -> Layer | None:
    """As `wheels_layer`, or None when there is nothing to leave out."""
    kept = [wheel for wheel in wheels if not family_of_wheel(wheel.name)]
    if len(kept) == len(wheels):
        return None
    unpacked = wheels_layer(store, title, python, kept, file, index, meanwhile, with_spares=False)

    def build(site: Site) -> None:
        unpacked.build(site)
        write_stubs(site.target / SITE_PACKAGES, wheels)

    contents = digest(
        sorted(wheel.sha256 for wheel in wheels), unpacked.name, _stubs_version(), SPARE_FILES
    )
    return Layer(f"wheels-lean-{contents}", f"{title}, lean", unpacked.parts, build)
