"""Running a lab's experiments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch

from torchrepro.errors import UnavailableError, UsageError, suggest
from torchrepro.evidence.verdicts import Judgement
from torchrepro.gpus.cards import chosen_cards
from torchrepro.labs.findings import Finding, assess
from torchrepro.labs.lab import REPORTED, Lab
from torchrepro.labs.manifest import Experiment
from torchrepro.probing.overrides import Overrides
from torchrepro.probing.prober import Prober


@dataclass(frozen=True)
class LabRun:
    lab: Lab
    prober: Prober
    overrides: Overrides

    def experiments(self, only: Sequence[str] = ()) -> Iterator[Finding]:
        """The reported script always, then the experiments whose ids match `only`, or all."""
        ids = [experiment.id for experiment in self.lab.experiments]
        for pattern in only:
            if not any(fnmatch(each, pattern) for each in ids):
                raise UsageError(f"No experiment is called {pattern!r}. {suggest(pattern, ids)}")
        for experiment in self.lab.experiments:
            if experiment.id == REPORTED or any(fnmatch(experiment.id, p) for p in only or ["*"]):
                yield self._run(experiment)

    def _run(self, experiment: Experiment) -> Finding:
        own = self.lab.probe(experiment)
        if reason := self._reason_to_skip(experiment, own.gpus.mode):
            return Finding(experiment, "skipped", Judgement("inconclusive", reason))
        overrides = self.overrides
        # What an experiment sets for itself is the very thing that it tests.
        if experiment.gpus is not None:
            overrides = replace(overrides, count=None)
        if experiment.match is not None:
            overrides = replace(overrides, match=())
        if experiment.order is not None:
            overrides = replace(overrides, order=None)
        probe = overrides.applied_to(own)
        if experiment.needs_card:
            probe = replace(probe, gpus=replace(probe.gpus, needs_card=True))
        result = self.prober.run(probe)
        if result.record is None:
            return Finding(experiment, "not run", result.judgement)
        return assess(experiment, probe, result.record)

    def _reason_to_skip(self, experiment: Experiment, own_mode: str | None) -> str | None:
        mode = self.overrides.mode
        if experiment.id == REPORTED:
            return None
        if experiment.needs_card and mode not in ("nvidia", "split"):
            try:
                if mode is None and chosen_cards(self.overrides.cards):
                    return None
            except UnavailableError:
                pass
            return "it needs a real card"
        if own_mode and mode and mode != own_mode:
            return f"it needs GPU mode {own_mode}"
        if self.overrides.stack and experiment.torch and not experiment.needs_card:
            return f"it is about torch {experiment.torch}"
        return None
