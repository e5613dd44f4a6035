"""torch wheels that no lock covers: a user's file, or a release that PyPI does not have."""

import hashlib
import re
import zipfile
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.files import sha256_of, write_atomically
from torchrepro.resources import LOCKS
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.index import fetch
from torchrepro.stacks.locks import Wheel, torch_lock
from torchrepro.stacks.store import Layer, Site, Store
from torchrepro.stacks.uv import UNPACK_RATIO
from torchrepro.stacks.wheels import wheels_layer


def describe_wheel(path: Path) -> tuple[Wheel, str]:
    """A user's torch wheel as a lock entry, and the Python series that it needs."""
    if not path.is_file():
        raise UsageError(f"There is no wheel {path}. Check the path.")
    version, series = describe_wheel_name(path.name)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, OSError) as error:
        raise UsageError(
            f"{path} is not a readable wheel ({error}). Give the whole file."
        ) from None
    build = path.stem.split("-", 2)[2]
    return Wheel(
        name="torch", version=str(version), build=build, sha256=sha256_of(path), size=size
    ), series


def describe_wheel_name(filename: str) -> tuple[Version, str]:
    """The version of torch, and the Python series. Raises UsageError unless it can be run."""
    try:
        name, version, _, tags = parse_wheel_filename(filename)
    except InvalidWheelFilename as error:
        raise UsageError(
            f"{filename} is not a readable wheel ({error}). Give it under its own name."
        ) from None
    tag = next(iter(tags))
    if name != "torch" or not re.search(r"(?<!musl)linux.*_x86_64|^any$", tag.platform):
        raise UsageError(f"{filename} is not a torch wheel for Linux x86-64. Give one that is.")
    series = f"3.{tag.interpreter[3:]}"
    is_plain = tag.interpreter.startswith("cp3") and not tag.abi.endswith("t")  # free-threaded
    if not is_plain or not (LOCKS / f"python-{series}.toml").exists():
        raise UsageError(f"No Python is locked for {tag.abi}. Use a wheel for 3.6 or later.")
    return version, series


def url_layer(store: Store, release: Release, *, offline: bool) -> tuple[Layer, Wheel]:
    """The first download records the wheel's hash, and later ones must match it."""
    filename = release.url.rsplit("/", 1)[-1]
    record = store.root / "recorded-hashes" / f"{filename}.json"
    title = f"torch {release.version}"

    def layer_from(wheel: Wheel, file: Path | None) -> Layer:
        return wheels_layer(
            store, title, release.python, [wheel, *torch_lock(release.version)], file
        )

    def download_again(site: Site) -> None:
        file = site.scratch / filename
        if (found := download(store, release.url, file)) != wheel.sha256:
            raise UnavailableError(
                f"{filename} now has sha256 {found}, but its first download had {wheel.sha256}. "
                f"Try again; if you trust the new file, delete {record}."
            )
        layer_from(wheel, file).build(site)

    if not record.exists():
        if offline:
            raise UnavailableError(f"{filename} has not been downloaded yet.")
        with store.scratch() as scratch:
            file = scratch / filename
            download(store, release.url, file)
            try:
                wheel, _ = describe_wheel(file)
            except UsageError:
                raise UnavailableError(f"{release.url} did not give a wheel. Try again.") from None
            write_atomically(record, wheel.model_dump_json())
            store.progress.note(
                f"No hash is published for {filename}. Recorded sha256 {wheel.sha256}; "
                "later downloads must match it."
            )
            with store.use(layer_from(wheel, file)):
                pass
    try:
        wheel = Wheel.model_validate_json(record.read_bytes())
    except ValueError:
        raise UnavailableError(f"{record} is damaged. Delete it to record the hash anew.") from None
    return replace(layer_from(wheel, None), build=download_again), wheel


def download(store: Store, url: str, file: Path) -> str:
    sha256 = hashlib.sha256()
    try:
        with fetch(url) as response, file.open("wb") as out:
            size = int(response.headers.get("Content-Length", 0))
            store.require_space(size * (1 + UNPACK_RATIO), file.name)
            with store.progress.task(f"Downloading {file.name}", size or None) as at:
                for chunk in response.iter_content(1 << 20):
                    out.write(chunk)
                    sha256.update(chunk)
                    at(out.tell())
    except UnavailableError as error:
        raise UnavailableError(f"{error} If you have the file, pass it with --wheel.") from None
    return sha256.hexdigest()
