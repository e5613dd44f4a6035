"""Write the locks that let parts of torch's wheels be fetched alone.

    python scripts/lock_members.py [VERSION ...]

Without versions it locks each release on PyPI that has no such lock. Every wheel is downloaded
whole and checked, and its CUDA library is run outside a container.
"""

import argparse
import hashlib
import json
import os
import subprocess
import zipfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from elftools.elf.elffile import ELFFile

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.files import write_atomically
from torchrepro.resources import LOCKS
from torchrepro.stacks import conda, unlocked
from torchrepro.stacks.catalogue import Release, find_release, locked_for_controls, releases_between
from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.locks import Wheel, torch_lock
from torchrepro.stacks.members.layout import (
    Layout,
    MachineCode,
    Span,
    is_for_cuda,
    layout_of,
    lock_name,
)
from torchrepro.stacks.members.remote import address_of
from torchrepro.stacks.slim.stubs import MAIN_LIBRARY
from torchrepro.stacks.store import Store
from torchrepro.stacks.wheels import SITE_PACKAGES

Build = tuple[Release, str | None]  # and a Python other than its own
_LARGE = 30_000_000  # packed bytes; such a member has a connection to itself


def span_of(file: Path, start: int, end: int, **more: int | bool) -> Span:
    hashed = hashlib.sha256()
    with file.open("rb") as wheel:
        wheel.seek(start)
        while chunk := wheel.read(min(1 << 20, end - wheel.tell())):
            hashed.update(chunk)
    return Span.model_validate({"start": start, "end": end, "sha256": hashed.hexdigest(), **more})


def spans_of(file: Path, archive: zipfile.ZipFile) -> Iterator[Span]:
    entries = sorted(archive.infolist(), key=lambda each: each.header_offset)
    starts = [each.header_offset for each in entries]
    ends = dict(zip(starts, [*starts[1:], archive.start_dir], strict=True))

    def kind(member: zipfile.ZipInfo) -> tuple[bool, str]:
        return is_for_cuda(member.filename), member.filename * (member.compress_size > _LARGE)

    for (for_cuda, _), group in groupby((e for e in entries if not e.is_dir()), kind):
        members = [*group]
        start, end = members[0].header_offset, ends[members[-1].header_offset]
        size = sum(each.file_size for each in members)
        yield span_of(file, start, end, size=size, for_cuda=for_cuda)


def machine_code_in(site: Path, members: Sequence[str]) -> Iterator[MachineCode]:
    for member in (each for each in members if each.startswith("torch/lib/lib")):
        with (site / member).open("rb") as file:
            if section := ELFFile(file).get_section_by_name(".nv_fatbin"):
                start = section["sh_offset"]
                yield MachineCode(member=member, start=start, end=start + section["sh_size"])


def hooks_of(python: Path, site: Path) -> tuple[int | str, ...]:
    env = {"PYTHONPATH": str(site), "PATH": os.defpath, "CUDA_VISIBLE_DEVICES": ""}
    asking = [python, Path(__file__).parent / "conformance/cuda_hooks.py"]
    printed = subprocess.check_output(asking, env=env, text=True).split()
    return tuple(int(each) if each.isdigit() else each for each in printed)


def wheels_of(build: Build) -> list[Wheel]:
    """torch first."""
    return sorted(torch_lock(build[0].version, build[1]), key=lambda each: each.name != "torch")


def layout_for(build: Build, store: Store) -> Layout:
    (torch, *others), python = wheels_of(build), build[1] or build[0].python
    with store.scratch() as scratch, store.use(conda.python_layer(python)) as prefix:
        file = scratch / f"torch-{torch.version}-{torch.build}.whl"
        if unlocked.download(store, address_of(torch), file) != torch.sha256:
            raise SystemExit(f"{file.name} does not match its locked hash.")
        with zipfile.ZipFile(file) as archive:
            spans, for_cuda = [*spans_of(file, archive)], [*filter(is_for_cuda, archive.namelist())]
            directory = span_of(file, archive.start_dir, file.stat().st_size)
        if not any(MAIN_LIBRARY.fullmatch(Path(each).name) for each in for_cuda):  # 1.2 to 1.4
            return Layout(wheel=torch.sha256, directory=directory, spans=tuple(spans))
        apart = Store(scratch / "store", store.limit, store.progress)
        layers = TorchLayers(apart, file.name, python, [torch, *others], file)
        with apart.use(layers.without(layers.variants.optional)) as folder:
            site = folder / SITE_PACKAGES
            return Layout(
                wheel=torch.sha256,
                directory=directory,
                spans=tuple(spans),
                machine_code=tuple(machine_code_in(site, for_cuda)) if layers.can_be_lean else (),
                hooks=hooks_of(prefix / "bin/python", site),
            )


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {as_toml(each)},\n" for each in value) + "]"
    return json.dumps(value)


def lock(build: Build, store: Store) -> None:
    entries = layout_for(build, store).model_dump(mode="json", exclude_defaults=True)
    body = "".join(f"{key} = {as_toml(value)}\n" for key, value in entries.items())
    text = f"# Written by scripts/lock_members.py.\n{body}"
    write_atomically(LOCKS / f"{lock_name(wheels_of(build)[0])}.toml", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", help="lock these, even if they have a lock")
    named = [*map(find_release, parser.parse_args().versions)]
    store = Store.from_environment(TerminalProgress())
    usual = [(release, None) for release in releases_between(None, None)]
    for build in (*usual, *locked_for_controls()):
        if build[0] in named if named else not layout_of(wheels_of(build)[0]):
            lock(build, store)


if __name__ == "__main__":
    main()
