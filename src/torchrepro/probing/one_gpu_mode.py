"""Keeping the GPUs the same along an axis. Otherwise an edge could be theirs, and not the bug's."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from torchrepro.errors import UnavailableError
from torchrepro.gpus.modes import can_compute, card_plan
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import resolve


def in_one_gpu_mode(prober: Prober, request: Request, stacks: Sequence[StackSpec]) -> Request:
    request = _with_one_mode(prober, request, stacks)
    if request.gpus.mode != "virtual" or (uniform := by_one_method(request, stacks)) is request:
        return request
    prober.say_once(
        "Values are ignored and the range may cross torch 1.9.0, so virtual GPUs skip their "
        "kernels on every release."
    )
    return uniform


def by_one_method(request: Request, stacks: Sequence[StackSpec]) -> Request:
    """An ignored value is garbage before torch 1.9.0 and right from then on, which is no edge.

    When values are not ignored, a run that reads garbage has no verdict, and so makes no edge.
    """
    builds = {stack.torch for stack in stacks}
    methods = {can_compute(b.version) if isinstance(b, Release) else b for b in builds}
    if len(methods) == 1 or not (request.ignore_values and request.gpus.compute):
        return request
    return replace(request, gpus=replace(request.gpus, compute=False))


def _with_one_mode(prober: Prober, request: Request, stacks: Sequence[StackSpec]) -> Request:
    gpus, newest = request.gpus, stacks[-1]
    if gpus.mode or gpus.cards or not gpus.count:
        return request
    try:
        cards = prober.cards(None)  # with none, no stack need be fetched to find that out
        for torch in {stack.torch for stack in stacks}:
            if isinstance(torch, Release):
                card_plan(gpus, torch.version, torch.architectures, torch.cuda, cards)
        mode = prober.plan_gpus(gpus, newest, resolve(newest, prober.store)).info.mode
    except UnavailableError as error:
        mode = "virtual"
        if shutil.which("nvidia-smi"):
            prober.progress.note(f"Using virtual GPUs throughout. {error}")
    return replace(request, gpus=replace(gpus, mode=mode))
