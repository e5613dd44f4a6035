"""`torchrepro shell` and `torchrepro build`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.errors import UsageError
from torchrepro.probing.prober import Prober
from torchrepro.probing.staging import needs_full_stack
from torchrepro.report.setups import gpus_in_words
from torchrepro.settings.case import gpus_of, require_gpu_count, stack_of
from torchrepro.settings.execution import open_executor
from torchrepro.settings.flags import from_flags
from torchrepro.settings.listed import from_requirements, read_requirements
from torchrepro.settings.options import StackOptions
from torchrepro.settings.settings import merge
from torchrepro.stacks.catalogue import other_build
from torchrepro.stacks.stack import HOST, resolve, stack_by_name
from torchrepro.stacks.store import Store


def open_shell(words: Sequence[str], options: StackOptions) -> int:
    flags, store = from_flags(options), Store.from_environment(TerminalProgress())
    settings = merge({"listed": from_requirements(read_requirements(flags), flags), "flags": flags})
    for caution in settings.cautions:
        store.progress.note(caution)
    if settings.stack is None:
        if not words:
            raise UsageError(
                "Name a stack or release, as in `torchrepro shell torch-1.4 --gpus 2`."
            )
        name, *words = words
        _refuse_other_build(name)
        settings = replace(settings, stack=stack_by_name(name))
    require_gpu_count(settings)
    with ExitStack() as closing:  # real cards are first tried with a probe
        runner, executor = open_executor(settings, store, closing, trusted=False)
        prober, spec = Prober(store, runner, executor=executor), stack_of(settings)
        stack = resolve(spec, store)
        gpus = prober.plan_gpus(gpus_of(settings), spec, stack)
    if needs_full_stack(stack, gpus):
        stack = resolve(replace(spec, full=True), store, offline=True)
    with prober.stage(stack, gpus) as stage:
        here = stage.mount(Path.cwd(), "work")
        torch = f"torch {stack.info.torch}{' (lean)' if stack.info.lean else ''}"
        store.progress.note(
            f"{torch}, {prober.runner.name} runner, {gpus_in_words(gpus.info)}. "
            + ("This folder is mounted read-only; /tmp is writable." if here != Path.cwd() else "")
        )
        prompt = {"PS1": f"(torch {stack.info.torch}) \\W \\$ ", "TERM": os.environ.get("TERM", "")}
        command = ["env", "-C", str(here), *(words or ["bash", "--norc"])]
        return prober.runner.interact(stage.job(command, stage.env | prompt))


def build_stack_image(name: str) -> str:
    from torchrepro.stacks.image_build import build_image

    if name == HOST:
        raise UsageError("The host stack has no lock to build from. Name another stack.")
    _refuse_other_build(name)
    return build_image(
        stack_by_name(name), name.replace("+", "-"), Store.from_environment(TerminalProgress())
    )


def _refuse_other_build(name: str) -> None:
    if other_build(name):
        raise UsageError(f"{name} is not the build that is locked. Name it without the +.")
