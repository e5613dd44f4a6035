"""The lines behind a timeline's edges. Evidence keeps their references, and never the diff."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.explain.explanation import Explanation, PremiseError, explain
from torchrepro.explain.trials import references_in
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
    references: list[str]  # empty when no explanation is stored
    confirmed: bool


def explain_edges(run: LabRun, within: list[Release]) -> Iterator[Explanation]:
    """Only the two proving probes of each edge join the lab's evidence."""
    evidence = run.prober.evidence
    assert evidence
    prober = replace(run.prober, evidence=None)
    for timeline, _, *sides in _edges(run.lab, evidence.records()):
        axis = timeline_axis(run, timeline, within)
        points = {point.label: point for point in axis.points} if axis else {}
        if not all(side.label in points for side in sides):
            continue
        good, bad = (points[side.label] for side in sides)
        try:
            found = explain(prober, request_of(run, timeline), good, bad)
        except (PremiseError, UnavailableError) as error:
            prober.progress.note(f"{timeline.id} could not be explained. {error}")
            continue
        evidence.add(each.record for each in (found.forward, found.reverse) if each and each.record)
        yield found


def stored_edges(lab: Lab, records: list[Record]) -> list[ExplainedEdge]:
    found = []
    for timeline, request, good, bad in _edges(lab, records):
        forward = _proofs(request, records, bad, good, "absent")
        reverse = _proofs(request, records, good, bad, "reproduced")
        references = forward[-1] if forward else []
        found.append(
            ExplainedEdge(timeline, good.label, bad.label, references, references in reverse)
        )
    return found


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


def _edges(lab: Lab, records: list[Record]) -> Iterator[tuple[Timeline, Request, Point, Point]]:
    """The timeline, its request, the good point and the bad one."""
    for timeline in (each for each in lab.manifest.timeline if each.explain):
        history = stored_history(lab, timeline, records)
        for older, newer in pairwise(range(len(history.axis.points))):
            sides = {history.state(index): history.axis.points[index] for index in (older, newer)}
            if sides.keys() == {"absent", "reproduced"}:
                yield timeline, history.request, sides["absent"], sides["reproduced"]
