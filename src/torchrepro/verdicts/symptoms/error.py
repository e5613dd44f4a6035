"""The bug is an error, or a printed line, with known words."""

from dataclasses import dataclass, replace

from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.text import one_line
from torchrepro.verdicts import values, withheld
from torchrepro.verdicts.blind_spots import hidden_by_the_mode
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_from_failure
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Place, Signature
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom


@dataclass(frozen=True)
class ErrorSymptom(Symptom):
    signature: Signature
    name = "error"

    @property
    def is_specific(self) -> bool:
        return bool(self.signature.patterns)

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        seen = record.observation
        if found := self._where_its_words_appear(record):
            return found
        if seen.omitted_bytes:
            left_out = f"{seen.omitted_bytes} bytes of output were left out and not searched"
            return Doubt(DoubtKind.OUTPUT_CUT, f"{left_out}; print less")
        ended = f"the script ran to its end{values.method_in_words(seen)}"
        sought = "errors and the bug's words" if self.is_specific else "errors"
        blind_spot = hidden_by_the_mode(record, self.signature)
        return Reading(False, f"{ended}; only {sought} were looked for", blind_spot)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        if doubt.kind is DoubtKind.MEMORY_LIMIT:
            return doubt
        return self._where_its_words_appear(record) or doubt

    def in_smaller_script(self, places: tuple[Place, ...]) -> Symptom:
        return ErrorSymptom(replace(self.signature, places=places))

    def _where_its_words_appear(self, record: Record) -> Reading | Doubt | None:
        seen = record.observation
        if (line := self.signature.shown_by(seen)) is None:
            return None
        errors = [e for e in self.signature.candidates(seen) if self.signature.shown_in(e, seen)]
        if seen.timed_out_after is not None and not errors:
            return None
        # The script's own last error may only pass on a child's, so look at what it comes down to.
        causes = [None if error is seen.exception else error for error in errors]
        if causes or seen.exit_code != 0 or withheld.withheld(seen, *withheld.FILE_KINDS):
            problems = [setup_problem(record, cause) for cause in causes or [None]]
            if all(problem and problem.is_ours for problem in problems):
                return doubt_from_failure(record, problems[0])
        if seen.exit_code == 0:
            return Reading(True, one_line(f"the script exited 0, but showed: {line}"))
        if not errors and (other := failures.failure(seen)):
            line = f"{one_line(line, 150)}; that was printed before {failures.described(other)}"
        hung = seen.hung_after_error or seen.timed_out_after is not None
        return Reading(True, one_line(line) + ("; then it hung" if hung else ""))


# With no words given, no error is the bug, and any error withholds `absent`.
UNSTATED = ErrorSymptom(Signature())
