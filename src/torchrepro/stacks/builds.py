"""Axes of torch builds that are not in the catalogue: images, and wheels."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError, UsageError, suggest
from torchrepro.progress import Progress
from torchrepro.stacks.axes import Axis, Point
from torchrepro.stacks.index import list_files
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.sources.index import IndexSource, recorded_builds
from torchrepro.stacks.sources.wheel import built_on, usable_wheels
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store
from torchrepro.stacks.unlocked import describe_wheel_name


def image_axis(base: StackSpec, images: Sequence[str], first: str | None, last: str | None) -> Axis:
    names = [name for name in map(str.strip, images) if name]
    if len(set(names)) < max(len(names), 2):
        raise UsageError("--images takes two or more different images, oldest first: A,B,C.")
    points = [Point(name, None, replace(base, torch=ImageSource(name))) for name in names]

    def matches(typed: str, label: str) -> bool:
        return typed in (label, label.rpartition(":")[2])

    return _axis("image", "image", points, matches, first, last)


def wheel_axis(base: StackSpec, where: str, first: str | None, last: str | None) -> Axis:
    """`where` is an index's URL, a folder, or files with commas between them."""
    if "://" in where:
        index = where.rstrip("/").removesuffix("/torch")
        versions = usable_wheels(each.filename for each in list_files("torch", index))
        stored = recorded_builds(Store.from_environment(Progress()), index)
        if not (versions := dict(sorted((stored | versions).items()))):
            raise UnavailableError(f"{without_credentials(index)} has no torch for Linux x86-64.")
        builds = [(v, replace(base, torch=IndexSource(index, str(v)))) for v in _ordered(versions)]
    else:
        builds = [(version, replace(base, torch=file)) for version, file in _files(where)]
    points = [Point(str(version), built_on(version), stack) for version, stack in builds]
    if len({point.label for point in points}) < len(points):
        raise UsageError("Two of the wheels have the same version. Build each with its own.")

    def matches(typed: str, label: str) -> bool:
        version, wanted = Version(label), typed.strip().removeprefix("v")
        day = built_on(version) or datetime.date.min
        spellings = (label, version.public, version.local, day.isoformat(), f"{day:%Y%m%d}")
        return wanted in spellings or label.startswith(f"{wanted}.")

    return _axis("torch", "build", points, matches, first, last)


def _files(where: str) -> list[tuple[Version, Path]]:
    folder = Path(where).expanduser()
    if folder.is_dir():
        files = {path.name: path.resolve() for path in folder.rglob("torch-*.whl")}
        if not (versions := usable_wheels(files)):
            raise UsageError(f"{where} holds no torch wheel for Linux x86-64. Check the folder.")
        return [(version, files[versions[version]]) for version in _ordered(versions)]
    paths = [Path(name.strip()).expanduser().resolve() for name in where.split(",")]
    if missing := [path for path in paths if not path.is_file()]:
        raise UsageError(f"There is no folder or wheel {missing[0]}. Check the path.")
    return [(describe_wheel_name(path.name)[0], path) for path in paths]


def _ordered(versions: dict[Version, str]) -> list[Version]:
    """What follows a + is a variant or a commit's hash, and says nothing of age."""
    public = [version.public for version in versions]
    if twins := [str(version) for version in versions if public.count(version.public) > 1]:
        raise UsageError(
            f"Their versions do not say whether {twins[0]} or {twins[1]} is older. Keep one "
            "variant, or list the files oldest first: --wheels A.whl,B.whl"
        )
    return list(versions)


def _axis(
    package: str,
    unit: str,
    points: list[Point],
    matches: Callable[[str, str], bool],
    first: str | None,
    last: str | None,
) -> Axis:
    labels = [point.label for point in points]

    def matching(typed: str) -> list[int]:
        if found := [index for index, label in enumerate(labels) if matches(typed, label)]:
            return found
        oldest = points[0].date
        if (
            oldest
            and re.fullmatch(r"\d{8}", day := typed.replace("-", ""))
            and day < f"{oldest:%Y%m%d}"
        ):
            raise UsageError(
                f"The oldest build that can be had is of {oldest}, since PyTorch keeps only about "
                "60 nightlies. Start there, or search the releases."
            )
        raise UsageError(f"There is no {unit} {typed} to search. {suggest(typed, labels[-40:])}")

    start, end = matching(first)[0] if first else 0, matching(last)[-1] if last else len(labels) - 1
    if start > end:
        raise UsageError(f"{first} is newer than {last}. Swap --from and --to.")
    return Axis(package, unit, points[start : end + 1], lambda typed: labels[matching(typed)[-1]])
