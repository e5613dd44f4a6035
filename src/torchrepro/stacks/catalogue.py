"""Every torch release that can be probed, and the stacks that have a name."""

import datetime
from functools import cache
from itertools import pairwise

from packaging.version import InvalidVersion, Version

from torchrepro.errors import UsageError, suggest
from torchrepro.resources import LOCKS
from torchrepro.stacks.locks import Apex, Pinned, apex_locks, read_lock

PERIOD = datetime.timedelta(days=30)
NAMED_STACKS = ("torch-0.3", "torch-0.4", "torch-1.1", "torch-1.4", "torch-1.6", "torch-current")


class Release(Pinned):
    version: str
    date: datetime.date
    python: str
    cuda: str = ""
    architectures: tuple[str, ...] = ()  # sm_70 is machine code, compute_70 is PTX
    url: str = ""  # only for releases that PyPI does not have

    @property
    def period_end(self) -> datetime.date:
        """Dependencies of the period are those published by this day."""
        return self.date + PERIOD


@cache
def releases() -> tuple[Release, ...]:
    """Oldest first."""
    return tuple(Release(**entry) for entry in read_lock("catalogue")["releases"])


def locked_for_controls() -> list[tuple[Release, str]]:
    """The last release on PyPI before each change of Python is locked for the next Python too."""
    on_pypi = pairwise(release for release in releases() if not release.url)
    return [(older, newer.python) for older, newer in on_pypi if older.python != newer.python]


def parse_version(text: str) -> Version:
    try:
        return Version(Version(text.strip().removeprefix("torch").lstrip("-= ")).public)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a version. Write it like 1.4 or 1.4.0.") from None


@cache
def matching_releases(text: str) -> list[Release]:
    """The releases that `1`, `1.4`, `v1.4.0` or `1.4.0+cu101` can mean, oldest first."""
    if text.strip() in ("current", "latest"):
        return [releases()[-1]]
    wanted = parse_version(text)
    found = [
        release
        for release in releases()
        if Version(release.version).release[: len(wanted.release)] == wanted.release
    ]
    if found and not wanted.is_prerelease:
        return found
    older = [release for release in releases() if Version(release.version) < wanted]
    nearest = releases()[max(len(older) - 1, 0) : len(older) + 1]
    raise UsageError(
        f"torch {wanted} is not in the catalogue. The nearest: "
        f"{' and '.join(release.version for release in nearest)}. "
        "`torchrepro list` shows all, and --wheel takes any other build as a file."
    )


def find_release(text: str) -> Release:
    return matching_releases(text)[-1]


def other_build(text: str) -> str | None:
    """The cu118 of `2.4.0+cu118`, unless that is the build in the catalogue."""
    version, _, build = text.strip().lower().partition("+")
    return build if build and build != f"cu{find_release(version).cuda.replace('.', '')}" else None


def releases_between(first: str | None, last: str | None) -> list[Release]:
    """Both ends included. By default from the oldest on PyPI, since older ones have no hash."""
    on_pypi = [release for release in releases() if not release.url]
    versions = [release.version for release in releases()]
    start = versions.index((matching_releases(first)[0] if first else on_pypi[0]).version)
    end = versions.index((find_release(last) if last else on_pypi[-1]).version)
    if start > end:
        raise UsageError(f"{releases()[start].version} is newer than {last}. Swap or widen them.")
    return list(releases()[start : end + 1])


def python_series(text: str) -> str:
    """The 3.9 of `3.9` or `python3.9.18`, if it is locked."""
    locked = [path.stem.removeprefix("python-") for path in LOCKS.glob("python-*.toml")]
    series = ".".join(text.lower().removeprefix("python").strip().split(".")[:2])
    if series not in locked:
        choices = ", ".join(sorted(locked, key=Version))
        raise UsageError(f"There is no Python {text!r}. Choose from {choices}.")
    return series


def named_release(name: str) -> Release:
    if name not in NAMED_STACKS:
        raise UsageError(
            f"There is no stack {name!r}. {suggest(name, [*NAMED_STACKS, 'host'])} "
            "For any other release use --torch."
        )
    return find_release(name.removeprefix("torch-"))


@cache
def apex_for(torch: str) -> Apex | None:
    """The packaged apex that fits a torch version; None where no apex of the time can be had."""
    fitting = [apex for apex in apex_locks() if Version(apex.since_torch) <= parse_version(torch)]
    return fitting[-1] if fitting else None


def find_apex(name: str) -> Apex:
    by_name = {apex.name: apex for apex in apex_locks()}
    if name not in by_name:
        raise UsageError(f"There is no packaged apex {name!r}. {suggest(name, by_name)}")
    return by_name[name]
