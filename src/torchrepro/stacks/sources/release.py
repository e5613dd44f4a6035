"""A release in the catalogue, from its lock."""

from dataclasses import dataclass, replace

from torchrepro.evidence.records import StackInfo
from torchrepro.stacks import conda, unlocked
from torchrepro.stacks.bytecode import Bytecode
from torchrepro.stacks.catalogue import Release, locked_for_controls
from torchrepro.stacks.lean.layers import TorchLayers
from torchrepro.stacks.locks import torch_lock
from torchrepro.stacks.members.layout import layout_of
from torchrepro.stacks.sources.index import IndexSource
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.store import Store


@dataclass(frozen=True)
class ReleaseSource:
    release: Release
    python: str | None = None

    @property
    def title(self) -> str:
        return self.release.version

    def stack(self, store: Store, *, offline: bool) -> Stack:
        release = self.release
        other = None if self.python == release.python else self.python
        if other and (release, other) not in locked_for_controls():  # the index may have that wheel
            found = IndexSource("", release.version, self.python).stack(store, offline=offline)
            info = found.info.model_copy(update={"origin": "catalogue"})
            return replace(found, info=info, architectures=release.architectures, cuda=release.cuda)
        series = other or release.python
        python, wheels = conda.python_layer(series), torch_lock(release.version, other)
        variants, can_be_lean = None, False
        if release.url:
            layer, torch = unlocked.url_layer(store, release, offline=offline)
        else:
            torch = next(wheel for wheel in wheels if wheel.name == "torch")
            layers = TorchLayers(
                *(store, f"torch {release.version}", series, wheels),
                layout=layout_of(torch),
                bytecode=Bytecode(python, store),
            )
            layer, variants, can_be_lean = layers.full, layers.variants, layers.can_be_lean
        info = StackInfo(
            origin="catalogue",
            torch=torch.version,
            python=conda.python_version(series),
            torch_sha256=torch.sha256,
            lock=python.name,
        )
        return Stack(
            info,
            python,
            (layer,),
            release.architectures,
            cuda=release.cuda,
            pins=tuple(dict.fromkeys(wheel.pin for wheel in (*wheels, torch))),
            period_end=release.period_end,
            variants=variants,
            can_be_lean=can_be_lean,
            is_on_pypi=not release.url,
        )
