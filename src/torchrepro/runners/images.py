"""Finding an image in the engine, or pulling it."""

from docker.errors import APIError, DockerException, InvalidRepository, NotFound
from docker.models.images import Image

import docker
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.progress import Progress
from torchrepro.quiet import ignoring_warnings
from torchrepro.runners.engine import PLATFORM, engine_errors, helper_failure
from torchrepro.text import one_line


def find_image(client: docker.DockerClient, reference: str, progress: Progress) -> str:
    """The id of a user's image, which is pulled if the engine lacks it."""
    malformed = UsageError(f"{reference!r} is not an image. Write it like pytorch/pytorch:latest.")
    if reference.split() != [reference]:
        raise malformed
    with engine_errors(f"looking for {reference}"):
        try:
            try:
                return str(client.images.get(reference).id)
            except NotFound:
                return str(pull(client, reference, progress).id)
        except InvalidRepository:
            raise malformed from None
        except APIError as error:
            said = one_line(str(error.explanation or error)).rstrip(".")
            if "invalid reference format" in said:
                raise malformed from None
            unknown = isinstance(error, NotFound) or "manifest unknown" in said
            kind = UsageError if unknown else UnavailableError
            raise kind(
                f"The image {reference} is not here and cannot be pulled: {said}. Check its name, "
                "your network and `docker login`, or bring it with `docker load`."
            ) from None


def pull(client: docker.DockerClient, reference: str, progress: Progress) -> Image:
    """The SDK asks the credential helper even for a public image, so a broken one is left out."""
    with progress.task(f"Pulling {reference}"), ignoring_warnings(r"docker\."):
        try:
            return client.images.pull(reference, platform=PLATFORM)
        except DockerException as error:
            if not (failure := helper_failure(error)):
                raise
        progress.note(f"{failure} Pulling without credentials.")
        return client.images.pull(reference, platform=PLATFORM, auth_config={})
