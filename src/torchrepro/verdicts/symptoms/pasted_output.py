"""The bug is the output that its report pasted. No good release is needed."""

from dataclasses import dataclass

from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.text import one_line
from torchrepro.verdicts.blind_spots import printed_cpu_values
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.symptoms.differences import output_of
from torchrepro.verdicts.symptoms.printed_lines import Finding, PrintedLines, lines_of
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence
from torchrepro.verdicts.symptoms.tokens import DEFAULT_TOLERANCE


@dataclass(frozen=True)
class PastedOutput(Symptom):
    """`text` has lines that the script printed for its reporter. Its runs must be watched.

    It is absent only where the script prints the same words with other values, or no longer
    prints one of its `own_words`.
    """

    text: str
    tolerance: float = DEFAULT_TOLERANCE
    is_random: bool = False  # so numbers may differ, and only truths, nan and the like count
    own_words: frozenset[str] = frozenset()  # lines that it prints only for some outcome
    despite: DoubtKind | None = None  # how the run that first showed it went on to end
    name = "output"

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        seen, findings = record.observation, self._findings(record)
        missing = [each for each in findings if not each.is_printed]
        if not missing:
            return self._shown(findings)
        own = "\n".join(output_of(record).texts.values())
        instead = f'it prints "{one_line(own, 150)}"' if own else "it prints nothing"
        words = f'{instead}, where the report has "{one_line(missing[0].wanted.text, 150)}"'
        if not all(
            each.has_a_counterpart or each.wanted.text in self.own_words for each in missing
        ):
            return Doubt(DoubtKind.OTHER_SYMPTOM, words)
        if seen.printed_rest or seen.omitted_bytes:
            return Doubt(DoubtKind.OUTPUT_CUT, words)
        return silence(words, printed_cpu_values(seen))

    def in_doubtful_run(self, record: Record, doubt: Doubt) -> Reading | Doubt:
        """A loop with no end, or a later error, does not undo what has been printed."""
        findings, seen = self._findings(record), record.observation
        if doubt.kind is not self.despite or not all(each.is_printed for each in findings):
            return doubt
        if seen.timed_out_after is not None:
            return self._shown(findings, "; it was still running when it was ended")
        return self._shown(findings, f"; then came {failures.ending(seen)}" * bool(seen.exit_code))

    def _findings(self, record: Record) -> list[Finding]:
        printed = PrintedLines(record, self.tolerance, is_random=self.is_random)
        return printed.find(lines_of(self.text))

    def _shown(self, findings: list[Finding], then: str = "") -> Reading:
        is_exact = all(each.is_exact for each in findings)
        how = "" if is_exact else ", but for numbers that vary from run to run"
        words = f'it prints what was reported{how}: "{one_line(self.text, 200)}"{then}'
        return Reading(True, words, may_rest_on_values=True)
