"""A torch wheel in a file."""

import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from packaging.version import Version

from torchrepro.errors import UsageError
from torchrepro.evidence.records import StackInfo
from torchrepro.stacks import catalogue, conda, unlocked
from torchrepro.stacks.extras import choose_wheels
from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store


@dataclass(frozen=True)
class WheelSource:
    file: Path

    @property
    def title(self) -> str:
        return self.file.name

    def stack(self, store: Store, *, offline: bool) -> Stack:
        state = self.file.stat() if self.file.is_file() else None
        torch, series = _described(self.file, state and (state.st_size, state.st_mtime_ns))
        wheels = [torch, *dependencies_of(self.file, torch, series, store)]
        return wheel_stack(TorchLayers(store, self.file.name, series, wheels, self.file))


def dependencies_of(
    file: Path, torch: Wheel, series: str, store: Store, index: str = ""
) -> list[Wheel]:
    """`index` is where the wheel came from. It may have packages that no other index has."""
    wanted = [f"torch @ {file.as_uri()}", "numpy", "setuptools"]
    until = _period_end(Version(torch.version))
    pinned = _pinned_by(file) if index else []  # PyTorch's index has no upload dates
    return choose_wheels(store, wanted, series, until, [], index=index, any_date=pinned)


def _by_version(filenames: Iterable[str]) -> dict[Version, dict[str, str]]:
    """The files that can be run, by version and Python series."""
    found: dict[Version, dict[str, str]] = {}
    for filename in sorted(filenames):
        with suppress(UsageError):
            version, series = unlocked.describe_wheel_name(filename)
            found.setdefault(version, {})[series] = filename
    return found


def pythons_of(filenames: Iterable[str], version: Version) -> list[str]:
    return sorted(_by_version(filenames).get(version, ()), key=Version)


def usable_wheels(filenames: Iterable[str], python: str | None = None) -> dict[Version, str]:
    """One file for each version, oldest first, and for the same Python wherever that can be."""
    found = _by_version(filenames)
    if python:
        return {each: found[each][python] for each in sorted(found) if python in found[each]}
    how_common = Counter(series for pythons in found.values() for series in pythons)

    def best(version: Version) -> str:
        older = [each for each in catalogue.releases() if Version(each.version) <= version]
        usual = older[-1].python if older else None
        return max(found[version], key=lambda series: (series == usual, how_common[series]))

    return {version: found[version][best(version)] for version in sorted(found)}


def built_on(version: Version) -> datetime.date | None:
    """A nightly build is numbered by its day."""
    with suppress(ValueError):
        return (
            datetime.datetime.strptime(f"{version.dev:08}", "%Y%m%d").date()
            if version.dev
            else None
        )
    return None


def _pinned_by(file: Path) -> list[str]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        metadata = "".join(archive.read(name).decode(errors="replace") for name in names)
    return re.findall(r"^Requires-Dist: ([\w.-]+)[ (]*==", metadata, re.MULTILINE)


def _period_end(version: Version) -> datetime.date | None:
    with suppress(UsageError):
        return catalogue.find_release(version.public).period_end
    return (day := built_on(version)) and day + catalogue.PERIOD


def wheel_stack(layers: TorchLayers) -> Stack:
    """torch is the first of their wheels."""
    wheels, series = layers.wheels, layers.python
    python = conda.python_layer(series)
    info = StackInfo(
        origin="wheel",
        torch=wheels[0].version,
        python=conda.python_version(series),
        torch_sha256=wheels[0].sha256,
        lock=python.name,
    )
    pins, until = tuple(wheel.pin for wheel in wheels), _period_end(Version(info.torch))
    return Stack(
        *(info, python, (layers.full,)),
        pins=pins,
        period_end=until,
        variants=layers.variants,
        can_be_lean=layers.can_be_lean,
    )


@lru_cache(maxsize=256)
def _described(file: Path, state: object) -> tuple[Wheel, str]:
    """Hashing gigabytes takes seconds, so it is done again only when the file's `state` changes."""
    return unlocked.describe_wheel(file)
