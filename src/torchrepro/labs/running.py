"""Running a lab's experiments."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch

from torchrepro.diagnosis.diagnose import diagnose, diagnose_each
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError, suggest
from torchrepro.gpus.modes import CARD_MODES
from torchrepro.labs.findings import NEEDS_A_CARD, Finding
from torchrepro.labs.lab import REPORTED, Lab
from torchrepro.labs.manifest import Experiment, Variant
from torchrepro.labs.stored import Replay
from torchrepro.probing.cpu import this_cpu
from torchrepro.probing.executors.protocol import Remote
from torchrepro.probing.prober import Prober
from torchrepro.settings.case import Case
from torchrepro.settings.settings import Settings
from torchrepro.verdicts.doubts import SETTLED_BY_OTHER_RUNS, Doubt, DoubtKind


@dataclass(frozen=True)
class LabRun:
    lab: Lab
    prober: Prober
    flags: Settings

    def case(self, variant: Variant) -> Case:
        return self.lab.case(variant, self.flags, own_keys_win=True)

    @property
    def replay(self) -> Replay:
        """Of the runs that could stand for new ones: those with a witness, on this kind of CPU."""
        records = self.prober.evidence.records() if self.prober.evidence else ()
        is_remote = isinstance(self.prober.runner, Remote)
        return Replay(
            [e for e in records if e.setup.cpu and (is_remote or e.setup.cpu == this_cpu())]
        )

    def experiments(self, only: Sequence[str] = ()) -> Iterator[Finding]:
        """The reported script, then the experiments whose ids match `only`, or all."""
        ids = [experiment.id for experiment in self.lab.experiments]
        for pattern in only:
            if not any(fnmatch(each, pattern) for each in ids):
                raise UsageError(f"No experiment is called {pattern!r}. {suggest(pattern, ids)}")
        chosen = {each for each in ids if any(fnmatch(each, pattern) for pattern in only or ["*"])}
        experiments = [each for each in self.lab.experiments if each.id in {REPORTED, *chosen}]
        cases = {each.id: self.case(each) for each in experiments}
        known = {
            each.id: self._without_running(each, cases[each.id], chosen) for each in experiments
        }
        to_run = {e.id: self._to_diagnose(e, cases[e.id]) for e in experiments if not known[e.id]}
        if len(to_run) > 1:
            self.prober.pace.begin("Running the experiments", len(to_run))
        diagnoses = diagnose_each(self.prober, [*to_run.values()])
        for experiment in experiments:
            finding = known[experiment.id] or Finding(
                experiment, self._on_the_chosen_torch(next(diagnoses), cases[experiment.id])
            )
            yield self._after_a_sighting(finding) if experiment.id == REPORTED else finding

    def reported_script(self) -> Diagnosis:
        return next(self.experiments([REPORTED])).diagnosis

    def _after_a_sighting(self, finding: Finding) -> Finding:
        """A run on the lab's own release says where the bug is, and that virtual GPUs show it."""
        found, own = finding.diagnosis, self._on_its_own_torch(finding.experiment).request
        is_open = found.judgement.is_doubted(SETTLED_BY_OTHER_RUNS) and not found.was_compared
        if (
            is_open
            and found.record
            and own.stack != found.request.stack
            and not finding.precondition_only
        ):
            is_virtual = found.record.setup.gpu.mode == "virtual"
            self.prober.run(
                replace(own, gpus=replace(own.gpus, mode="virtual")) if is_virtual else own
            )
        return self.judged_anew(finding)

    def judged_anew(self, finding: Finding) -> Finding:
        """A later run may have shown where the bug is, or that the GPU mode can show it."""
        found = finding.diagnosis
        if found.was_compared or not found.judgement.is_doubted(SETTLED_BY_OTHER_RUNS):
            return finding
        return replace(finding, diagnosis=Diagnosis.of_runs(self.prober, found.request, found.runs))

    def _on_its_own_torch(self, variant: Variant) -> Case:
        """With every flag but those that choose the stack."""
        stack = self.lab.case(variant).settings.stack
        return self.lab.case(variant, replace(self.flags, stack=stack), own_keys_win=True)

    def _to_diagnose(self, experiment: Experiment, case: Case) -> Case:
        """Another torch is judged by the lab's own symptom, and not by whatever differs there."""
        return self._on_its_own_torch(experiment) if self.lab.case(experiment).good else case

    def _on_the_chosen_torch(self, found: Diagnosis, case: Case) -> Diagnosis:
        if found.record is None or found.request.stack == case.request.stack:
            return found
        if not found.has_a_symptom:
            return diagnose(self.prober, case)
        request = found.request.on(case.request.stack)
        there = Diagnosis.of_runs(self.prober, request, [self.prober.run(request)])
        return replace(there, was_compared=True, good=found.good, samples=found.samples)

    def _without_running(
        self, experiment: Experiment, case: Case, chosen: set[str]
    ) -> Finding | None:
        if experiment.id != REPORTED and (why := self._why_to_skip(experiment, case.settings)):
            unrun = Diagnosis.without_a_run(case.request, Doubt(DoubtKind.NOT_RUN, why))
            return Finding(experiment, unrun, is_skipped=True)
        if experiment.id in chosen or self.flags.fresh:
            return None
        # The lab's verdict is the reported script's, but an earlier run of that will do.
        stored = self.replay.diagnose(case)
        return Finding(experiment, stored) if stored.record else None

    def _why_to_skip(self, experiment: Experiment, settings: Settings) -> str | None:
        mode, own_mode = self.flags.gpu, self.lab.case(experiment).settings.gpu
        if experiment.needs_card and mode not in CARD_MODES:
            return None if mode is None and self._has_a_card() else NEEDS_A_CARD
        if own_mode and mode and mode != own_mode:
            return f"it needs GPU mode {own_mode}"
        if settings.is_set_by_user("stack") and experiment.torch and not experiment.needs_card:
            return f"it is about torch {experiment.torch}"
        return None

    def _has_a_card(self) -> bool:
        with suppress(UnavailableError):
            return bool(self.prober.cards(self.flags.cards))
        return False
