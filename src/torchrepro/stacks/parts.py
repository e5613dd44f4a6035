"""The parts of a stack that are fetched only for a probe that needs them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Final, Literal

from torchrepro.stacks.store import Layer, Store

# "cuda" is torch's own CUDA libraries, with its headers. A stack without it is called slim.
Part = Literal["cuda", "nvrtc", "triton"]
Parts = frozenset[Part]
NO_PARTS: Final[Parts] = frozenset()
TITLES: Final[dict[Part, str]] = {
    "cuda": "torch's CUDA libraries",
    "nvrtc": "NVRTC",
    "triton": "Triton",
}

_WHEELS: dict[Part, str] = {
    "nvrtc": r"nvidia-cuda-nvrtc(-cu\d+)?",
    "triton": r"(pytorch-)?triton",
}


def part_of_wheel(name: str) -> Part | None:
    return next((part for part, names in _WHEELS.items() if re.fullmatch(names, name)), None)


@dataclass(frozen=True)
class Variants:
    """torch's layer, with any of its optional parts left out."""

    optional: Parts
    without: Callable[[Parts], Layer]

    def to_leave_out(self, needed: Parts, store: Store) -> Parts:
        """Only what would have to be downloaded, since more parts are nearer to the real thing."""
        spare = self.optional - needed
        for lacks in _subsets(spare):
            if store.has_built(self.without(lacks)):
                return lacks
        least = self.without(spare).parts.keys()
        added = {part: self.without(spare - {part}).parts.keys() - least for part in spare}
        return frozenset(part for part in spare if not store.has_parts(added[part]))


def _subsets(parts: Parts) -> Iterator[Parts]:
    """The smallest first."""
    for size in range(len(parts) + 1):
        yield from map(frozenset, combinations(sorted(parts), size))
