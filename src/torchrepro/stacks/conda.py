"""Layers from conda-forge, which has compilers, and the old Pythons that uv cannot supply.

Installs run in a process of their own (`python -m`), so that they can be stopped at once and
rattler's memory is given back.
"""

import os
import sys
from pathlib import Path

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError
from torchrepro.files import digest
from torchrepro.processes import run_helper
from torchrepro.stacks.locks import conda_lock, python_lock
from torchrepro.stacks.network import network_environment
from torchrepro.stacks.store import Layer, Site

IMAGE_PREFIX = "/opt/stack/python"
_UNPACK_RATIO = 5


def channel() -> str:
    """conda-forge by name, or a mirror of it."""
    if mirror := os.environ.get("TORCHREPRO_CONDA_CHANNEL"):
        return mirror
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    return f"{alias.rstrip('/')}/conda-forge" if alias else "conda-forge"


def python_version(series: str) -> str:
    return next(package.version for package in python_lock(series) if package.name == "python")


def python_layer(series: str) -> Layer:
    return locked_layer(f"python-{series}", f"Python {python_version(series)}", IMAGE_PREFIX)


def locked_layer(lock: str, title: str, prefix: str) -> Layer:
    """The packages of a lock. `prefix` is where a container will have them."""
    packages = conda_lock(lock)
    contents = digest([package.sha256 for package in packages])

    def build(site: Site) -> None:
        # -P: a file in the user's folder must not stand in for a module of ours.
        module = [sys.executable, "-P", "-m", __name__]
        command = [*module, lock, prefix, str(site.target), str(site.scratch)]
        done = run_helper(command, env=network_environment(), on_tick=site.on_tick)
        if done.returncode:
            said = without_credentials(" ".join(done.stderr.split()))[-500:]
            raise UnavailableError(
                f"{title} could not be installed from conda-forge. Check your network, "
                f"or set TORCHREPRO_CONDA_CHANNEL to a mirror. rattler said: {said}"
            )

    size = sum(package.size for package in packages) * _UNPACK_RATIO
    return Layer(f"{lock}-{contents}", title, {contents: size}, build)


async def _install(lock: str, prefix: str, target: Path, scratch: Path) -> None:
    import rattler

    base = rattler.Channel(channel()).base_url.rstrip("/")
    records = []
    for package in conda_lock(lock):
        filename = f"{package.name}-{package.version}-{package.build}.{package.format}"
        record = rattler.PackageRecord(
            package.name,
            package.version,
            rattler.BuildString(package.build),
            0,
            package.subdir,
            sha256=bytes.fromhex(package.sha256),
            size=package.size,
        )
        url = f"{base}/{package.subdir}/{filename}"
        records.append(rattler.RepoDataRecord(record, filename, url, base))
    await rattler.install(
        records,
        target,
        cache_dir=scratch / "conda-cache",
        platform=rattler.Subdir("linux-64"),
        show_progress=False,
        alternative_target_prefix=prefix,
    )


if __name__ == "__main__":
    import asyncio

    status = 0
    try:
        asyncio.run(_install(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
    except Exception as error:  # rattler's errors share no narrower base class
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
