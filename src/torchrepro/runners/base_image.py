"""The small Debian bookworm image that stacks are mounted into."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError, ImageNotFound

import docker
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.files import locked
from torchrepro.processes import run_helper
from torchrepro.progress import Progress
from torchrepro.runners.engine import PLATFORM, engine_errors
from torchrepro.runners.images import find_image, pull
from torchrepro.runners.protocol import Workplace
from torchrepro.text import one_line

BASE_IMAGE = "torchrepro-base:bookworm"
_OFFICIAL = "debian:bookworm-slim"


def find_base_image(client: docker.DockerClient, workplace: Workplace) -> tuple[str, str]:
    """Find it, pull it, or make it here, in that order. Returns its name and its id."""
    progress = workplace.progress
    with engine_errors("preparing the base image"), locked(workplace.root / "locks/base-image"):
        if chosen := os.environ.get("TORCHREPRO_BASE_IMAGE"):
            try:
                return chosen, find_image(client, chosen, progress)
            except UsageError as error:
                raise UnavailableError(f"TORCHREPRO_BASE_IMAGE cannot be used. {error}") from None
        with suppress(ImageNotFound):
            return BASE_IMAGE, str(client.images.get(BASE_IMAGE).id)
        try:
            image = pull(client, _OFFICIAL, progress)
        except APIError as error:
            said = one_line(str(error.explanation or error), 200).rstrip(".")
            refusal = f"{_OFFICIAL} cannot be pulled: {said}."
            if not _can_be_made_here():
                raise UnavailableError(
                    f"{refusal} Correct that; or `docker load` a Debian bookworm image and name it "
                    "in TORCHREPRO_BASE_IMAGE. Making one here needs root on Debian or Ubuntu."
                ) from None
            progress.note(f"{refusal} The base image is made here instead.")
            make_base_image(client, progress)
        else:
            image.tag(*BASE_IMAGE.split(":"))  # Podman takes no tag within the name
        return BASE_IMAGE, str(client.images.get(BASE_IMAGE).id)


def _can_be_made_here() -> bool:
    return os.geteuid() == 0 and bool(shutil.which("apt-get"))


def make_base_image(client: docker.DockerClient, progress: Progress) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="torchrepro-base-") as folder,
        progress.task("Making the base image with debootstrap"),
    ):
        root = Path(folder, "root")
        command = [*_debootstrap(Path(folder)), "--variant=minbase", "--arch=amd64"]
        mirror = os.environ.get("TORCHREPRO_DEBIAN_MIRROR")
        _check([*command, "bookworm", str(root), *([mirror] if mirror else [])])
        unused = ("./var/cache/apt/archives/*.deb", "./var/lib/apt/lists/*_*", "./usr/share/doc/*")
        tar = ["tar", "-C", str(root), *(f"--exclude={pattern}" for pattern in unused), "-c", "."]
        archive = Path(folder, "root.tar")
        with archive.open("wb") as out:
            subprocess.run(tar, stdout=out, check=True)
        import_image(client, archive, BASE_IMAGE)


def import_image(client: docker.DockerClient, archive: Path, name: str) -> None:
    """The SDK's own call takes no platform, and the engine would write down the host's."""
    api = client.api
    repository, tag = name.split(":")
    with archive.open("rb") as file:
        api.post(
            f"{api.base_url}/v{api.api_version}/images/create",
            params={"fromSrc": "-", "repo": repository, "tag": tag, "platform": PLATFORM},
            data=file,
            headers={"Content-Type": "application/tar"},
        ).raise_for_status()


def _debootstrap(folder: Path) -> list[str]:
    """The installed one, or Debian's package unpacked into `folder`: the system stays as it is."""
    if shutil.which("debootstrap"):
        return ["debootstrap"]
    lists = folder / "lists"
    (lists / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={folder}"]
    run_helper([*apt, "update"])  # an unrelated source may fail; the download will tell
    _check(["env", "-C", str(folder), *apt, "download", "debootstrap"])
    _check(["dpkg", "-x", str(next(folder.glob("debootstrap*.deb"))), str(folder)])
    scripts = folder / "usr/share/debootstrap"
    return ["env", f"DEBOOTSTRAP_DIR={scripts}", str(folder / "usr/sbin/debootstrap")]


def _check(command: list[str]) -> None:
    done = run_helper(command)
    if done.returncode:
        raise UnavailableError(
            f"The base image could not be made: {one_line((done.stdout + done.stderr)[-300:])} "
            "Set TORCHREPRO_DEBIAN_MIRROR to a mirror, or TORCHREPRO_BASE_IMAGE to an image."
        )
