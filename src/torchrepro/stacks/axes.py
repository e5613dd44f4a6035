"""What a bisect moves along: torch releases, a package's releases, or a checkout's commits."""

import datetime
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import CommitInfo
from torchrepro.stacks import catalogue, index
from torchrepro.stacks.checkouts import Checkout
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.spec import StackSpec


@dataclass(frozen=True)
class Point:
    label: str
    date: datetime.date | None
    stack: StackSpec
    note: str = ""
    commit: CommitInfo | None = None  # on an axis that holds only some commits of its range


@dataclass(frozen=True)
class Axis:
    package: str
    unit: str  # release or commit
    points: list[Point]
    label_of: Callable[[str], str]  # from what a user typed
    compare: Callable[[str, str], str | None] = lambda older, newer: None
    # From a name that the script needs and a point lacks, the points that may have changed that.
    cures: Callable[[str], Sequence[int]] = lambda name: ()

    @property
    def stacks(self) -> list[StackSpec]:
        return [point.stack for point in self.points]

    def index_of_torch(self, stack: StackSpec | None) -> int | None:
        """On an axis of torch's releases: the point that has the same torch, if any."""
        torches = [each.torch for each in self.stacks]
        return torches.index(stack.torch) if stack and stack.torch in torches else None

    def are_neighbours(self, older: int, newer: int) -> bool:
        first, second = self.points[older].commit, self.points[newer].commit
        return (second.position - first.position if first and second else newer - older) == 1

    def index_of(self, typed: str) -> int:
        label, labels = self.label_of(typed), [point.label for point in self.points]
        if label not in labels:
            raise UsageError(
                f"{self.package} {label} is not among the {self.unit}s from {labels[0]} to "
                f"{labels[-1]}. Widen the range with --from or --to."
            )
        return labels.index(label)


def torch_axis(base: StackSpec, first: str | None, last: str | None) -> Axis:
    return release_axis(base, catalogue.releases_between(first, last))


def release_axis(base: StackSpec, releases: Sequence[catalogue.Release]) -> Axis:
    points = [Point(each.version, each.date, replace(base, torch=each)) for each in releases]

    def compare(older: str, newer: str) -> str:
        tags = (f"v{Version(label).base_version}" for label in (older, newer))
        return f"https://github.com/pytorch/pytorch/compare/{'...'.join(tags)}"

    return Axis("torch", "release", points, lambda v: catalogue.find_release(v).version, compare)


def package_axis(base: StackSpec, package: str, first: str | None, last: str | None) -> Axis:
    """Each release comes with dependencies of its own period, not of torch's."""
    name = requirement_name(package)
    if name != package.lower().replace("_", "-").replace(".", "-"):
        raise UsageError(f"--package takes a bare name. Write {name}, with --from and --to.")
    dates = _releases_with_wheels(name)

    def matching(typed: str) -> list[Version]:
        wanted = catalogue.parse_version(typed)
        prefix = wanted.release
        found = [v for v in dates if v == wanted or v.release[: len(prefix)] == prefix]
        if not found:
            near = [*[v for v in dates if v < wanted][-1:], *[v for v in dates if v > wanted][:1]]
            raise UsageError(f"{name} {typed} has no wheel. Use {' or '.join(map(str, near))}.")
        return found

    low, high = (
        matching(first)[0] if first else min(dates),
        matching(last)[-1] if last else max(dates),
    )
    if low > high:
        raise UsageError(f"{name} {low} is newer than {high}. Swap --from and --to.")
    others = [each for each in base.extras if requirement_name(each) != name]
    points = [
        Point(
            str(version),
            date,
            replace(
                base,
                extras=(*others, f"{name}=={version}"),
                guessed=tuple(each for each in base.guessed if each in others),
                extras_until=date and date + catalogue.PERIOD,
            ),
        )
        for version, date in dates.items()
        if low <= version <= high
    ]
    return Axis(name, "release", points, lambda typed: str(matching(typed)[-1]))


def commit_axis(base: StackSpec, checkout: Checkout, first: str | None, last: str | None) -> Axis:
    history = checkout.history(first, last)
    points = [
        Point(
            commit.short,
            commit.date,
            replace(base, overlays=(*base.overlays, checkout.overlay(commit))),
            commit.subject,
        )
        for commit in history
    ]

    @cache
    def cures(name: str) -> list[int]:
        changed: set[str] = set()
        with suppress(UsageError):  # only a hint, and a partial clone may lack old files
            changed = checkout.commits_that_define(name, history[-1])
        return [index for index, commit in enumerate(history) if commit.sha in changed]

    def label_of(typed: str) -> str:
        return checkout.commit(typed).short

    return Axis(checkout.package, "commit", points, label_of, cures=cures)


def _releases_with_wheels(name: str) -> dict[Version, datetime.date | None]:
    dates: dict[Version, datetime.date | None] = {}
    for file in index.list_files(name):
        with suppress(InvalidWheelFilename):
            version = parse_wheel_filename(file.filename)[1]
            if not file.yanked and not version.is_prerelease:
                dates.setdefault(version, file.uploaded)
    if not dates:
        raise UnavailableError(f"{name} has no release with a wheel. Use --source on a checkout.")
    return dict(sorted(dates.items()))
