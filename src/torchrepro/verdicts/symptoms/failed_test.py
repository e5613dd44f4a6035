"""The bug is that one test of a suite, or a whole script, fails in a certain way."""

from dataclasses import dataclass

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.outcomes import Outcomes
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom


@dataclass(frozen=True)
class FailedTest(Symptom):
    test: str
    is_in_a_suite: bool
    failure: tuple[str | None, str] = (None, "")  # as `Outcome.failure` gives it
    name = "error"

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        outcome = Outcomes(record, self.is_in_a_suite, ignore_values=True).of(self.test)
        if outcome.status == "passed":
            return Reading(False, "it passed")
        if (outcome.status == "failed" or outcome.error) and outcome.failure == self.failure:
            return Reading(True, outcome.words)
        return Doubt(outcome.doubt or DoubtKind.OTHER_ERROR, outcome.words)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        return self.in_clean_run(record)
