"""The bug is an error, or a printed line, with known words."""

import re
from dataclasses import dataclass, replace

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Handled, Observation, Raised, Record
from torchrepro.text import one_line
from torchrepro.verdicts import crashes, values, withheld
from torchrepro.verdicts.blind_spots import hidden_by_the_mode, worded_by_a_time
from torchrepro.verdicts.controls import is_a_failed_check
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_from_failure
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.signatures import Place, Signature, own_lines
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence
from torchrepro.verdicts.witness import Trail, place_of

_WARNING = re.compile(r"\w*Warning: ")


@dataclass(frozen=True)
class ErrorSymptom(Symptom):
    signature: Signature
    is_firm: bool = False  # words in a banner or in a silenced error do not count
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
        return silence(f"{ended}; only {sought} were looked for", blind_spot)

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        if doubt.kind is DoubtKind.MEMORY_LIMIT:
            return doubt
        return self._where_its_words_appear(record) or doubt

    def trail_in(self, sighting: Record | None) -> Trail | None:
        if sighting is None:
            return None
        seen = sighting.observation
        errors = [*self._errors_with_its_words(seen), *self._hidden_errors_with_its_words(seen)]
        if not errors or not (lines := tuple(own_lines(errors[0]))):
            return super().trail_in(sighting)
        return Trail(lines, seen.witness if is_a_failed_check(errors[0]) else None)

    def firmly(self) -> Symptom:
        return replace(self, is_firm=True)

    def in_smaller_script(self, places: tuple[Place, ...]) -> Symptom:
        return ErrorSymptom(replace(self.signature, places=places))

    def _where_its_words_appear(self, record: Record) -> Reading | Doubt | None:
        seen = record.observation
        line, errors = self.signature.shown_by(seen), self._errors_with_its_words(seen)
        if line is None or self.signature.only_in_a_banner(seen):
            return (
                None
                if self.is_firm or seen.exit_code != 0
                else self._where_they_are_faint(seen, line)
            )
        if errors and all(self._is_staged(each, seen) for each in errors):
            words = f"the script itself raises {failures.described(errors[0]).rstrip('.')}"
            why = f"{words}, as a quotation, a mock or in place of any error; let torch raise it"
            return None if self.is_firm else _unconfirmed(words, why)
        if seen.timed_out_after is not None and not errors:
            return None
        # The script's own last error may only pass on a child's, so look at what it comes down to.
        causes = [None if error is seen.exception else error for error in errors]
        if causes or seen.exit_code != 0 or withheld.withheld(seen, *withheld.FILE_KINDS):
            problems = [setup_problem(record, cause) for cause in causes or [None]]
            if all(problem and problem.is_ours for problem in problems):
                return doubt_from_failure(record, problems[0])
        by_values = is_a_failed_check(errors[0]) if errors else not _WARNING.search(line)
        if not errors and (doubt := worded_by_a_time(seen, self.signature)):
            return doubt
        shown = Reading(
            True,
            "",
            may_rest_on_values=by_values and not seen.signal,
            is_a_crash=crashes.ended_in_a_crash(seen),
        )
        if seen.exit_code == 0:
            return replace(shown, words=one_line(f"the script exited 0, but showed: {line}"))
        if not errors and (other := failures.failure(seen)):
            line = f"{one_line(line, 150)}; that was printed before {failures.described(other)}"
        is_late = seen.timed_out_after is not None and not seen.was_kept_waiting
        hung = seen.hung_after_error or is_late
        return replace(shown, words=one_line(line) + ("; then it hung" if hung else ""))

    def _where_they_are_faint(self, seen: Observation, banner: str | None) -> Reading | None:
        if hidden := self._hidden_errors_with_its_words(seen):
            did = "expects" if hidden[0].how == "foreseen" else "silences"
            words = f"{place_of(hidden[0])} raised {failures.described(hidden[0]).rstrip('.')}"
            why = f"{words}, which the script {did}; let it fail there"
            return replace(
                _unconfirmed(words, why), may_rest_on_values=is_a_failed_check(hidden[0])
            )
        if banner:
            words = f'it prints "{one_line(banner, 150)}"'
            return _unconfirmed(
                words, f"{words}, as it may without the bug; print that only on a failure"
            )
        muted = seen.witness.muted if seen.witness else ()
        if text := self.signature.found_in("\n".join(muted)):
            words = f'it warns or prints "{one_line(text, 150)}"'
            return _unconfirmed(words, f"{words}, which the script filters out; let that show")
        return None

    def _is_staged(self, error: Raised, seen: Observation) -> bool:
        """Whether the script supplied the words, whatever torch did."""
        last = tracebacks.frames(error.traceback)[-1:]
        if self.signature.derived or not (last and seen.witness):
            return False
        earlier = error.traceback.rpartition("Traceback (most")[0]
        is_relabelled = (
            last[0].is_own
            and any(
                text in error.message
                for text in seen.witness.relabels
                if self.signature.found_in(text)
            )
            and not self.signature.found_in(tracebacks.without_source(earlier))
        )
        return is_relabelled or last[0].file.endswith("/mock.py")

    def _errors_with_its_words(self, seen: Observation) -> list[Raised]:
        return [e for e in self.signature.candidates(seen) if self.signature.shown_in(e, seen)]

    def _hidden_errors_with_its_words(self, seen: Observation) -> list[Handled]:
        handled = seen.witness.handled if seen.witness else ()
        return [e for e in handled if e.how != "reported" and self.signature.shown_in(e, seen)]


def _unconfirmed(words: str, why: str) -> Reading:
    doubt = Doubt(DoubtKind.UNCONFIRMED, f"{why}, or give --good with a release that works")
    return Reading(True, words, unconfirmed=doubt)


# With no words given, no error is the bug, and any error withholds `absent`.
UNSTATED = ErrorSymptom(Signature())
