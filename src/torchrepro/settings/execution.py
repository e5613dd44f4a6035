"""From the settings to the runner and the executor that do a command's probes."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.probing.executors.cluster import Cluster
from torchrepro.probing.executors.executor import Executor
from torchrepro.probing.executors.slots import Slots, default_width, shared_slots
from torchrepro.probing.executors.this_machine import perform_here
from torchrepro.runners.choice import choose_runner
from torchrepro.runners.local import refuse_image
from torchrepro.runners.protocol import Runner
from torchrepro.settings.settings import Settings
from torchrepro.stacks.stack import HOST
from torchrepro.stacks.store import Store


def _open_runner(settings: Settings, store: Store, *, trusted: bool) -> Runner:
    stack = settings.stack
    on_host = stack is not None and stack.is_host
    if on_host and settings.runner == "docker":
        raise UsageError("The host stack is your own Python, outside Docker. Use --runner local.")
    wanted = "local" if on_host else settings.runner
    return choose_runner(wanted, store, trusted=trusted, image=stack.image if stack else None)


def open_executor(
    settings: Settings, store: Store, closing: ExitStack, *, trusted: bool
) -> tuple[Runner, Executor]:
    if settings.cluster is None:
        runner = _open_runner(settings, store, trusted=trusted)
        slots = shared_slots(settings.jobs or default_width(runner))
        executor = Executor(partial(perform_here, store, runner), slots)
    else:
        runner = _open_cluster(settings.cluster, settings, store)
        closing.callback(runner.close)
        slots = Slots(settings.jobs or runner.width, owns_the_cards=False)
        executor = Executor(runner.perform, slots)
    closing.callback(executor.close)
    return runner, executor


def _open_cluster(address: str, settings: Settings, store: Store) -> Cluster:
    stack = settings.stack
    assert stack
    if not address.strip():
        raise UsageError("--cluster is empty. Give a Dask scheduler's address, or leave it out.")
    if settings.runner == "local":
        refuse_image(stack.image)
    of_this_machine = {
        "--mount": settings.mount and settings.is_set_by_user("mount"),
        "--wheel": isinstance(stack.torch, Path),
        "--wheels": settings.wheels,
        "--source": settings.overlays or settings.moving,
        "--cards": settings.cards,
        "--keep": settings.keep,
        "--images": settings.images,
        f"--stack {HOST}": stack.is_host,
        "--good with a wheel": (settings.good or "").endswith(".whl"),
    }
    if flags := [flag for flag, is_given in of_this_machine.items() if is_given]:
        raise UsageError(
            f"{flags[0]} uses what only this machine has, and workers share no disk. Drop it or "
            "--cluster. Files travel with a probe if --include names them."
        )
    return Cluster(address, settings.runner or "docker", stack.image, store)
