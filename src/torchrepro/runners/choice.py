"""Which runner to use."""

import platform
from typing import TYPE_CHECKING

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import RunnerName
from torchrepro.processes import runs_natively
from torchrepro.runners.local import LocalRunner, refuse_image
from torchrepro.runners.protocol import Runner, Workplace

if TYPE_CHECKING:
    from torchrepro.runners.container import DockerRunner


def choose_runner(
    wanted: RunnerName | None, workplace: Workplace, *, trusted: bool, image: str | None = None
) -> Runner:
    """Docker unless told otherwise. Only `trusted` code falls back to the local runner."""
    if wanted == "local":
        refuse_image(image)
        return local_runner()
    try:
        return docker_runner(workplace, image)
    except UnavailableError as error:
        if wanted == "docker" or image is not None or not runs_natively():
            raise
        if not trusted:
            raise UnavailableError(
                f"{error} Or pass --runner local, which runs the script as you, with no sandbox."
            ) from None
        workplace.progress.note(f"{error} Using the local runner, which is no sandbox.")
        return local_runner()


def local_runner() -> Runner:
    if not runs_natively():
        raise UnavailableError(
            f"Stacks are built for x86-64 Linux, and this is {platform.machine()} "
            f"{platform.system()}. Use --runner docker, which runs linux/amd64 containers."
        )
    return LocalRunner()


def require_docker_sdk() -> None:
    """It is slow to load and a local run must work without it, so its users import it late."""
    try:
        import docker.errors  # noqa: F401
    except ImportError:
        raise UnavailableError("The `docker` Python package is missing. Install it.") from None


def docker_runner(workplace: Workplace, image: str | None = None) -> "DockerRunner":
    """In the user's `image`, or else in the base image."""
    require_docker_sdk()
    from torchrepro.runners import base_image, container, engine, images

    client = engine.connect()
    if image is None:
        image, image_id = base_image.find_base_image(client, workplace)
    else:
        image_id = images.find_image(client, image, workplace.progress)
    return container.DockerRunner(client, image, image_id, workplace.progress)
