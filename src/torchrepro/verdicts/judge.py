"""The one place where records become a verdict."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from torchrepro.evidence.records import Control, Record
from torchrepro.verdicts import controls, crashes, witness
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.readings import reading_of
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom
from torchrepro.verdicts.values import event, read_values_or_times
from torchrepro.verdicts.witness import Trail

Verdict = Literal["reproduced", "absent", "inconclusive"]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    doubt: Doubt | None = None  # of an inconclusive one
    wants: tuple[Record, Control] | None = field(default=None, compare=False)  # to settle that

    def is_doubted(self, kinds: Collection[DoubtKind]) -> bool:
        return self.doubt is not None and self.doubt.kind in kinds


@dataclass(frozen=True)
class Premises:
    """What the caller has settled, and the records need not show."""

    ignore_values: bool = False  # the bug does not depend on what kernels compute
    is_in_host_code: bool = False  # controls have shown that, on the script that this was cut from
    # For a lab's variant: how the reported script came to the bug, by this script's lines.
    inherited_trails: Callable[[], Sequence[Trail]] | None = None


def judge(
    symptom: Symptom, runs: Sequence[Record], known: Iterable[Record], premises: Premises
) -> Judgement:
    """The verdict on one or more runs of one set-up. It reads no file and runs nothing.

    `known` holds the runs of the same script on any stack. Those that showed the bug say where it
    is and that a GPU mode can show it, and the controls among them say whose fault a value is.
    """
    hearing = _Hearing(symptom, runs, known, premises)
    judgements = [*map(hearing.judgement_of, runs)]
    verdicts = [each.verdict for each in judgements]
    deciding = judgements[verdicts.index(combined(verdicts))]
    if deciding.verdict == "reproduced" and len({*verdicts}) > 1:
        rate = f"in {verdicts.count('reproduced')} of {len(verdicts)} runs"
        return replace(deciding, reason=f"{rate}: {deciding.reason}")
    if deciding.verdict == "inconclusive":
        return next((each for each in judgements if each.wants), deciding)
    return deciding


def undecided(doubt: Doubt) -> Judgement:
    return Judgement("inconclusive", doubt.sentence, doubt)


def combined(runs: Sequence[Verdict]) -> Verdict:
    """One sighting proves the bug. Absence needs every run."""
    if "reproduced" in runs:
        return "reproduced"
    return "inconclusive" if "inconclusive" in runs else "absent"


@dataclass
class _Hearing:
    """The other runs are read only when one of `runs` cannot be judged without them."""

    symptom: Symptom
    runs: Sequence[Record]
    known: Iterable[Record]
    premises: Premises

    def judgement_of(self, record: Record) -> Judgement:
        reading = self._read(record)
        if isinstance(reading, Reading) and (unconfirmed := reading.unconfirmed):
            if any(not each.unconfirmed for _, each in self._sightings):
                reading = self._read(record, self.symptom.firmly())
            elif not self._is_missing_somewhere():
                return undecided(unconfirmed)
        if isinstance(reading, Doubt):
            return undecided(reading)
        if reading.rests_on_silence and (doubt := self._no_chance(record)):
            return undecided(doubt)
        if reading.blind_spot and not self._has_shown_the_bug(record):
            return undecided(reading.blind_spot)
        can_be_controlled = record.observation.witness or reading.is_a_crash
        if can_be_controlled and (needed := self._needed_by(record, reading)):
            if isinstance(needed, Doubt):
                return undecided(needed.after(f"{reading.words.rstrip('.')},"))
            unrun = Doubt(DoubtKind.CPU_VALUES, f"{reading.words}, but its control was not run")
            return replace(undecided(unrun), wants=(record, needed))
        return Judgement("reproduced" if reading.shows else "absent", reading.words)

    def _read(self, record: Record, symptom: Symptom | None = None) -> Reading | Doubt:
        return reading_of(symptom or self.symptom, record, self.premises.ignore_values)

    @cached_property
    def _records(self) -> list[Record]:
        """An older record, which has no witness, speaks only for others like it."""
        is_new = any(each.observation.witness for each in self.runs)
        every = {id(each): each for each in [*self.runs, *self.known]}.values()
        return [each for each in every if each.observation.witness or not is_new]

    @cached_property
    def _readings(self) -> list[tuple[Record, Reading]]:
        found = ((each, self._read(each)) for each in self._records if not each.setup.control)
        return [(record, reading) for record, reading in found if isinstance(reading, Reading)]

    @cached_property
    def _sightings(self) -> list[tuple[Record, Reading]]:
        shown = [each for each in self._readings if each[1].shows and not each[1].blind_spot]
        return [each for each in shown if not each[1].unconfirmed] or shown

    def _is_missing_somewhere(self) -> bool:
        """A run that had its chance and lacks the bug's words confirms that they mean the bug."""
        return any(
            not reading.shows and not (reading.rests_on_silence and self._no_chance(record))
            for record, reading in self._readings
        )

    def _no_chance(self, record: Record) -> Doubt | None:
        if witness.is_complete(record.observation):
            return None
        shown = (self.symptom.trail_in(each) for each, _ in self._sightings)
        trails = [*filter(None, [*shown, self.symptom.trail_in(None)])]
        inherit = None if trails else self.premises.inherited_trails
        trails = [*inherit()] if inherit else trails
        return witness.no_chance(record.observation, trails, is_a_variant=inherit is not None)

    def _has_shown_the_bug(self, record: Record) -> bool:
        """Whether the run's GPU mode has, on any stack, and by no fault of a CPU kernel."""
        return any(
            _have_the_same_gpus(each, record) and self._needed_by(each, reading) is None
            for each, reading in self._sightings
        )

    def _needed_by(self, record: Record, reading: Reading) -> Control | Doubt | None:
        """What stands between a sighting and its being one that a card would have too."""
        premises, seen = self.premises, record.observation
        if premises.is_in_host_code or not reading.shows:
            return None
        if reading.is_a_crash and crashes.may_be_the_hooks(seen):
            control = self._controls_of(record).get("no hook")
            if needed := crashes.still_needed(record, control, self._shows_without_values):
                return needed
        depends = event(seen, "computed") if seen.stall else read_values_or_times(seen)
        if premises.ignore_values or not (reading.may_rest_on_values and depends):
            return None

        def shows(control: Record) -> bool:
            return isinstance(each := self._read(control), Reading) and each.shows

        def passes(control: Record) -> bool:
            trails = [*filter(None, [self.symptom.trail_in(record)])]
            return (
                doubt_about(control, False) is None
                and self.symptom.is_gone_on_the_cpu(control)
                and witness.no_chance(control.observation, trails, is_a_variant=False) is None
            )

        return controls.still_needed(self._controls_of(record), shows, passes)

    def _controls_of(self, record: Record) -> dict[Control, Record]:
        return {
            each.setup.control: each
            for each in self._records
            if each.setup.control and _controls(each, record)
        }

    def _shows_without_values(self, record: Record) -> bool:
        return isinstance(each := reading_of(self.symptom, record, True), Reading) and each.shows


def _controls(control: Record, record: Record) -> bool:
    """Lines that `explain` moves leave the kernels as they are, so one control serves them all."""
    ours, theirs = control.setup, record.setup
    is_alike = (ours.stack.torch, ours.cpu) == (theirs.stack.torch, theirs.cpu)
    return is_alike and _have_the_same_gpus(control, record)


def _have_the_same_gpus(one: Record, other: Record) -> bool:
    ours, theirs = one.setup.gpu, other.setup.gpu
    compared = ("mode", "count", "order", "capability")
    return all(getattr(ours, name) == getattr(theirs, name) for name in compared)
