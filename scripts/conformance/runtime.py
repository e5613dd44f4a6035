"""The cells for CUDA's graphs, its ways to map and share memory, and its events.

torchrepro run scripts/conformance/runtime.py --gpus 2 [-- CELL ...]
"""

import copy
from typing import Any

import conformance
import operations
import torch
import torch.multiprocessing  # which teaches pipes to share tensors
from operations import NotInThisRelease, cell, describe, error_of, rand, start
from torch import nn

operations.CELLS.clear()


def new_graph() -> Any:
    if not hasattr(torch.cuda, "graph") or int(torch.version.cuda.split(".")[0]) < 11:
        raise NotInThisRelease
    return torch.cuda.CUDAGraph()


def require_equal(ours: Any, theirs: Any, words: str) -> None:
    assert not operations.COMPUTES or torch.equal(ours.cpu(), theirs.cpu()), words


@cell
def graph_training() -> Any:
    """With dropout, so a replay must also draw what the same steps draw outside a graph."""
    graph, batch = new_graph(), torch.rand(4, 3, 6, 6).cuda()
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(64, 2)
    eager = nn.Sequential(*layers).cuda()
    graphed = copy.deepcopy(eager)

    def step(net: Any) -> None:
        gradients = torch.autograd.grad(net(batch).square().mean(), list(net.parameters()))
        for parameter, gradient in zip(net.parameters(), gradients):
            parameter.data.sub_(gradient, alpha=0.1)

    step(copy.deepcopy(eager))  # cuBLAS and cuDNN cannot start during a capture
    with torch.cuda.graph(graph):
        step(graphed)
    for repeat in (lambda: step(eager), graph.replay):
        torch.manual_seed(1)
        for _ in range(3):
            batch.copy_(torch.rand(batch.shape))
            repeat()
    for ours, theirs in zip(graphed.state_dict().values(), eager.state_dict().values()):
        require_equal(ours, theirs, "the replays trained otherwise")
    return [describe(each) for each in graphed.parameters()]


@cell
def graph_addresses() -> Any:
    graph, given = new_graph(), torch.ones(4).cuda()
    with torch.cuda.graph(graph):
        doubled = given * 2
    address = given.data_ptr()
    del given
    stranger = torch.full([4], 5.0).cuda()
    assert stranger.data_ptr() == address, "the graph kept its input alive"
    graph.replay()
    require_equal(doubled, stranger * 2, "the replay did not read what lay at the address")
    return [describe(doubled)]


@cell
def graph_refusal() -> Any:
    graph, given = new_graph(), torch.ones(4).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        errors = [error_of(lambda: given.sum().item()), error_of(graph.capture_end)]
    assert "not permitted when stream is capturing" in errors[0], errors
    assert "previous error during capture" in errors[1], errors
    return errors


@cell
def expandable_segments() -> Any:
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 1):
        raise NotInThisRelease
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    kept, dropped = (torch.full([16 << 20], 2.0, device="cuda") for _ in range(2))
    assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    reserved = torch.cuda.memory_reserved()
    del dropped
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < reserved, "nothing was unmapped"
    require_equal((kept + 1)[-4:], torch.full([4], 3.0), "the values were lost")
    return [describe(kept[:4])]


def overwrite(pipe: Any) -> None:
    shared = pipe.recv()
    seen = shared.tolist()
    shared.copy_(torch.full([4], 7.0))
    torch.cuda.synchronize()
    del shared
    pipe.send(seen)


@cell
def shared_tensors() -> Any:
    process, pipe = start(overwrite)
    shared = torch.arange(4.0).cuda()
    pipe.send(shared)
    assert pipe.recv() == [0, 1, 2, 3]
    assert shared.tolist() == [7] * 4, "the other's write did not show"
    process.join()
    return [describe(shared)]


@cell
def event_times() -> Any:
    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    before.record()
    result = rand(4) * 2
    after.record()
    after.synchronize()
    return [describe(result), type(before.elapsed_time(after)).__name__]


if __name__ == "__main__":
    conformance.main()
