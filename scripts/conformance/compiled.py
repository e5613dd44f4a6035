"""The cells that compile. They are apart from the others, which need no toolchain.

torchrepro run scripts/conformance/compiled.py --gpus 2 [-- CELL ...]
"""

from typing import Any

import conformance
import operations
import torch
from operations import NotInThisRelease, against_the_cpu, cell, describe, rand
from torch import nn

operations.CELLS.clear()
conformance.SECONDS_PER_CELL = 400


def compiled(function: Any, **how: Any) -> Any:
    if not hasattr(torch, "compile"):
        raise NotInThisRelease
    torch._dynamo.config.suppress_errors = False
    return torch.compile(function, fullgraph=True, **how)


@cell
def compile_cpu() -> Any:
    def function(x: Any) -> Any:
        return (x.sin() * 2).sum(1)

    x = torch.rand(64, 1024)
    result = compiled(function)(x)
    assert torch.allclose(result, function(x), rtol=1e-4)
    return [list(result.shape)]


@cell
def compile_cuda() -> Any:
    """Large enough for inductor to time several configurations of a kernel."""
    if not hasattr(torch, "compile"):
        raise NotInThisRelease
    net = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256)).cuda()
    nn.init.normal_(net[2].weight)  # or the sum would not depend on the first layer
    x = rand(128, 64)
    check = against_the_cpu(net, x)
    output = compiled(net)(x)
    output.sum().backward()
    check(output)
    return [describe(output)] + [describe(each.grad) for each in net.parameters()]


@cell
def reduce_overhead() -> Any:
    """The first call warms up, the second is captured, and the others are replays."""
    function = compiled(lambda x: (x * 2).relu() + 1, mode="reduce-overhead")
    for _ in range(4):
        x = torch.rand(64)
        output = function(x.cuda())
        seen = describe(output)
        assert not operations.COMPUTES or torch.equal(output.cpu(), x * 2 + 1), "it is stale"
    return [seen]


@cell
def triton_kernel() -> Any:
    if not hasattr(torch, "compile"):
        raise NotInThisRelease
    from triton_kernels import double

    x = rand(1000).detach()
    out = torch.empty_like(x)
    double[lambda meta: (1000 // meta["BLOCK"] + 1,)](x, out, 1000)
    assert not operations.COMPUTES or torch.equal(out.cpu(), x.cpu() * 2), "it did not double"
    return [describe(out)]


if __name__ == "__main__":
    conformance.main()
