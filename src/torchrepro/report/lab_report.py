"""A lab's report, from its manifest and its evidence alone."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import JsonValue

from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Record
from torchrepro.gpus.facts import LAYER_FACTS
from torchrepro.labs.explained_edges import stored_edges
from torchrepro.labs.findings import Finding, cause_is_confirmed, other_card_runs, stored_findings
from torchrepro.labs.lab import Lab
from torchrepro.labs.timelines import stored_history
from torchrepro.report import setups, symptom_report
from torchrepro.report.commit_sentences import commit_in_markdown
from torchrepro.report.experiment_changes import changes_of
from torchrepro.report.lab_timelines import ShownTimeline
from torchrepro.report.markdown import plain, render, table
from torchrepro.report.picture import Lane, releases_svg
from torchrepro.verdicts.judge import Verdict


@dataclass(frozen=True)
class LabReport:
    lab: Lab
    records: list[Record]
    of_one_run: list[Finding] | None = None  # in place of the newest that the records hold
    command: str = ""  # that made that run

    @cached_property
    def findings(self) -> list[Finding]:
        return self.of_one_run or stored_findings(self.lab, self.records)

    def agrees_with(self, findings: list[Finding]) -> bool:
        """A run with other settings than the lab's own leaves the lab's report as it was."""

        def outcome(finding: Finding) -> tuple[str | None, Verdict]:
            # By its set-up, since a timeline may have run that again and replaced the record.
            return finding.record.setup.key if finding.record else None, finding.judgement.verdict

        shown = {each.experiment.id: outcome(each) for each in self.findings}
        return all(outcome(f) == shown[f.experiment.id] for f in findings if not f.is_skipped)

    @cached_property
    def timelines(self) -> list[ShownTimeline]:
        found = (
            ShownTimeline(timeline, stored_history(self.lab, timeline, self.records))
            for timeline in self.lab.manifest.timeline
        )
        return [each for each in found if each.history.results]

    @property
    def confirmed(self) -> bool:
        return cause_is_confirmed(self.findings)

    @property
    def records_used(self) -> list[Record]:
        of_experiments = [each.record for each in self.findings if each.record]
        return [*of_experiments, *(record for each in self.timelines for record in each.records)]

    @property
    def main_timeline(self) -> ShownTimeline | None:
        return next((each for each in self.timelines if not each.timeline.package), None)

    def lanes(self) -> list[Lane]:
        """The first shows the reported release even if that could not be run."""
        lanes = [each.lane for each in self.timelines if not each.timeline.package]
        torch = self.findings[0].diagnosis.request.stack.title
        if lanes and self.findings[0].record is None and lanes[0].states.get(torch) == "not probed":
            lanes[0] = Lane(lanes[0].title, {**lanes[0].states, torch: "reported"})
        return lanes

    def picture(self) -> str | None:
        lanes = self.lanes()
        return releases_svg(self.lab.title.replace("`", ""), lanes) if lanes else None

    def markdown(self, *, with_picture: bool = True) -> str:
        manifest, reported, raising = self.lab.manifest, self.findings[0], self._first_raising()
        raised = raising.record.observation.exception if raising and raising.record else None
        shown = [each.record for each in (reported, raising) if each and each.record]
        return render(
            "lab.md.j2",
            name=self.lab.name,
            title=self.lab.title,
            manifest=manifest,
            command=self.command,
            findings=self.findings,
            reported=reported,
            raising=raising,
            confirmed=self.confirmed,
            first_modes={record.setup.gpu.mode for record in shown},
            fix=self._source(manifest.fix),
            upstream=self._source(manifest.upstream_reproducer),
            script=reported.diagnosis.request.script,
            picture=with_picture and self.main_timeline,
            main=self.main_timeline,
            timelines=self.timelines,
            edges=stored_edges(self.lab, self.records),
            commit=partial(commit_in_markdown, linked=True),
            arrivals=[each for each in self.timelines if each.lines_at_arrival],
            symptom=self._symptom(with_picture),
            traceback=raised and tracebacks.trimmed(raised.traceback),
            fact_tables=[made for each in self.findings for made in _fact_tables(each)],
            other_runs=other_card_runs(self.lab, self.records, self.findings),
            stacks=dict.fromkeys(map(setups.stack_table, shown)),
            limits=setups.limits(self.records_used),
            values_ignored=self._values_ignored(),
            changes=changes_of(reported, sorted(self.findings[1:], key=_place_on_the_page)),
            facts_of=_facts_of,
            in_words=setups.in_words,
            where=setups.where,
            places_used=setups.places_used,
            briefly_where=setups.briefly_where,
        )

    def plot(self) -> str | None:
        return symptom_report.plot(self.findings[0].diagnosis.request, self._runs_by_release())

    def _symptom(self, with_picture: bool) -> str:
        found, picture = (
            self.findings[0].diagnosis,
            f"{self.lab.name}-cost.svg" if with_picture else None,
        )
        if not found.was_compared:
            return ""
        return symptom_report.section(found.request, found.record, self._runs_by_release(), picture)

    def _runs_by_release(self) -> symptom_report.Runs:
        """The two sides, and the other releases of the first timeline."""
        runs = self.timelines[0].history.records_by_label if self.timelines else {}
        return {**runs, **self.findings[0].diagnosis.samples}

    def _source(self, name: str | None) -> str | None:
        return self.lab.source(name) if name else None

    def _first_raising(self) -> Finding | None:
        """The reported run, or failing that the first experiment that raised the lab's error."""
        own_error = (each for each in self.findings if each.experiment.match is None)
        return next((each for each in own_error if each.judgement.verdict == "reproduced"), None)

    def _values_ignored(self) -> list[str]:
        return [
            each.experiment.id
            for each in self.findings
            if each.record
            and each.diagnosis.request.ignore_values
            and any(event.kind in ("readback", "paced") for event in each.record.observation.events)
        ]


def _place_on_the_page(finding: Finding) -> int:
    return {"measure": 1, "claim": 2, "fix": 3}.get(finding.experiment.role, 0)


def _is_table(fact: JsonValue) -> bool:
    return isinstance(fact, list) and bool(fact) and all(isinstance(row, dict) for row in fact)


def _facts_of(finding: Finding) -> dict[str, JsonValue]:
    """Every virtual run has the layer's facts, so they are shown only where they were predicted."""
    experiment = finding.experiment
    hidden = LAYER_FACTS.keys() - {*experiment.facts, *experiment.precondition}
    facts = finding.record.observation.facts if finding.record else {}
    return {name: f for name, f in facts.items() if name not in hidden and not _is_table(f)}


def _fact_tables(finding: Finding) -> Iterator[tuple[Finding, str, str]]:
    for name, fact in finding.record.observation.facts.items() if finding.record else ():
        if isinstance(fact, list) and _is_table(fact):
            rows = [row for row in fact if isinstance(row, dict)]
            keys = list(dict.fromkeys(key for row in rows for key in row))
            cells = [[_cell(row.get(key, "")) for key in keys] for row in rows]
            yield finding, name, table([plain(key) for key in keys], cells)


def _cell(fact: JsonValue) -> str:
    return plain(fact if isinstance(fact, str) else json.dumps(fact))
