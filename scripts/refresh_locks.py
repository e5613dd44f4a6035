"""Add new torch releases to the catalogue and write their locks.

    python scripts/refresh_locks.py [--relock] [VERSION ...]

Existing locks are kept unless --relock is given, since a changed lock starts evidence anew.
Each new release is downloaded once, to read its CUDA version and GPU architectures.
Run lock_members.py afterwards.
"""

import argparse
import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import cache

import rattler
import wheel_facts
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.files import write_atomically
from torchrepro.resources import LOCKS
from torchrepro.stacks import catalogue, conda, index, locks, uv
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import LATE_WHEELS
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve
from torchrepro.stacks.store import Store

PYTHON_SERIES = [f"3.{minor}" for minor in range(6, 15)]
# Few Pythons, so that an edge between two releases is seldom an edge between two Pythons.
PYTHON_SINCE = {"1.0": "3.7", "2.0": "3.10", "2.6": "3.12"}
# GCC 12 has the C++20 that new releases need, and still accepts the headers of old ones.
# What is built against glibc 2.17 loads anywhere. Inductor hashes its headers with openssl.
TOOLCHAIN = [
    "gxx_impl_linux-64 12.*",
    "sysroot_linux-64 2.17.*",
    "ninja",
    "openssl 3.*",
    "libxcrypt",
]

list_files = cache(index.list_files)
unpacked_size = cache(wheel_facts.unpacked_size)


def write_lock(name: str, key: str, entries: Sequence[Mapping[str, object]]) -> None:
    rows = (", ".join(f"{k} = {json.dumps(v)}" for k, v in entry.items()) for entry in entries)
    body = "".join(f"  {{ {row} }},\n" for row in rows)
    text = f"# Written by scripts/refresh_locks.py.\n{key} = [\n{body}]\n"
    write_atomically(LOCKS / f"{name}.toml", text)
    locks.read_lock.cache_clear()  # the new lock is read back before this program ends


def write_catalogue(releases: Mapping[str, Release]) -> None:
    ordered = [releases[version] for version in sorted(releases, key=Version)]
    entries = [release.model_dump(mode="json", exclude_defaults=True) for release in ordered]
    write_lock("catalogue", "releases", entries)


def published_releases() -> dict[str, Release]:
    found: dict[str, Release] = {}
    for file in list_files("torch"):
        if file.yanked or "linux" not in file.filename or not file.filename.endswith("x86_64.whl"):
            continue
        version = parse_wheel_filename(file.filename)[1]
        if file.uploaded and not version.is_prerelease:
            python = [series for since, series in PYTHON_SINCE.items() if Version(since) <= version]
            release = Release(version=str(version), date=file.uploaded, python=python[-1])
            earlier = found.get(release.version, release)
            found[release.version] = min(earlier, release, key=lambda each: each.date)
    return found


def lock_conda(name: str, wanted: Sequence[str]) -> None:
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version("2.17"), rattler.BuildString("0")
    )
    records = asyncio.run(
        rattler.solve(
            [conda.channel()],
            wanted,
            platforms=["linux-64", "noarch"],
            virtual_packages=[glibc],
        )
    )
    packages = [
        locks.CondaPackage(
            name=record.name.normalized,
            version=str(record.version),
            build=str(record.build),
            subdir=str(record.subdir),
            format="conda" if record.file_name.endswith(".conda") else "tar.bz2",
            sha256=(record.sha256 or b"").hex(),
            size=record.size or 0,
        ).model_dump()
        for record in sorted(records, key=lambda record: record.name.normalized)
    ]
    write_lock(name, "packages", packages)


def lock_torch(release: Release, store: Store, other_python: str | None = None) -> None:
    # The metadata of a wheel outside PyPI cannot be resolved here; 0.3 needs pyyaml.
    # Several releases import setuptools without declaring it.
    wanted = ["numpy", "setuptools", "pyyaml" if release.url else f"torch=={release.version}"]
    with store.scratch() as scratch:
        wheels = uv.find_resolution(
            wanted,
            other_python or release.python,
            scratch,
            until=release.period_end,
            any_date=LATE_WHEELS,
        ).wheels
    entries = []
    for wheel in wheels:
        ending = f"-{wheel.version}-{wheel.build}.whl"
        url = next(file.url for file in list_files(wheel.name) if file.filename.endswith(ending))
        entries.append(wheel.model_dump() | {"size": unpacked_size(url)})
    write_lock(locks.torch_lock_name(release.version, other_python), "wheels", entries)


def measured(release: Release, store: Store) -> Release:
    with installed(resolve(StackSpec(release), store), store) as stack:
        facts = {
            "cuda": wheel_facts.cuda_version(stack.sites[0]),
            "architectures": tuple(wheel_facts.architectures(stack.sites[0])),
        }
    return release.model_copy(update=facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", help="only these releases")
    parser.add_argument("--relock", action="store_true", help="resolve existing locks again")
    options = parser.parse_args()
    progress = TerminalProgress()
    store = Store.from_environment(progress)

    for series in PYTHON_SERIES:
        if not (LOCKS / f"python-{series}.toml").exists():
            lock_conda(f"python-{series}", [f"python {series}.*"])
    if not (LOCKS / "toolchain.toml").exists():
        lock_conda("toolchain", TOOLCHAIN)
    releases = published_releases() | {each.version: each for each in catalogue.releases()}
    chosen = options.versions or sorted(releases, key=Version)
    for version in chosen:
        if options.relock or not (LOCKS / f"torch-{version}.toml").exists():
            with progress.task(f"Locking torch {version}"):
                lock_torch(releases[version], store)
    write_catalogue(releases)
    catalogue.releases.cache_clear()
    for release, python in catalogue.locked_for_controls():
        if not (LOCKS / f"{locks.torch_lock_name(release.version, python)}.toml").exists():
            lock_torch(release, store, python)
    for version in chosen:
        if not releases[version].cuda:
            releases[version] = measured(releases[version], store)
            write_catalogue(releases)


if __name__ == "__main__":
    main()
