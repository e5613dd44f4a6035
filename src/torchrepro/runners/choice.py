"""Which runner to use."""

import platform

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import RunnerName
from torchrepro.runners.local import LocalRunner
from torchrepro.runners.protocol import Runner
from torchrepro.stacks.stack import runs_natively
from torchrepro.stacks.store import Store


def choose_runner(wanted: RunnerName | None, store: Store, *, trusted: bool) -> Runner:
    """Docker unless told otherwise. Only `trusted` code falls back to the local runner."""
    if wanted == "local":
        return local_runner()
    try:
        return docker_runner(store)
    except UnavailableError as error:
        if wanted == "docker" or not runs_natively():
            raise
        if not trusted:
            raise UnavailableError(
                f"{error} Or pass --runner local, which runs the script as you, with no sandbox."
            ) from None
        store.progress.note(f"{error} Using the local runner, which is no sandbox.")
        return local_runner()


def local_runner() -> Runner:
    if not runs_natively():
        raise UnavailableError(
            f"Stacks are built for x86-64 Linux, and this is {platform.machine()} "
            f"{platform.system()}. Use --runner docker, which runs linux/amd64 containers."
        )
    return LocalRunner()


def docker_runner(store: Store) -> Runner:
    # Imported here: the SDK is slow to load, and a local run must work without it.
    try:
        from torchrepro.runners import base_image, container, engine
    except ImportError:
        raise UnavailableError("The `docker` Python package is missing. Install it.") from None

    client = engine.connect()
    image = base_image.ensure_base_image(client, store)
    return container.DockerRunner(client, image)
