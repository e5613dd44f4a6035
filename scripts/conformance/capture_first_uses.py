"""Captures ops in a CUDA graph, at their first use and after a warm-up, and prints the outcome.

Libraries set themselves up at their first use, which a capture may refuse. So each case has a
process of its own.
"""

import multiprocessing
from typing import Any, Callable, Dict

import labtools
import torch
from torch import nn
from torch.nn import functional

Step = Callable[[], Any]


def ramp(*shape: int) -> Any:
    return torch.linspace(-1, 2, torch.Size(shape).numel()).view(shape).cuda()


def given(function: Callable[..., Any], *inputs: Any) -> Step:
    return lambda: function(*inputs)


def benchmarked() -> Step:
    torch.backends.cudnn.benchmark = True
    return given(functional.conv2d, ramp(2, 3, 8, 8), ramp(4, 3, 3, 3))


def backward() -> Step:
    x, weight = ramp(4, 4), ramp(4, 4).requires_grad_()
    return lambda: torch.autograd.grad((x * weight).square().sum(), weight)[0]


def another_size(function: Callable[[Any], Any], first: Any, second: Any) -> Step:
    function(first)
    return given(function, second)


def attention(x: Any) -> Any:
    return functional.scaled_dot_product_attention(x, x, x)


CASES: Dict[str, Callable[[], Step]] = {
    "arithmetic": lambda: given(lambda x: (x * 2 + 1).softmax(1).cumsum(0), ramp(4, 4)),
    "matrix product": lambda: given(torch.mm, ramp(4, 4), ramp(4, 4)),
    "linear": lambda: given(functional.linear, ramp(8, 8), ramp(8, 8), ramp(8)),
    "dot": lambda: given(torch.dot, ramp(4), ramp(4)),
    "convolution": lambda: given(functional.conv2d, ramp(2, 3, 8, 8), ramp(4, 3, 3, 3)),
    "benchmarked convolution": benchmarked,
    "convolution of a new size": lambda: another_size(
        nn.Conv2d(3, 4, 3).cuda(), ramp(2, 3, 8, 8), ramp(2, 3, 9, 9)
    ),
    "batch norm": lambda: given(nn.BatchNorm2d(3).cuda(), ramp(2, 3, 4, 4)),
    "LSTM": lambda: given(lambda net, x: net(x)[0], nn.LSTM(4, 4).cuda(), ramp(3, 2, 4)),
    "LSTM with dropout": lambda: given(
        lambda net, x: net(x)[0].isfinite(), nn.LSTM(4, 4, 2, dropout=0.5).cuda(), ramp(3, 2, 4)
    ),
    "attention": lambda: given(attention, ramp(1, 2, 8, 16)),
    "attention in half": lambda: given(lambda x: attention(x).isfinite(), ramp(1, 2, 8, 16).half()),
    "FFT": lambda: given(lambda x: torch.fft.rfft(x).abs(), ramp(16)),
    "inverse": lambda: given(torch.linalg.inv, ramp(3, 3) + torch.eye(3).cuda()),
    "sort": lambda: given(lambda x: x.sort(descending=True)[0], ramp(5000)),
    "index with a tensor": lambda: given(torch.Tensor.__getitem__, ramp(4), ramp(2).long()),
    "index with a list": lambda: given(lambda x: x[[0, 2]], ramp(4)),
    "index with a mask": lambda: given(lambda x: x[x > 0], ramp(4)),
    "assign a number": lambda: given(lambda x: x.__setitem__(0, 5.0) or x, ramp(4)),
    "accumulate": lambda: given(
        lambda x, at: x.index_put([at], x[:2], accumulate=True), ramp(4), ramp(2).long()
    ),
    "unique": lambda: given(torch.unique, ramp(4)),
    "bincount": lambda: given(torch.bincount, ramp(4).abs().long()),
    "repeat by a tensor": lambda: given(torch.repeat_interleave, ramp(4).abs().long()),
    "equal": lambda: given(lambda x: x * torch.equal(x, x + 1), ramp(4)),
    "item": lambda: given(lambda x: x * x[0].item(), ramp(4)),
    "to the CPU": lambda: given(torch.Tensor.cpu, ramp(4)),
    "to the CPU without blocking": lambda: given(lambda x: x.to("cpu", non_blocking=True), ramp(4)),
    "from a list": lambda: lambda: torch.tensor([1.0, 2.0], device="cuda"),
    "from pinned memory": lambda: given(
        lambda x: x.cuda(non_blocking=True), torch.ones(4).pin_memory()
    ),
    "a number on the CPU": lambda: given(torch.mul, ramp(4), torch.tensor(3.0)),
    "embedding backward": lambda: given(
        lambda at, table: torch.autograd.grad(functional.embedding(at, table).sum(), table)[0],
        ramp(4000).abs().long(),
        ramp(3, 2).requires_grad_(),
    ),
    "backward": backward,
    "dropout": lambda: given(lambda x: functional.dropout(x).isfinite(), ramp(64)),
    "multinomial": lambda: given(lambda x: x.multinomial(4).sort()[0], ramp(4).exp()),
    "permutation": lambda: lambda: torch.randperm(9, device="cuda").sort()[0],
    "seeding": lambda: given(lambda x: torch.cuda.manual_seed(1) or x + 1, ramp(4)),
    "emptying the cache": lambda: given(lambda x: torch.cuda.empty_cache() or x + 1, ramp(4)),
}


def captured(name: str, is_warm: bool) -> Dict[str, Any]:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    step, stream, graph = CASES[name](), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    if is_warm:
        with torch.cuda.stream(stream):
            step()
    try:
        with torch.cuda.graph(graph, stream=stream):
            result = step()
    except Exception as error:
        errors = filter(None, [error.__context__, error])
        return {"errors": [f"{type(each).__name__}: {each}".splitlines()[0] for each in errors]}
    graph.replay()
    torch.cuda.synchronize()
    return {"value": round(result.cpu().double().square().mean().item(), 3)}


def main() -> None:
    cases = [(name, is_warm) for name in CASES for is_warm in (False, True)]
    with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as pool:
        for (name, is_warm), outcome in zip(cases, pool.starmap(captured, cases, chunksize=1)):
            labtools.fact(f"{name}, {'warmed up' if is_warm else 'at first use'}", outcome)


if __name__ == "__main__":
    main()
