"""Layers made of wheels. Each is a folder holding `site-packages`."""

import csv
import fnmatch
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from packaging.utils import canonicalize_name

from torchrepro.files import digest
from torchrepro.stacks import uv
from torchrepro.stacks.concurrent_steps import Tick, side_by_side
from torchrepro.stacks.integrity import first_change
from torchrepro.stacks.locks import Apex, Wheel
from torchrepro.stacks.store import Layer, Site, Store

SITE_PACKAGES = "site-packages"
# A second build of NVRTC, which only a program that names it would load. Lean layers drop it.
SPARE_FILES = "nvidia/*/lib/libnvrtc*.alt.so*"
Meanwhile = Callable[[Path, Tick], None]


class OwnInstall(Protocol):
    """A way to get torch's files other than uv."""

    @property
    def parts(self) -> Mapping[str, int]: ...

    def install(self, target: Path, scratch: Path, on_tick: Tick) -> None: ...


def wheels_layer(
    store: Store,
    title: str,
    python: str,
    wheels: Sequence[Wheel],
    file: Path | None = None,
    index: str = "",
    *,
    meanwhile: Meanwhile | None = None,
    with_spares: bool = True,
    torch_files: OwnInstall | None = None,
) -> Layer:
    """`file`, when given, is the first of `wheels`; the rest may also come from `index`.

    `meanwhile` is given the folder that has the others, while `torch_files` are still coming.
    """
    by_uv = [wheel for wheel in wheels if not (torch_files and wheel.name == "torch")]

    def install_with_uv(target: Path, scratch: Path, on_tick: Tick) -> None:
        requirements = [
            f"{file.as_uri() if file and wheel is wheels[0] else wheel.pin} "
            f"--hash=sha256:{wheel.sha256}"
            for wheel in by_uv
            if not _link_stored_copy(store, wheel, target, with_spares)
        ]
        if requirements:
            scratch.mkdir(exist_ok=True)
            uv.install(requirements, python, target, scratch, on_tick, index)
        if meanwhile:
            meanwhile(target, on_tick)

    def build(site: Site) -> None:
        target, apart = site.target / SITE_PACKAGES, site.scratch / "torch"
        target.mkdir()
        others = partial(install_with_uv, target, site.scratch / "others")
        if torch_files:
            shutil.rmtree(apart, ignore_errors=True)
            side_by_side(partial(torch_files.install, apart, site.scratch), others, site.on_tick)
            move_into(target, apart)
        else:
            others(site.on_tick)
        # Console scripts name the interpreter that installed them, which is not the stack's.
        shutil.rmtree(target / "bin", ignore_errors=True)
        for spare in () if with_spares else target.glob(SPARE_FILES):
            spare.unlink()

    parts = {wheel.sha256: wheel.size for wheel in by_uv}
    parts |= torch_files.parts if torch_files else {}
    return Layer(f"wheels-{digest(sorted(parts))}", title, parts, build)


def apex_layer(apex: Apex) -> Layer:
    """Only the Python files: the compiled ones are a third party's, built for another torch."""

    def build(site: Site) -> None:
        unpacked = site.scratch / "unpacked"
        requirement = f"{apex.wheel.pin} --hash=sha256:{apex.wheel.sha256}"
        uv.install([requirement], apex.python, unpacked, site.scratch, site.on_tick)
        for source in (unpacked / "apex").rglob("*.py"):
            copy = site.target / SITE_PACKAGES / source.relative_to(unpacked)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)

    name = f"apex-{apex.name}-{apex.wheel.sha256[:16]}"
    return Layer(name, f"apex {apex.name}", {apex.wheel.sha256: apex.wheel.size}, build)


def move_into(target: Path, source: Path) -> None:
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            move_into(target / entry.name, entry)
        else:
            entry.replace(target / entry.name)


def sites_with(store: Store, part: str) -> Iterator[Path]:
    """Of the sound layers that hold it. Each is safe from eviction until the next is asked for."""
    for donor in store.contents():
        if part in donor.parts and donor.name.startswith("wheels-"):
            with store.hold(donor.name):
                if not first_change(donor.path):
                    yield donor.path / SITE_PACKAGES


def link_files(names: Collection[str], source: Path, target: Path) -> None:
    for folder in {name.rpartition("/")[0] for name in names}:
        (target / folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        try:
            os.link(f"{source}/{name}", f"{target}/{name}")
        except (FileNotFoundError, FileExistsError):
            continue
        except OSError:
            shutil.copy2(source / name, target / name)


def _link_stored_copy(store: Store, wheel: Wheel, target: Path, with_spares: bool) -> bool:
    """Neighbouring 2.x releases share gigabytes of CUDA wheels: link those, do not fetch them."""
    return any(_link(wheel, each, target, with_spares) for each in sites_with(store, wheel.sha256))


def _bytecode_of(names: Sequence[str], source: Path) -> list[str]:
    """It stays valid, since a link has its source's date."""
    folders = {name.rpartition("/")[0] for name in names if name.endswith(".py")} - {""}
    files = (file for folder in folders for file in (source / folder).glob("__pycache__/*.pyc"))
    return [str(file.relative_to(source)) for file in files]


def _link(wheel: Wheel, source: Path, target: Path, with_spares: bool) -> bool:
    for record in source.glob("*.dist-info/RECORD"):
        if canonicalize_name(record.parent.name.split("-")[0]) == wheel.name:
            with record.open(encoding="utf-8", newline="") as file:
                names = [row[0] for row in csv.reader(file) if row and ".." not in row[0]]
            if with_spares and not all(
                (source / name).exists() for name in fnmatch.filter(names, SPARE_FILES)
            ):
                return False
            present = [name for name in names if (source / name).is_file()]
            link_files([*present, *_bytecode_of(names, source)], source, target)
            return True
    return False
