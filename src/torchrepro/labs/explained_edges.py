"""The lines behind a timeline's edges. Evidence keeps their references, and never the diff."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import CommitInfo, Record
from torchrepro.explain.explanation import Explanation, explain
from torchrepro.explain.sides import PremiseError
from torchrepro.explain.trials import references_in
from torchrepro.explain.upstream import Upstream
from torchrepro.labs.lab import Lab
from torchrepro.labs.manifest import Timeline
from torchrepro.labs.running import LabRun
from torchrepro.labs.stored import is_on, runs_of
from torchrepro.labs.timelines import request_of, stored_history, timeline_axis
from torchrepro.probing.request import Request
from torchrepro.stacks.axes import Point
from torchrepro.stacks.catalogue import Release
from torchrepro.verdicts.judge import Verdict


@dataclass(frozen=True)
class ExplainedEdge:
    timeline: Timeline
    good: str
    bad: str
    is_a_fix: bool
    references: list[str]  # empty when no explanation is stored
    confirmed: bool
    commit: CommitInfo | None  # of torch's, if running its files has confirmed one


def explain_edges(run: LabRun, within: list[Release], upstream: Upstream) -> Iterator[Explanation]:
    """Only the probes that prove an edge's lines and its commit join the lab's evidence."""
    evidence = run.prober.evidence
    assert evidence
    prober = replace(run.prober, evidence=None)
    for timeline, _, *sides, _ in _edges(run.lab, evidence.records()):
        axis = timeline_axis(run, timeline, within)
        labels = [point.label for point in axis.points] if axis else []
        if not axis or not all(side.label in labels for side in sides):
            continue
        good, bad = (labels.index(side.label) for side in sides)
        moving = (each for each in run.flags.moving if each.package == timeline.package)
        its_own = replace(upstream, checkout=next(moving, None))
        try:
            found = explain(prober, request_of(run, timeline), axis, (good, bad), its_own)
        except (PremiseError, UnavailableError) as error:
            prober.progress.note(f"{timeline.id} could not be explained. {error}")
            continue
        proofs = [found.lines.forward, found.lines.reverse]
        if found.commit and not timeline.package:  # along commits, the timeline itself names it
            proofs += [found.commit.before, found.commit.after]
        evidence.add(each.record for each in proofs if each and each.record)
        yield found


def stored_edges(lab: Lab, records: list[Record]) -> list[ExplainedEdge]:
    found = []
    for timeline, request, good, bad, is_a_fix in _edges(lab, records):
        forward = _proofs(request, records, bad, good, "absent")
        reverse = _proofs(request, records, good, bad, "reproduced")
        references = forward[-1] if forward else []
        commit = _confirmed_commit(request, records, (good, bad), is_a_fix)
        labels = good.label, bad.label
        found.append(
            ExplainedEdge(timeline, *labels, is_a_fix, references, references in reverse, commit)
        )
    return found


def _confirmed_commit(
    request: Request, records: list[Record], sides: tuple[Point, Point], is_a_fix: bool
) -> CommitInfo | None:
    """A release may be a side of two edges, and at only one of them does the verdict turn so."""
    seen = {
        (commit, request.judge([record], records).verdict)
        for record in runs_of(request, records, overlaid=True)
        if any(is_on(record, side.stack.torch) for side in sides)
        for commit in record.setup.commits
        if commit.package == "torch"
    }
    before, after = ("reproduced", "absent") if is_a_fix else ("absent", "reproduced")
    turning = (
        commit
        for commit, verdict in seen
        if not commit.before and verdict == after
        if (commit.model_copy(update={"before": True}), before) in seen
    )
    return max(turning, key=lambda commit: (commit.date, commit.sha), default=None)


def _proofs(
    request: Request, records: list[Record], on: Point, donor: Point, shows: Verdict
) -> list[list[str]]:
    def is_on_it(record: Record) -> bool:
        if on.commit:
            return any(commit.sha == on.commit.sha for commit in record.setup.commits)
        return is_on(record, on.stack.torch)

    return [
        references
        for record in runs_of(request, records, overlaid=True)
        if is_on_it(record) and request.judge([record], records).verdict == shows
        if (references := references_in(record.setup.stack.overlays[-1], donor.label))
    ]


def _edges(
    lab: Lab, records: list[Record]
) -> Iterator[tuple[Timeline, Request, Point, Point, bool]]:
    """The timeline, its request, the good point, the bad one, and whether the good one is newer."""
    for timeline in (each for each in lab.manifest.timeline if each.explain):
        history = stored_history(lab, timeline, records)
        for older, newer in pairwise(range(len(history.axis.points))):
            sides = {history.state(index): history.axis.points[index] for index in (older, newer)}
            if sides.keys() == {"absent", "reproduced"}:
                is_a_fix = history.state(newer) == "absent"
                yield timeline, history.request, sides["absent"], sides["reproduced"], is_a_fix
