"""Layers made of wheels. Each is a folder holding `site-packages`."""

import csv
import fnmatch
import os
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from torchrepro.files import digest
from torchrepro.stacks import uv
from torchrepro.stacks.concurrent_steps import Tick, side_by_side
from torchrepro.stacks.integrity import first_change
from torchrepro.stacks.locks import Apex, Wheel
from torchrepro.stacks.network import network_environment
from torchrepro.stacks.store import Layer, Site, Store

SITE_PACKAGES = "site-packages"
# A second build of NVRTC, which only a program that names it would load. Lean layers drop it.
SPARE_FILES = "nvidia/*/lib/libnvrtc*.alt.so*"
Meanwhile = Callable[[Path, Tick], None]


def wheels_layer(
    store: Store,
    title: str,
    python: str,
    wheels: Sequence[Wheel],
    file: Path | None = None,
    index: str = "",
    meanwhile: Meanwhile | None = None,
    *,
    with_spares: bool = True,
) -> Layer:
    """`file`, when given, is the first of `wheels`; the rest may also come from `index`.

    torch's wheel takes longest and one core. `meanwhile` is given the folder that has the others.
    """

    def install(some: Sequence[Wheel], target: Path, scratch: Path, on_tick: Tick) -> None:
        requirements = [
            f"{file.as_uri() if file and wheel is wheels[0] else wheel.pin} "
            f"--hash=sha256:{wheel.sha256}"
            for wheel in some
        ]
        if requirements:
            scratch.mkdir(exist_ok=True)
            uv.install(requirements, python, target, scratch, on_tick, index)

    def build(site: Site) -> None:
        target = site.target / SITE_PACKAGES
        target.mkdir()
        missing = [
            wheel for wheel in wheels if not _link_stored_copy(store, wheel, target, with_spares)
        ]
        torch = [wheel for wheel in missing if wheel.name == "torch"]
        if meanwhile and torch:
            apart = site.scratch / "torch"  # uv locks the folder that it installs to

            def others(on_tick: Tick) -> None:
                rest = [wheel for wheel in missing if wheel not in torch]
                install(rest, target, site.scratch / "others", on_tick)
                meanwhile(target, on_tick)

            network_environment()  # asks pip, once for both
            side_by_side(partial(install, torch, apart, site.scratch), others, site.on_tick)
            _move_into(target, apart)
        else:
            install(missing, target, site.scratch, site.on_tick)
        # Console scripts name the interpreter that installed them, which is not the stack's.
        shutil.rmtree(target / "bin", ignore_errors=True)
        for spare in () if with_spares else target.glob(SPARE_FILES):
            spare.unlink()

    parts = {wheel.sha256: wheel.size for wheel in wheels}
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


def _move_into(target: Path, source: Path) -> None:
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            _move_into(target / entry.name, entry)
        else:
            entry.replace(target / entry.name)


def _link_stored_copy(store: Store, wheel: Wheel, target: Path, with_spares: bool) -> bool:
    """Neighbouring 2.x releases share gigabytes of CUDA wheels: link those, do not fetch them."""
    for donor in store.contents():
        if wheel.sha256 in donor.parts and donor.name.startswith("wheels-"):
            with store.hold(donor.name):
                if not first_change(donor.path) and _link(
                    wheel, donor.path / SITE_PACKAGES, target, with_spares
                ):
                    return True
    return False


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
            for name in (*names, *_bytecode_of(names, source)):
                if (source / name).is_file() and not (target / name).exists():
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    try:
                        os.link(source / name, target / name)
                    except OSError:
                        shutil.copy2(source / name, target / name)
            return True
    return False
