"""Resolving packages for a torch that PyPI lacks: a variant, a nightly, a file or an image's."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.uv import NoSolutionError

# Each is compiled for one torch. Its releases before this one do not say which, and would fit any.
COMPANIONS = {"torchvision": "0.4", "torchaudio": "0.4", "torchtext": "0.9"}
_FIRST_TORCH_NAMED = {"torchvision": "1.2", "torchaudio": "1.4", "torchtext": "1.8"}


def versions_beside(
    version: str, kept: Sequence[str], requirements: Sequence[str]
) -> dict[str, str]:
    """Of torch, and of the companions that came with it and that no requirement replaces."""
    replaced = {canonicalize_name(e.name) for e in map(Requirement, requirements) if e.specifier}
    pins = dict(pin.split("==", 1) for pin in kept)
    return {"torch": version} | {
        name: pins[name] for name in COMPANIONS.keys() & pins.keys() - replaced
    }


def stand_in(name: str, version: str, folder: Path) -> str:
    """A requirement for an empty wheel of that version, for the resolver to check against."""
    version = str(Version(version))
    file = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(file, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
    return f"{name} @ {file.as_uri()}"


def companion_limits(version: str) -> list[str]:
    """A limit that names a development version also lets the resolver take nightlies."""
    torch = Version(version)
    suffix = ".dev0" if torch.is_prerelease else ""
    return [
        f"{name}>={oldest}{suffix}"
        for name, oldest in COMPANIONS.items()
        if torch >= Version(_FIRST_TORCH_NAMED[name])
    ]


def withdrawn_torchvision(version: str | None, requirements: Sequence[str]) -> list[str]:
    """Those for a torch before 1.1 are all yanked, so only an exact pin gets one."""
    is_old = version and "torchvision" in requirements and Version(version) < Version("1.1")
    return ["torchvision==0.2.1"] if is_old else []


def require_the_same_build(version: str, wheels: Sequence[Wheel]) -> None:
    """PyPI's torchvision fits by its version, and is compiled for another CUDA."""
    build = Version(version).local
    for wheel in wheels:
        if build and wheel.name == "torchvision" and Version(wheel.version).local != build:
            raise NoSolutionError(
                f"The index of torch {version} has no torchvision for it, and {wheel.pin} is "
                "built for another. Choose another build of torch."
            )
