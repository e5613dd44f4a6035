"""Sums of narrow integers, which both kernels begin by copying whole into 64-bit ones."""

from typing import Any, Callable, List, Optional

import torch

from torchrepro_compute.recipes import recipe

_LARGE, _PIECE = 1 << 24, 1 << 20  # elements
_NARROW = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32)


@recipe("sum.dim_IntList", "sum.IntList_out")
def total(
    self: Any, dim: Optional[List[int]], keepdim: bool, dtype: Any, kernel: Callable[..., Any]
) -> Any:
    """In pieces, since a host has less memory than a card. Their order cannot change the sum."""
    if self.numel() <= _LARGE or self.dtype not in _NARROW or dtype not in (None, torch.int64):
        return kernel()
    summed = [each % self.dim() for each in dim or range(self.dim())]
    longest = max(range(self.dim()), key=self.size)
    parts = [each.sum(summed, True) for each in self.chunk(self.numel() // _PIECE + 1, longest)]
    whole = sum(parts[1:], parts[0]) if longest in summed else torch.cat(parts, longest)
    kept = [size for place, size in enumerate(whole.shape) if keepdim or place not in summed]
    return whole.reshape(kept)
