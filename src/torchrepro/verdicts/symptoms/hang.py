"""The bug is that the script does not end."""

from dataclasses import dataclass

from torchrepro.evidence import failures
from torchrepro.evidence.records import Record, Stall
from torchrepro.verdicts.blind_spots import hidden_hang, stuck_in_a_collective
from torchrepro.verdicts.doubts import CUT_SHORT, Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence


@dataclass(frozen=True)
class HangSymptom(Symptom):
    """It reads runs that were watched with a patience."""

    statement: str = ""  # the script's code at which it hangs; anywhere, if empty
    good: str = ""  # how the good release does, in words
    name = "hang"

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        cost = record.observation.cost
        took = f" in {cost.seconds:.2g} s after its imports" if cost else ""
        return silence(f"the script ran to its end{took}", hidden_hang(record))

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        if not (stall := hang_in(record)) or doubt.kind is DoubtKind.MEMORY_LIMIT:
            return doubt
        if cause := _why_it_waits_in_vain(record):
            return cause.after("it does not end, but")
        hangs = f"it hangs{_where(stall)}"
        if self.statement and stall.statement != self.statement:
            return Doubt(DoubtKind.OTHER_SYMPTOM, f"{hangs}, and not at `{self.statement}`")
        good = f"; {self.good}" if self.good else ""
        words = f"{hangs}, and was ended after {stall.stood_for:g} s{good}"
        return Reading(True, words, may_rest_on_values=True)


def hang_in(record: Record) -> Stall | None:
    stall = record.observation.stall
    return stall if stall and stall.stood_for else None


def _where(stall: Stall) -> str:
    return f" at {stall.place}" * bool(stall.place) + f" in {stall.within}" * bool(stall.within)


def _why_it_waits_in_vain(record: Record) -> Doubt | None:
    """It may wait for something that the probe lacks, or for a process that failed."""
    seen = record.observation
    if hosts := [each.name for each in seen.missing if each.kind == "network"]:
        return Doubt(DoubtKind.WITHHELD, f"it asked for {hosts[0]}, and a probe has no network")
    if error := failures.failure(seen):
        return Doubt(DoubtKind.OTHER_ERROR, f"first came an error: {failures.described(error)}")
    return doubt_about(record, False, among={*DoubtKind} - CUT_SHORT) or stuck_in_a_collective(seen)
