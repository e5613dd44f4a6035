"""Measuring a lab's timelines, and reading them back from the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torchrepro.evidence.records import Record
from torchrepro.evidence.verdicts import cannot_be_trusted, judge
from torchrepro.labs.findings import missed_facts, on_release, runs_of
from torchrepro.labs.lab import Lab
from torchrepro.labs.manifest import Timeline
from torchrepro.labs.running import LabRun
from torchrepro.probing.prober import Probe
from torchrepro.search.survey import landmarks, next_refinement
from torchrepro.stacks.catalogue import Release, releases_between

# "dormant": no error, though the cause is there. "precondition": all that virtual GPUs can show.
State = Literal["reproduced", "precondition", "dormant", "absent", "inconclusive", "not probed"]


@dataclass(frozen=True)
class Point:
    release: Release
    state: State
    reason: str = ""
    record: Record | None = None


def stored_timeline(lab: Lab, timeline: Timeline, records: list[Record]) -> list[Point]:
    probe = lab.probe(timeline)
    runs = runs_of(probe, records)
    points = []
    for release in releases_between(timeline.first, timeline.last):
        here = [record for record in runs if on_release(record, release)]
        unprobed = Point(release, "not probed")
        points.append(_point(timeline, probe, release, here[-1]) if here else unprobed)
    return points


def measure_timelines(run: LabRun, within: Sequence[Release]) -> Iterator[tuple[Timeline, Point]]:
    """Release by release, so that each stack is fetched once for all the timelines."""
    timelines = run.lab.manifest.timeline
    spans = {
        each.id: [r for r in releases_between(each.first, each.last) if r in within]
        for each in timelines
    }
    states: dict[str, dict[int, State]] = {each.id: {} for each in timelines}

    def measure(timeline: Timeline, index: int) -> tuple[Timeline, Point]:
        release = spans[timeline.id][index]
        overrides = replace(run.overrides, order=timeline.order)
        probe = overrides.applied_to(run.lab.probe(timeline))
        result = run.prober.run(replace(probe, stack=replace(probe.stack, torch=release)))
        point = Point(release, "not probed", result.judgement.reason)
        if result.record:
            point = _point(timeline, probe, release, result.record)
        states[timeline.id][index] = point.state
        return timeline, point

    for release in within:
        for timeline in timelines:
            span = spans[timeline.id]
            if release in span and span.index(release) in landmarks([r.series for r in span]):
                yield measure(timeline, span.index(release))
    for timeline in timelines:
        while (index := next_refinement(states[timeline.id])) is not None:
            yield measure(timeline, index)


def _point(timeline: Timeline, probe: Probe, release: Release, record: Record) -> Point:
    judgement, seen = judge(record, probe.signature), record.observation
    state: State = judgement.verdict
    reason = judgement.reason
    clean = seen.exit_code == 0 and not cannot_be_trusted(seen, probe.signature.ignore_values)
    if timeline.precondition and record.setup.gpu.mode == "virtual" and clean:
        if not missed_facts(timeline.precondition, record):
            state = "precondition"
            reason = ", ".join(f"{name}: {value}" for name, value in timeline.precondition.items())
    elif state == "absent" and timeline.cause_fact and seen.facts.get(timeline.cause_fact):
        state, reason = "dormant", f"no error, but: {timeline.cause_fact}"
    return Point(release, state, reason, record)
