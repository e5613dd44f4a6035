"""Helpers for experiments. Any script can `import labtools`; it is added like a file beside it."""

import json
import multiprocessing
import os
import sys
from typing import Any, Callable, List

import torch

HALF_PRECISION_TOLERANCE = 0.02


def fact(name: str, value: object) -> None:
    """Record a measurement. A list of dicts becomes a table in the report."""
    sys.stdout.write("FACT {}\n".format(json.dumps({name: value})))
    sys.stdout.flush()


def count_gradients(model: Any, output: Any) -> None:
    output.float().sum().backward()
    fact("parameters with a gradient", sum(each.grad is not None for each in model.parameters()))


def record_agreement(name: str, ours: List[Any], theirs: List[Any]) -> None:
    """The largest difference between two lists of tensors, relative to the largest value."""
    got, wanted = (
        torch.cat([tensor.detach().float().reshape(-1) for tensor in each])
        for each in (ours, theirs)
    )
    error = float((got - wanted).abs().max() / wanted.abs().max())
    fact(name + " match", error <= HALF_PRECISION_TOLERANCE)
    fact("relative error of " + name, float("{:.2g}".format(error)))


def compare(
    model: Any, run: Callable[[], Any], reference: Callable[[], Any], prefix: str = ""
) -> None:
    """Record whether two ways of running one model give the same output and gradients."""
    outputs, gradients = [], []
    for forward in (run, reference):
        for parameter in model.parameters():
            parameter.grad = None
        output = forward().float()
        # Unequal weights, so that swapped or repeated parts of the batch show in the gradients.
        weights = torch.linspace(0.5, 1.5, output.numel(), device=output.device)
        (output * weights.view(output.shape)).sum().backward()
        outputs.append([output])
        gradients.append([each.grad for each in model.parameters()])
    record_agreement(prefix + "outputs", *outputs)
    record_agreement(prefix + "gradients", *gradients)


def one_process_per_gpu(work: Callable[[int], None], count: int) -> None:
    """Call `work(rank)` in `count` processes that form a group. Exits 1 if one of them fails."""
    context = multiprocessing.get_context("fork")
    finished = context.Barrier(count)

    def join_and_work(rank: int) -> None:
        try:
            torch.cuda.set_device(rank)
            meeting = "file://" + os.path.abspath("process-group")
            torch.distributed.init_process_group(
                "nccl", init_method=meeting, rank=rank, world_size=count
            )
            work(rank)
        except BaseException:
            finished.abort()
            raise
        finished.wait()

    processes = [context.Process(target=join_and_work, args=(rank,)) for rank in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        sys.exit(1)
