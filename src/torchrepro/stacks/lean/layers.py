"""The layers of torch and its dependencies. Each is made by linking to any other that is stored."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from torchrepro.files import digest, sha256_of
from torchrepro.stacks.bytecode import Bytecode
from torchrepro.stacks.concurrent_steps import Tick, side_by_side
from torchrepro.stacks.lean.families import family_of_wheel
from torchrepro.stacks.lean.stubs import write_stubs
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.members.layout import Layout
from torchrepro.stacks.members.remote import NoRangesError
from torchrepro.stacks.members.torch_files import Extent, TorchFiles
from torchrepro.stacks.parts import TITLES, Part, Parts, Variants, part_of_wheel
from torchrepro.stacks.slim.stubs import write_cuda_stubs
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.stacks.wheels import SITE_PACKAGES, SPARE_FILES, wheels_layer

_STUB_SOURCES = (
    *(f"lean/{name}" for name in ("code", "elf", "library", "linkage", "stubs")),
    *("members/layout", "slim/stubs"),
)


@cache
def _stubs_version() -> str:
    return digest([sha256_of(Path(__file__).parents[1] / f"{name}.py") for name in _STUB_SOURCES])


@dataclass(frozen=True)
class TorchLayers:
    """`file` and `index` are as for `wheels_layer`. Only a locked release has the last two."""

    store: Store
    title: str
    python: str
    wheels: Sequence[Wheel]
    file: Path | None = None
    index: str = ""
    layout: Layout | None = None
    bytecode: Bytecode | None = None

    @property
    def full(self) -> Layer:
        return self._with_bytecode(self._unpacked(self.wheels, "whole"))

    @property
    def can_be_lean(self) -> bool:
        return any(family_of_wheel(wheel.name) for wheel in self.wheels)

    @property
    def variants(self) -> Variants:
        optional: set[Part | None] = {"cuda"} if self.layout and self.layout.hooks else set()
        if self.can_be_lean:
            optional |= {part_of_wheel(wheel.name) for wheel in self.wheels}
        return Variants(frozenset(filter(None, optional)), self.without)

    def without(self, lacks: Parts) -> Layer:
        """It is lean too, where there are wheels of NVIDIA's to leave out."""
        if not (lacks or self.can_be_lean):
            return self.full
        left_out = [
            e for e in self.wheels if family_of_wheel(e.name) or part_of_wheel(e.name) in lacks
        ]
        kept = [wheel for wheel in self.wheels if wheel not in left_out]
        unpacked = self._unpacked(kept, "cpu" if "cuda" in lacks else "host")
        hooks = self.layout.hooks if self.layout and "cuda" in lacks else ()

        def build(site: Site) -> None:
            try:
                unpacked.build(site)
            except NoRangesError:  # so the whole wheel is fetched, and is kept for other probes
                shutil.rmtree(site.target / SITE_PACKAGES)
                with self.store.use(self.without(lacks - {"cuda"}), site.on_tick):
                    unpacked.build(site)
            write_stubs(site.target / SITE_PACKAGES, self.wheels, left_out)
            if hooks:
                write_cuda_stubs(site.target / SITE_PACKAGES, hooks)

        every = sorted(wheel.sha256 for wheel in self.wheels)
        contents = digest(every, unpacked.name, _stubs_version(), SPARE_FILES, hooks)
        kind = "slim" if hooks else "lean"
        additions = [TITLES[part] for part in sorted(self.variants.optional - lacks - {"cuda"})]
        title = f"{self.title}, {kind}{' with ' * bool(additions)}{' and '.join(additions)}"
        return self._with_bytecode(Layer(f"wheels-{kind}-{contents}", title, unpacked.parts, build))

    def _unpacked(self, wheels: Sequence[Wheel], extent: Extent) -> Layer:
        files = None
        if self.layout:
            torch = next(wheel for wheel in wheels if wheel.name == "torch")
            files = TorchFiles(self.store, torch, self.python, self.layout, extent)
        return wheels_layer(
            *(self.store, self.title, self.python, wheels, self.file, self.index),
            meanwhile=self.bytecode.of_dependencies if self.bytecode else None,
            with_spares=extent == "whole",
            torch_files=files,
        )

    def _with_bytecode(self, layer: Layer) -> Layer:
        if (bytecode := self.bytecode) is None:
            return layer

        def build(site: Site) -> None:
            def unpack(on_tick: Tick) -> None:
                layer.build(replace(site, on_tick=on_tick))

            side_by_side(unpack, bytecode.get_ready, site.on_tick)
            bytecode.of_torch(site.target / SITE_PACKAGES, site.on_tick)

        def finish(folder: Path, on_tick: Tick) -> None:
            bytecode.of_the_rest(folder / SITE_PACKAGES, on_tick)

        return replace(layer, build=build, finish=finish)
