"""Where the members of a locked torch wheel lie, and which of them only CUDA needs."""

import re
from functools import cache

from torchrepro.resources import LOCKS
from torchrepro.stacks.locks import Pinned, Wheel, read_lock

_FOR_CUDA = re.compile(
    r"torch/lib/lib(torch_cuda|torch_nvshmem|caffe2_\w*gpu|cublas|cusparseLt|nvrtc)[\w.-]*"
    r"|caffe2/python/\w+_gpu\.[\w.-]+\.so"
    # Most of the files. But for two that torch 1.1 parses, only a compiler reads headers.
    r"|torch/lib/include/.*|torch/include/(?!\w+/generic/TH(CU)?NN\.h).*"
    r"|torch/test/.*|torch/bin/(?!torch_shm_manager).*"
)


class Span(Pinned):
    """Bytes of the wheel that hold whole members, or its directory."""

    start: int
    end: int
    sha256: str
    size: int = 0  # unpacked
    for_cuda: bool = False


class MachineCode(Pinned):
    """The bytes of an unpacked library that only a real card runs."""

    member: str
    start: int
    end: int


class Layout(Pinned):
    wheel: str  # its sha256
    directory: Span
    spans: tuple[Span, ...]
    machine_code: tuple[MachineCode, ...] = ()
    # For each method of torch's CUDAHooks: what it answers with no card, or else its name.
    # Without them the release has no slim stack.
    hooks: tuple[int | str, ...] = ()

    def size(self, *, for_cuda: bool) -> int:
        return sum(span.size for span in self.spans if span.for_cuda == for_cuda)


def is_for_cuda(member: str) -> bool:
    return bool(_FOR_CUDA.fullmatch(member))


def lock_name(torch: Wheel) -> str:
    return f"members-{torch.version}-{torch.build.partition('-')[0]}"


@cache
def layout_of(torch: Wheel) -> Layout | None:
    name = lock_name(torch)
    layout = Layout(**read_lock(name)) if (LOCKS / f"{name}.toml").exists() else None
    return layout if layout and layout.wheel == torch.sha256 else None
