"""The axis that a search's settings mean, and establishing the bug on it."""

from dataclasses import replace

from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UsageError
from torchrepro.issues.issue import Issue
from torchrepro.probing.one_gpu_mode import in_one_gpu_mode
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.settings.case import Case
from torchrepro.settings.from_issue import good_release, on_release
from torchrepro.settings.settings import Settings
from torchrepro.stacks import axes, builds
from torchrepro.stacks.axes import Axis, Point
from torchrepro.stacks.catalogue import Release, releases
from torchrepro.stacks.sources.index import nightly_index
from torchrepro.stacks.spec import StackSpec


def check_axis(settings: Settings) -> None:
    if settings.other_axes > 1:
        raise UsageError("Only one thing can be bisected. Pin the others, as in NAME=PATH@COMMIT.")
    if settings.torch_moves and settings.is_set_by_user("stack"):
        raise UsageError(
            "torch is what is being searched, so it cannot be fixed too. Drop --torch, --stack, "
            "--wheel or --image, or add --package or --source."
        )
    if settings.images and settings.runner == "local":
        raise UsageError("Images can run only in a container. Use --runner docker.")


def axis_of(case: Case, first: str | None, last: str | None) -> Axis:
    """A --source with no commit, --package, --images or --wheels moves. Otherwise torch does."""
    settings, base = case.settings, case.request.stack
    if settings.moving:
        return axes.commit_axis(base, settings.moving[0], first, last)
    if settings.package:
        return axes.package_axis(base, settings.package, first, last)
    if settings.images:
        return builds.image_axis(base, [*settings.images], first, last)
    if settings.wheels or settings.nightly:
        where = settings.wheels or nightly_index(with_cuda=case.request.gpus.count > 0)
        return builds.wheel_axis(base, where, first, last)
    return axes.torch_axis(base, first, last)


def whole_axis(case: Case) -> Axis:
    return axis_of(case, None if case.settings.other_axes else releases()[0].version, None)


def with_sides(case: Case, good: Point | None, bad: Point | None) -> Case:
    """The case with points of an axis as its sides. Raises UsageError if they will not do."""
    case = replace(case, good=good.stack if good else None, good_label=good.label if good else "")
    if bad:
        case = replace(
            case, request=case.request.on(bad.stack), label=bad.label, is_given_as_bad=True
        )
    case.check()
    return case


def diagnose_along(prober: Prober, case: Case, axis: Axis) -> tuple[Diagnosis, Axis]:
    """In a GPU mode that suits the whole axis, which is then set up as the run that was judged."""
    stacks = [*axis.stacks, *filter(None, [case.good])]
    found = diagnose(prober, case.with_request(in_one_gpu_mode(prober, case.request, stacks)))
    if case.issue and not case.settings.other_axes:
        return found, _set_up_like(found.request, axis, case.settings.python)
    if found.was_compared and found.verdict == "reproduced":
        name, reason = found.request.symptom.name, found.judgement.reason
        prober.progress.note(f"Symptom, from {case.label}: {name}; {reason}")
    return found, axis


def said_to_be_good(issue: Issue | None, axis: Axis) -> int | None:
    good = issue and good_release(issue)
    return axis.index_of_torch(StackSpec(good)) if good else None


def gives_a_symptom(case: Case, found: Diagnosis) -> bool:
    """The user's own words hold even where they did not show. A reading of a report does not."""
    found.require_a_run()
    return found.verdict == "reproduced" if case.issue else found.has_a_symptom


def _set_up_like(request: Request, axis: Axis, python: str | None) -> Axis:
    """A Python that only the script's grammar called for gives way to a release's own newer one."""
    shown, points = request.stack, []
    if isinstance(shown.torch, Release) and shown != on_release(request, shown.torch):
        python = shown.python
    for point in axis.points:
        assert isinstance(point.stack.torch, Release)
        points.append(replace(point, stack=on_release(request, point.stack.torch, python=python)))
    return replace(axis, points=points)
