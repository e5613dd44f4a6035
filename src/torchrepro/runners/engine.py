"""The connection to the Docker engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import requests
import urllib3
from docker.context import ContextAPI
from docker.errors import APIError, DockerException

import docker
from torchrepro.errors import UnavailableError
from torchrepro.runners.protocol import RunnerError
from torchrepro.text import one_line

PLATFORM = "linux/amd64"
ENGINE_FAILURES = (
    DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    OSError,
)


def connect() -> docker.DockerClient:
    """The engine that the `docker` command would use."""
    try:
        context = None if "DOCKER_HOST" in os.environ else ContextAPI.get_current_context()
        if context and context.Name != "default":
            return docker.DockerClient(context.Host, tls=context.TLSConfig or False)
        return docker.from_env()
    except ENGINE_FAILURES as error:
        denied = "Permission denied" in str(error)
        raise UnavailableError(
            "The Docker engine refuses this user. Join the `docker` group."
            if denied
            else "No Docker engine answers. Start or install Docker, or set DOCKER_HOST."
        ) from None


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        said = one_line(str(error.explanation or error), 500)
        raise RunnerError(
            f"The Docker engine failed while {doing}: {said}. Try `torchrepro doctor`."
        ) from None
    except ENGINE_FAILURES as error:
        raise RunnerError(
            f"The Docker engine went away while {doing} ({type(error).__name__}). "
            "Start it and run the same command again."
        ) from None
