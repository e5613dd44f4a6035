"""Holding what was observed against what the manifest predicted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.evidence import tracebacks
from torchrepro.evidence.records import Record
from torchrepro.gpus.modes import CARD_MODES
from torchrepro.labs.lab import Lab
from torchrepro.labs.manifest import Experiment
from torchrepro.labs.stored import Replay, runs_of
from torchrepro.probing.prober import Result
from torchrepro.verdicts.facts import missed_facts, ran_through, shows_only_precondition
from torchrepro.verdicts.judge import Judgement

# "skipped" wanted hardware that is not here, and "not run" should have run.
Status = Literal["held", "failed", "measured", "not run", "skipped"]


NEEDS_A_CARD = "it needs a real card"


@dataclass(frozen=True)
class Finding:
    experiment: Experiment
    diagnosis: Diagnosis
    is_skipped: bool = False

    @property
    def judgement(self) -> Judgement:
        return self.diagnosis.judgement

    @property
    def record(self) -> Record | None:
        return self.diagnosis.record

    @property
    def status(self) -> Status:
        if self.record is None:
            return "skipped" if self.is_skipped else "not run"
        return "failed" if self.misses else "held" if self.experiment.predicted else "measured"

    @property
    def precondition_only(self) -> bool:
        record = self.record
        return record is not None and shows_only_precondition(self.experiment.precondition, record)

    @cached_property
    def misses(self) -> list[str]:
        """The predictions that did not come true."""
        experiment, record, judgement = self.experiment, self.record, self.judgement
        if record is None:
            return []
        if self.precondition_only:
            is_sound = ran_through(record, self.diagnosis.request.ignore_values)
            return missed_facts(experiment.precondition, record) + [judgement.reason] * (
                not is_sound
            )
        misses = missed_facts(experiment.facts, record)
        if judgement.verdict != experiment.expect:
            misses = [f"predicted {experiment.expect}, got {judgement.verdict}: {judgement.reason}"]
        raised = record.observation.exception
        frames = tracebacks.frames(raised.traceback) if raised else []
        places = [f"{frame.file}:{frame.line} {frame.function}" for frame in frames]
        wanted = experiment.frames if judgement.verdict == "reproduced" else ()
        return misses + [
            f"no frame {each}" for each in wanted if not any(each in p for p in places)
        ]


def stored_findings(lab: Lab, records: list[Record]) -> list[Finding]:
    """Each experiment by its newest record: on its pinned stack, or on any stack with a card."""
    return [Finding(each, _stored(lab, each, Replay(records))) for each in lab.experiments]


def other_card_runs(lab: Lab, records: list[Record], shown: list[Finding]) -> list[Finding]:
    """Results from real cards that the main table does not hold. Predictions do not apply."""
    newest, on_cards = {}, [*filter(_on_a_card, records)]
    for finding in reversed(shown):  # of several with the same script, the first names its runs
        request = lab.case(finding.experiment).request
        for record in runs_of(request, on_cards):
            setup = record.setup
            through = setup.container and setup.container.cards_through
            place = (setup.script, setup.stack.torch, setup.gpu.mode, setup.gpu.cards, through)
            newest[place] = finding.experiment, request, record
    replay = Replay(records)
    others = [
        Finding(experiment, Diagnosis.of_runs(replay, request, [replay.newest(request, [record])]))
        for experiment, request, record in newest.values()
        if all(record is not each.record for each in shown)
    ]
    return sorted(others, key=lambda each: lab.experiments.index(each.experiment))


def cause_is_confirmed(findings: list[Finding]) -> bool:
    """Only when the reported run held, both directions were shown, and neither is contradicted."""
    decisive = [f for f in findings if f.experiment.role in ("removes-cause", "adds-cause")]
    shown = {
        (finding.experiment.role, finding.judgement.verdict)
        for finding in decisive
        if finding.status == "held"
    }
    both = {("removes-cause", "absent"), ("adds-cause", "reproduced")} <= shown
    return (
        both and findings[0].status == "held" and all(each.status != "failed" for each in decisive)
    )


def _stored(lab: Lab, experiment: Experiment, replay: Replay) -> Diagnosis:
    case = lab.case(experiment)
    if not experiment.needs_card or case.needs_comparing:
        return replay.diagnose(case)
    on_cards = [*filter(_on_a_card, runs_of(case.request, replay.records))]
    result = replay.newest(case.request, on_cards) if on_cards else Result.not_run(NEEDS_A_CARD)
    return Diagnosis.of_runs(replay, case.request, [result])


def _on_a_card(record: Record) -> bool:
    return record.setup.gpu.mode in CARD_MODES
