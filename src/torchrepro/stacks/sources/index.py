"""A torch wheel on a package index that no lock covers: a CUDA variant, or a nightly build."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.version import Version

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import Data
from torchrepro.files import digest
from torchrepro.stacks import catalogue, unlocked
from torchrepro.stacks.index import IndexFile, list_files
from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.parts import Parts
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.sources.wheel import dependencies_of, pythons_of, usable_wheels, wheel_stack
from torchrepro.stacks.store import Layer, Site, Store

_PYTORCHS_INDEX = "https://download.pytorch.org/whl"


class _Recorded(Data):
    """What the first download gave. Later ones must give the same."""

    filename: str
    python: str
    wheels: list[Wheel]  # torch first


@dataclass(frozen=True)
class IndexSource:
    index: str  # empty for the user's own
    version: str
    python: str | None = None  # by default the usual one for a torch of that age

    @property
    def title(self) -> str:
        return self.version

    @property
    def _record(self) -> str:
        name = digest(without_credentials(self.index), self.version, self.python)
        return f"recorded-hashes/torch-{name}.json"

    def stack(self, store: Store, *, offline: bool) -> Stack:
        download = partial(self._first_download, store, offline)
        recorded = store.remembered(self._record, _Recorded, download)

        def downloading(pick: Callable[[TorchLayers], Layer]) -> Layer:
            def build(site: Site) -> None:
                file = None
                if not store.has_parts([recorded.wheels[0].sha256]):
                    file = self._download(store, self._listed(recorded.filename), site.scratch)
                pick(self._layers(store, recorded, file)).build(site)  # which checks the hash

            return replace(pick(layers), build=build)

        def without(lacks: Parts) -> Layer:
            return downloading(lambda each: each.without(lacks))

        layers = self._layers(store, recorded, None)
        return replace(
            wheel_stack(layers),
            sites=(downloading(lambda each: each.full),),
            variants=replace(layers.variants, without=without),
            index=self.index,
            is_on_pypi=not self.index,
        )

    def _first_download(self, store: Store, offline: bool) -> _Recorded:
        if offline:
            raise UnavailableError(f"torch {self.version} has not been downloaded yet.")
        with store.scratch() as scratch:
            file = self._download(store, self._listed(), scratch)
            try:
                torch, python = unlocked.describe_wheel(file)
            except UsageError:
                raise UnavailableError(f"{file.name} is not a wheel. Try again.") from None
            wheels = [torch, *dependencies_of(file, torch, python, store, self.index)]
            recorded = _Recorded(filename=file.name, python=python, wheels=wheels)
            layers = self._layers(store, recorded, file)
            with store.use(layers.without(layers.variants.optional)):
                return recorded

    def _layers(self, store: Store, recorded: _Recorded, file: Path | None) -> TorchLayers:
        title = f"torch {self.version}"
        return TorchLayers(store, title, recorded.python, recorded.wheels, file, self.index)

    def _listed(self, filename: str | None = None) -> IndexFile:
        where = without_credentials(self.index) or "your package index"
        problem = f"torch {self.version} cannot be had from {where}."
        try:
            files = {each.filename: each for each in list_files("torch", self.index)}
        except UnavailableError as error:
            advice = "If you have the file, pass it with --wheel."
            raise UnavailableError(f"{problem} {error} {advice}") from None
        usable, wanted = usable_wheels(files, self.python), Version(self.version)
        # Old builds do not carry their variant in their version.
        filename = filename or usable.get(wanted) or usable.get(Version(wanted.public))
        if filename not in files and (pythons := pythons_of(files, wanted)):
            raise UnavailableError(
                f"torch {self.version} has no wheel for Python {self.python}. "
                f"Give --python one of {', '.join(pythons)}."
            )
        if filename not in files:
            has = ", ".join(map(str, [*usable][-8:])) or "none"
            raise UnavailableError(f"{problem} The newest that it has for Linux x86-64: {has}.")
        return files[filename]

    def _download(self, store: Store, listed: IndexFile, folder: Path) -> Path:
        file = folder / Path(listed.filename).name
        found = unlocked.download(store, listed.url, file)
        if listed.sha256 not in (None, found):
            raise UnavailableError(f"{file.name} does not match its index's hash. Try again.")
        return file


def recorded_builds(store: Store, index: str) -> dict[Version, str]:
    """The files that once came from an index, which may have dropped them since."""
    found = {}
    for path in store.root.glob("recorded-hashes/torch-*.json"):
        with suppress(OSError, ValueError):
            recorded = _Recorded.model_validate_json(path.read_bytes())
            if path == store.root / IndexSource(index, recorded.wheels[0].version)._record:
                found[Version(recorded.wheels[0].version)] = recorded.filename
    return found


def published_build(version: str, build: str) -> IndexSource:
    if not re.fullmatch(r"cpu|cu\d+", build):
        raise UsageError(
            f"torch {version} is no build for NVIDIA's GPUs or the CPU that PyTorch publishes. "
            f"Drop +{build} for PyPI's build, or give the file with --wheel."
        )
    return IndexSource(f"{_root()}/{build}", f"{catalogue.find_release(version).version}+{build}")


def nightly_index(*, with_cuda: bool) -> str:
    """With the newest release's CUDA, since that is sure to be among the nightly variants."""
    variant = "cu" + catalogue.releases()[-1].cuda.replace(".", "") if with_cuda else "cpu"
    return f"{_root()}/nightly/{variant}"


def _root() -> str:
    return (os.environ.get("TORCHREPRO_TORCH_INDEX") or _PYTORCHS_INDEX).rstrip("/")
