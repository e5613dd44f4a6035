"""An op's arguments as the CPU's kernel gets them, and the way back for those that it writes."""

from typing import Any, Dict, Sequence, Tuple

import torch

from torchrepro_compute.layouts import assembled, is_plain, parts_of
from torchrepro_compute.tensors import CPU, alias, leaves

# CUDA's kernels compute in the wider type, and round once.
WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
if hasattr(torch, "chalf"):
    WIDER[torch.chalf] = torch.complex64
WIDEST = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64)


class Arguments:
    def __init__(self, values: Sequence[Any], wider: Dict[Any, Any], dense: bool) -> None:
        self._wider, self._dense = wider, dense
        self._given: Dict[int, Tuple[Any, Any]] = {}  # by a tensor's id: what, with which strides
        self.values = [self._for_the_cpu(value) for value in values]

    def _for_the_cpu(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) not in self._given:
                given = self._seen(value)
                self._given[id(value)] = given, given.stride() if is_plain(given) else None
            return self._given[id(value)][0]
        if isinstance(value, (list, tuple)):
            return [self._for_the_cpu(each) for each in value]
        if isinstance(value, torch.dtype):
            return self._wider.get(value, value)
        return CPU if isinstance(value, torch.device) else value

    def _seen(self, tensor: Any) -> Any:
        parts = parts_of(tensor)
        if parts is None:
            return tensor.detach()  # it is on the CPU already
        seen = [alias(part).contiguous() if self._dense else alias(part) for part in parts]
        if tensor.dtype in self._wider:
            seen[-1] = seen[-1].to(self._wider[tensor.dtype])
        return assembled(seen, tensor)

    def write_back(self, written: Sequence[Any]) -> None:
        """Where the kernel wrote to a wider copy, or gave its argument another layout."""
        for tensor in leaves(written):
            if not isinstance(tensor, torch.Tensor) or not tensor.numel():
                continue
            given, steps = self._given[id(tensor)]
            if given.shape != tensor.shape:
                raise NotImplementedError("the CPU's results have another shape")
            if given.data_ptr() != tensor.data_ptr():
                alias(tensor).copy_(given)
            elif given.stride() != steps:
                given.set_(given.clone())  # the kernel's result is this same tensor
                alias(tensor).copy_(given)

    def write_back_changes(self, given: Sequence[Any]) -> None:
        """For a kernel that may write to arguments without saying so."""
        for tensor in filter(is_plain, given):
            seen = self._given[id(tensor)][0]
            is_a_copy = tensor.numel() and seen.data_ptr() != tensor.data_ptr()
            if is_a_copy and not seen.to(tensor.dtype).equal(alias(tensor)):
                self.write_back([tensor])
