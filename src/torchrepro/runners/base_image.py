"""The small Debian bookworm image that stacks are mounted into."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError, ImageNotFound

import docker
from torchrepro.errors import UnavailableError
from torchrepro.files import locked
from torchrepro.processes import run_helper
from torchrepro.progress import Progress
from torchrepro.runners.engine import PLATFORM, engine_errors
from torchrepro.stacks.store import Store
from torchrepro.text import one_line

BASE_IMAGE = "torchrepro-base:bookworm"
_OFFICIAL = "debian:bookworm-slim"


def ensure_base_image(client: docker.DockerClient, store: Store) -> str:
    """Find it, pull it, or make it here, in that order. Returns its name."""
    chosen = os.environ.get("TORCHREPRO_BASE_IMAGE")
    progress = store.progress
    with engine_errors("preparing the base image"), locked(store.root / "locks/base-image"):
        with suppress(ImageNotFound):
            client.images.get(chosen or BASE_IMAGE)
            return chosen or BASE_IMAGE
        try:
            with progress.task(f"Pulling {chosen or _OFFICIAL}"):
                image = client.images.pull(chosen or _OFFICIAL, platform=PLATFORM)
        except APIError:
            if chosen:
                raise
            progress.note("No image registry answers, so the base image is made here.")
            make_base_image(client, progress)
        else:
            if not chosen:
                image.tag(BASE_IMAGE)
        return chosen or BASE_IMAGE


def make_base_image(client: docker.DockerClient, progress: Progress) -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise UnavailableError(
            f"{_OFFICIAL} cannot be pulled, and making it here needs root on Debian or Ubuntu. "
            "`docker load` a Debian bookworm image and name it in TORCHREPRO_BASE_IMAGE."
        )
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
        repository, tag = BASE_IMAGE.split(":")
        client.api.import_image_from_file(str(archive), repository=repository, tag=tag)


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
