"""The settings that a bug report gives, and the releases that stand in for its author's."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from torchrepro.errors import UsageError
from torchrepro.issues.issue import Candidate, Issue
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.settings import Settings
from torchrepro.source.python_version import oldest_python
from torchrepro.stacks import catalogue
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.models import has_a_hub_token
from torchrepro.stacks.spec import StackSpec

HANGS_AFTER = 60.0  # seconds, for a report that says that its script hangs
_MOST_OTHERS = 2


def from_issue(issue: Issue, candidate: Candidate, script: Reproducer, flags: Settings) -> Settings:
    """Its complaint and its good release are left to the diagnosis, which tries them in turn."""
    cautions, named = [], {model.name for model in flags.models}
    unasked = [name for name, _ in script.needs.models if name not in named]
    if is_unsafe := bool(unasked) and has_a_hub_token():
        cautions.append(
            f"The report loads {', '.join(unasked)}. A Hugging Face token is set, and could fetch "
            "a private model for it, so none is fetched unless --model names it."
        )
    if platform := issue.versions.platform:
        cautions.append(f"The report is from {platform}, and this is PyPI's x86-64 Linux build.")
    return Settings(
        stack=StackSpec(releases_to_try(issue).releases[0]),
        packages=candidate.packages,
        gpus=0 if issue.versions.gpus == () and script.needs.can_do_without_gpus else None,
        no_infer=("models",) if is_unsafe else (),
        cautions=tuple(cautions),
    )


@dataclass(frozen=True)
class ReleasesToTry:
    releases: tuple[Release, ...]  # in the order in which to try them
    why: str = ""  # empty when the first is the very one that was reported
    is_the_release: bool = True  # so that a run without the bug speaks for the report


def releases_to_try(
    issue: Issue, newest: Release | None = None, oldest: Release | None = None
) -> ReleasesToTry:
    """A report that names several releases may be misread as to which has the bug."""
    found = _for_the_reported(issue, newest, oldest)
    others = [_release_named(each) for each in issue.versions.also_named[:_MOST_OTHERS]]
    return replace(found, releases=tuple(dict.fromkeys([*found.releases, *filter(None, others)])))


def _release_named(version: str) -> Release | None:
    with suppress(UsageError):
        first = catalogue.matching_releases(version.partition("+")[0])[0]
        return None if first.url else first
    return None


def _for_the_reported(
    issue: Issue, newest: Release | None, oldest: Release | None
) -> ReleasesToTry:
    every = [each for each in catalogue.releases() if not each.url]
    if not (written := issue.versions.torch):
        start, end = oldest or every[0], newest or every[-1]
        span = [each for each in every if start.date <= each.date <= end.date] or [end]
        if issue.date:
            return _of_its_day(issue.date, every)
        return _spread_over(span, good_release(issue))
    version = Version(re.split(r"\+|(?<=\d)\.?(?=[a-z])", written)[0])
    older = [each for each in every if Version(each.version).release < (*version.release, 0)[:3]]
    if re.search(r"\d\.?(a|b|rc|dev)\d", written.partition("+")[0]):
        around = (*[each for each in every if each not in older][:1], *older[-1:])
        names = " and then ".join(each.version for each in around)
        why = f"{written} is a development build, so the releases around it stand in: {names}."
        return ReleasesToTry(around, why, is_the_release=False)
    with suppress(UsageError):
        first, *later = catalogue.matching_releases(str(version))
        if first.url:
            why = f"{first.version} is not on PyPI; if it cannot be had, {every[0].version} is run."
            return ReleasesToTry((first, every[0]), why, is_the_release=False)
        if later:
            names = f"{first.version} is run, and then {later[-1].version}"
            return ReleasesToTry((first, later[-1]), f"The report says only {written}, so {names}.")
        why = f"{written} is taken as PyPI's {first.version}, with CUDA {first.cuda}."
        return ReleasesToTry((first,), why if catalogue.other_build(written) else "")
    nearest = (older or every[:1])[-1]
    why = f"torch {written} is not in the catalogue, and {nearest.version} is the nearest."
    return ReleasesToTry((nearest,), why, is_the_release=False)


def _of_its_day(date: datetime.date, every: Sequence[Release]) -> ReleasesToTry:
    """And the next series, for a report from a build of the main branch."""
    then = [each for each in every if each.date <= date][-1:] or every[:1]
    following = [each for each in every if each.date > date and each.version.endswith(".0")]
    why = f"The report names no release; {then[0].version} is the newest when it was written."
    return ReleasesToTry((*dict.fromkeys([*then, *following[:1]]),), why, is_the_release=False)


def _spread_over(span: Sequence[Release], good: Release | None) -> ReleasesToTry:
    """The newest, the series after the one that works, and then each that is farthest from all."""
    series = [*(each for each in span[:-1] if each.version.endswith(".0")), span[-1]]
    series = [each for each in series if each != good] or series
    after_it = [at for at, each in enumerate(series[:-1]) if good and each.date > good.date]
    taken = [len(series) - 1, *after_it[:1]]
    while rest := [at for at in range(len(series)) if at not in taken]:
        taken.append(max(rest, key=lambda at: (min(abs(at - e) for e in (-1, *taken)), at)))
    # "It runs on 1.4, and the result is wrong" reads as if 1.4 worked, so that is tried first.
    order = dict.fromkeys([*filter(None, [good]), *(series[at] for at in taken)])
    why = "The report names no release with the bug and has no date, so several are tried."
    return ReleasesToTry(tuple(order), why, is_the_release=False)


def good_release(issue: Issue) -> Release | None:
    """Only a release will do: a nightly that works says nothing of those around it."""
    good = issue.versions.good or ""
    with suppress(UsageError):
        if re.fullmatch(r"[\d.]+(\+\w+)?", good):
            release = catalogue.find_release(good)
            return None if release.url else release
    return None


def on_release(request: Request, release: Release, *, python: str | None = None) -> StackSpec:
    """With the release's own Python, unless one is named or the script needs a newer one."""
    python = python or python_for(request.script, release)
    return replace(request.stack, torch=release, python=python)


def python_for(script: Reproducer, release: Release) -> str | None:
    """None when the release's own will do."""
    needed = oldest_python(script.text)
    return f"3.{needed}" if needed > Version(release.python).minor else None
