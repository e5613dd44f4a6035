"""The one place where records become a verdict."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from torchrepro.evidence.records import Record
from torchrepro.verdicts.blind_spots import may_be_a_cpu_kernels_bug
from torchrepro.verdicts.doubts import DISTURBED, Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom

Verdict = Literal["reproduced", "absent", "inconclusive"]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    doubt: Doubt | None = None  # of an inconclusive one

    def is_doubted(self, kinds: Collection[DoubtKind]) -> bool:
        return self.doubt is not None and self.doubt.kind in kinds


def judge(
    symptom: Symptom, runs: Sequence[Record], known: Iterable[Record], *, ignore_values: bool
) -> Judgement:
    """The verdict on one or more runs of one set-up. It reads no file and runs nothing.

    `known` holds the runs of the same script on any stack. A GPU mode that may be blind to the bug
    clears a run only if it has shown the bug in one of those, and no CPU kernel may have caused it.
    """
    readings = [_read(symptom, record, ignore_values) for record in runs]
    is_unproven = any(isinstance(each, Reading) and each.blind_spot for each in readings)
    is_proven = is_unproven and any(
        _shows(_read(symptom, each, ignore_values))
        for each in chain(runs, known)
        if _have_the_same_gpus(each, runs[0]) and not may_be_a_cpu_kernels_bug(each)
    )
    judgements = [_judgement_from(each, is_proven) for each in readings]
    verdicts = [each.verdict for each in judgements]
    deciding = judgements[verdicts.index(combined(verdicts))]
    if deciding.verdict == "reproduced" and len({*verdicts}) > 1:
        rate = f"in {verdicts.count('reproduced')} of {len(verdicts)} runs"
        return replace(deciding, reason=f"{rate}: {deciding.reason}")
    return deciding


def undecided(doubt: Doubt) -> Judgement:
    return Judgement("inconclusive", doubt.sentence, doubt)


def combined(runs: Sequence[Verdict]) -> Verdict:
    """One sighting proves the bug. Absence needs every run."""
    if "reproduced" in runs:
        return "reproduced"
    return "inconclusive" if "inconclusive" in runs else "absent"


def _read(symptom: Symptom, record: Record, ignore_values: bool) -> Reading | Doubt:
    if doubt := doubt_about(record, ignore_values):
        return doubt if doubt.kind in DISTURBED else symptom.in_doubtful_run(record, doubt)
    reading = symptom.in_clean_run(record)
    if ignore_values and isinstance(reading, Reading) and (spot := reading.blind_spot):
        return replace(reading, blind_spot=None) if spot.kind is DoubtKind.CPU_VALUES else reading
    return reading


def _shows(reading: Reading | Doubt) -> bool:
    return isinstance(reading, Reading) and reading.shows and not reading.blind_spot


def _judgement_from(reading: Reading | Doubt, is_proven: bool) -> Judgement:
    if isinstance(reading, Doubt):
        return undecided(reading)
    if reading.blind_spot and not is_proven:
        return undecided(reading.blind_spot)
    return Judgement("reproduced" if reading.shows else "absent", reading.words)


def _have_the_same_gpus(one: Record, other: Record) -> bool:
    ours, theirs = one.setup.gpu, other.setup.gpu
    compared = ("mode", "count", "order", "capability")
    return all(getattr(ours, name) == getattr(theirs, name) for name in compared)
