"""`torchrepro shell`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.cli import context
from torchrepro.cli.options import StackOptions
from torchrepro.errors import UsageError
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.prober import Prober
from torchrepro.report.setups import gpus_in_words
from torchrepro.stacks.stack import resolve, stack_by_name


def shell(options: StackOptions, words: Sequence[str]) -> int:
    overrides = context.overrides_from(options)
    spec = overrides.stack
    if spec is None:
        if not words:
            raise UsageError(
                "Name a stack or release, as in `torchrepro shell torch-1.4 --gpus 2`."
            )
        name, *words = words
        spec, options = stack_by_name(name), replace(options, stack=name)
    request = overrides.gpus_for(GpuRequest())
    context.require_gpu_count(options, request.count)

    store = context.open_store()
    prober = Prober(store, context.open_runner(options, store, trusted=False))
    stack = resolve(overrides.stack_for(spec), store)
    gpus = prober.plan_gpus(request, stack)
    with prober.stage(stack, gpus) as stage:
        here = stage.mount(Path.cwd(), "work")
        store.progress.note(
            f"torch {stack.info.torch}, {prober.runner.name} runner, {gpus_in_words(gpus.info)}. "
            + ("This folder is mounted read-only; /tmp is writable." if here != Path.cwd() else "")
        )
        prompt = {"PS1": f"(torch {stack.info.torch}) \\W \\$ ", "TERM": os.environ.get("TERM", "")}
        command = ["env", "-C", str(here), *(words or ["bash", "--norc"])]
        return prober.runner.interact(stage.job(command, stage.env | prompt))
