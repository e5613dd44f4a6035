"""Counting and selecting, where CUDA takes more types or keeps another order."""

from typing import Any, Callable

from torchrepro_compute.recipes import recipe


@recipe("_unique", "_unique2")
def unique(kernel: Callable[..., Any]) -> Any:
    return kernel(sorted=True)  # CUDA sorts whether asked to or not


@recipe("gather", "scatter_add", "scatter_add_", "scatter_reduce", "scatter_reduce_")
def by_index(index: Any, kernel: Callable[..., Any]) -> Any:
    """The CPU's path for an expanded index takes it for 64-bit, and so goes wrong on any other."""
    return kernel(index=index.long())


@recipe()
def histc(self: Any, bins: int, min: float, max: float) -> Any:
    return (self if self.is_floating_point() else self.double()).histc(bins, min, max)
