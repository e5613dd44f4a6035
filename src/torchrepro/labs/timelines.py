"""Measuring a lab's timelines, and reading them back from the evidence."""

from collections.abc import Iterator, Sequence

from torchrepro.diagnosis.diagnose import diagnose
from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import CommitInfo, Record
from torchrepro.history.components import attribute_edges
from torchrepro.history.history import History
from torchrepro.history.walking import Walk, walk
from torchrepro.labs.lab import Lab
from torchrepro.labs.manifest import Timeline
from torchrepro.labs.running import LabRun
from torchrepro.labs.stored import Replay, is_on, runs_of
from torchrepro.probing.one_gpu_mode import by_one_method
from torchrepro.probing.request import Request
from torchrepro.search.edges import Search
from torchrepro.search.survey import Survey
from torchrepro.settings.case import Case
from torchrepro.stacks.axes import Axis, Point, commit_axis, release_axis
from torchrepro.stacks.catalogue import Release, releases_between


def stored_history(lab: Lab, timeline: Timeline, records: list[Record]) -> History:
    """With the newest run at each point. It is empty if the evidence gives no symptom to follow."""
    replay, case = Replay(records), lab.case(timeline)
    request = _stored_request(replay, case)
    if timeline.package:
        axis, runs = _stored_commits(timeline.package, request or case.request, records)
    else:
        axis = release_axis(case.request.stack, releases_between(timeline.first, timeline.last))
        found = runs_of(request or case.request, records)
        runs = [[each for each in found if is_on(each, stack.torch)] for stack in axis.stacks]
    history = _history_of(timeline, request or case.request, axis)
    for index, here in enumerate(runs):
        if here and request:
            history.add(index, replay.newest(request, here))
    if any(each.setup.cpu for here in runs for each in here):  # older evidence has no controls
        attribute_edges(replay, history)
    return history


def measure_timelines(
    run: LabRun, within: Sequence[Release]
) -> Iterator[tuple[Timeline, History, int]]:
    """Yields each point as it is measured."""
    axes = [(each, timeline_axis(run, each, within)) for each in run.lab.manifest.timeline]
    walks = [(timeline, _walk_of(run, timeline, axis)) for timeline, axis in axes if axis]
    run.prober.pace.begin("Measuring the timelines", 0)
    for history, index in walk(run.prober, [each for _, each in walks]):
        yield next(timeline for timeline, each in walks if each.history is history), history, index
    for _, each in walks:
        attribute_edges(run.prober, each.history)


def request_of(run: LabRun, timeline: Timeline) -> Request:
    """With the symptom that its own release has against the good one, where the lab names one."""
    case = run.case(timeline)
    if known := _stored_request(run.replay, case):
        return known
    if not (found := diagnose(run.prober, case)).has_a_symptom:
        raise UnavailableError(
            f"The timeline {timeline.id} has no symptom to follow: {found.judgement.reason}"
        )
    return found.request


def timeline_axis(run: LabRun, timeline: Timeline, within: Sequence[Release]) -> Axis | None:
    """A run that was given checkouts measures the timelines along them, and no others."""
    base = run.case(timeline).request.stack
    for checkout in run.flags.moving:
        if checkout.package == timeline.package:
            return commit_axis(base, checkout, timeline.first, timeline.last)
    if run.flags.moving or timeline.package:
        return None
    span = [each for each in releases_between(timeline.first, timeline.last) if each in within]
    return release_axis(base, span) if span else None


def _history_of(timeline: Timeline, request: Request, axis: Axis) -> History:
    return History(
        request, axis, precondition=timeline.precondition, cause_fact=timeline.cause_fact
    )


def _walk_of(run: LabRun, timeline: Timeline, axis: Axis) -> Walk:
    history = _history_of(timeline, by_one_method(request_of(run, timeline), axis.stacks), axis)
    if timeline.package:  # commits are too many to survey
        bad = axis.index_of(timeline.bad) if timeline.bad else None
        return Walk(history, Search(len(axis.points), bad))
    series = [tuple(point.label.split(".")[:2]) for point in axis.points]
    return Walk(history, Survey(series, history.state))


def _stored_request(replay: Replay, case: Case) -> Request | None:
    if not case.needs_comparing:
        return case.request
    found = replay.diagnose(case)
    return found.request if found.has_a_symptom else None


def _stored_commits(
    package: str, request: Request, records: list[Record]
) -> tuple[Axis, list[list[Record]]]:
    """Only the commits that were run are known, since a report has no checkout."""
    runs: dict[CommitInfo, list[Record]] = {}
    for record in runs_of(request, records, overlaid=True):
        if len(record.setup.stack.overlays) == 1 and is_on(record, request.stack.torch):
            for commit in record.setup.commits:
                if commit.package == package and commit.position:
                    runs.setdefault(commit, []).append(record)
    commits = sorted(runs, key=lambda commit: commit.position)
    points = [Point(c.sha[:10], c.date, request.stack, commit=c) for c in commits]
    return Axis(package, "commit", points, label_of=str), [runs[commit] for commit in commits]
