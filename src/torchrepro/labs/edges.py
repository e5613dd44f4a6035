"""The lines behind a timeline's edges. Evidence keeps their references, and never the diff."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Record
from torchrepro.evidence.verdicts import Verdict, judge
from torchrepro.explain.explanation import Explanation, PremiseError, explain
from torchrepro.explain.trials import references_in
from torchrepro.labs.findings import on_release, runs_of
from torchrepro.labs.lab import Lab
from torchrepro.labs.manifest import Timeline
from torchrepro.labs.running import LabRun
from torchrepro.labs.timelines import stored_timeline
from torchrepro.stacks import axes
from torchrepro.stacks.catalogue import Release

_BUDGET = 150


@dataclass(frozen=True)
class ExplainedEdge:
    timeline: Timeline
    good: Release
    bad: Release
    references: list[str]  # empty when no explanation is stored
    confirmed: bool


def explain_edges(run: LabRun, within: list[Release]) -> Iterator[Explanation]:
    """Only the two proving probes of each edge join the lab's evidence."""
    evidence = run.prober.evidence
    assert evidence
    prober = replace(run.prober, evidence=None)
    for timeline, *sides in _edges(run.lab, evidence.records()):
        if not all(side in within for side in sides):
            continue
        probe = run.overrides.applied_to(run.lab.probe(timeline))
        good, bad = (axes.Point(r.version, r.date, replace(probe.stack, torch=r)) for r in sides)
        try:
            found = explain(prober, probe, good, bad, _BUDGET)
        except (PremiseError, UnavailableError) as error:
            prober.store.progress.note(f"{timeline.id} could not be explained. {error}")
            continue
        evidence.add(each.record for each in (found.forward, found.reverse) if each and each.record)
        yield found


def stored_edges(lab: Lab, records: list[Record]) -> list[ExplainedEdge]:
    found = []
    for timeline, good, bad in _edges(lab, records):
        forward = _proofs(lab, timeline, records, bad, good, "absent")
        reverse = _proofs(lab, timeline, records, good, bad, "reproduced")
        references = forward[-1] if forward else []
        found.append(ExplainedEdge(timeline, good, bad, references, references in reverse))
    return found


def _proofs(
    lab: Lab, timeline: Timeline, records: list[Record], on: Release, donor: Release, shows: Verdict
) -> list[list[str]]:
    probe = lab.probe(timeline)
    return [
        references
        for record in runs_of(probe, records, transplanted=True)
        if on_release(record, on) and judge(record, probe.signature).verdict == shows
        if (references := references_in(record.setup.stack.overlays[-1], donor.version))
    ]


def _edges(lab: Lab, records: list[Record]) -> Iterator[tuple[Timeline, Release, Release]]:
    """The timeline, the good release and the bad one."""
    for timeline in (each for each in lab.manifest.timeline if each.explain):
        for older, newer in pairwise(stored_timeline(lab, timeline, records)):
            if (older.state, newer.state) == ("absent", "reproduced"):
                yield timeline, older.release, newer.release
            elif (older.state, newer.state) == ("reproduced", "absent"):
                yield timeline, newer.release, older.release
