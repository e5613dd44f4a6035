"""Whether what a run printed is in its report, and is the complaint there and not the control."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchrepro.diagnosis.issue.match import Match, RunOfIssue
from torchrepro.evidence import failures
from torchrepro.issues import complaints, phrases
from torchrepro.issues.issue import Excerpt, Role
from torchrepro.issues.versions import is_same
from torchrepro.source.messages import messages_in
from torchrepro.source.syntax import code_of
from torchrepro.verdicts.doubts import DoubtKind
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms.differences import output_of
from torchrepro.verdicts.symptoms.pasted_output import PastedOutput
from torchrepro.verdicts.symptoms.printed_lines import Finding, Line, PrintedLines, lines_of

_DRAWS = re.compile(r"rand|normal|uniform|dropout|multinomial|\bnn\.[A-Z]|\bmodels\.|\bempty")
_CHATTER = re.compile(
    r".{0,300}Warning: |\[?[WIE]\d{3,4} |\[W |Process finished with exit code 0|(Using|Running on) "
)
_TRACEBACK = re.compile(r"(?m)^.*Traceback \(most recent(?s:.*)")
_IN_A_SENTENCE = re.compile(
    r"`([^`\n]+)`|(?<=[a-z] )(-?\d[\d.]*(?<!\.)|True|False|nan)(?=,? (?:instead of|rather than) )"
)
_NOT_FINITE = re.compile(r"\b(nan|inf)\b")
_MEASURES = re.compile(r"(?i)time|perf_counter|bench|Event\(|profil|memory|rss")
_END_OF_THE_OUTPUT = 50_000  # characters
_A_RESULT = re.compile(
    r"(tensor|array|torch\.Size)\(|[\[(][\[( ]*-?(\d[\d.e+-]*|True|False|nan|inf|tensor)\b[^*+]"
    r"|-?[\d.]+(e.?\d+)?$|\w+$|torch\.\w+$"
)
_COMPARES = re.compile(r"allclose\(|\bequal\(|isclose\(|==")
_SAYS_THAT_THEY_DIFFER = re.compile(
    r"differ|mismatch|inconsisten|incorrect|wrong|diverge|discrepan|not (match|equal|the same)",
    re.I,
)
_WEIGHTS = {"block": 2, "noted values": 1, "prose": 0}  # a lighter excerpt yields to a heavier
_ENDINGS_THAT_UNDO_NOTHING = (DoubtKind.TIME_LIMIT, DoubtKind.OTHER_ERROR, DoubtKind.SETUP)


@dataclass(frozen=True)
class Overlap:
    """How one excerpt compares with the run."""

    excerpt: Excerpt
    printed: Sequence[Finding]  # its lines that the run printed
    missing: Sequence[Finding]  # and those that it would have, had it gone as its author's did
    weight: int
    role: Role


@dataclass(frozen=True)
class OutputOfRun:
    run: RunOfIssue
    raised: Sequence[Excerpt]  # those that quote an error which the run had

    @cached_property
    def overlaps(self) -> list[Overlap]:
        found = map(self._overlap, (each for each in self.run.excerpts if each.form in _WEIGHTS))
        return [each for each in found if each.printed or each.missing]

    def match(self) -> Match | None:
        if self.run.candidate.has_guesses or self.run.issue.symptom == "hang":
            return None
        told = [each for each in self.overlaps if each.role != "right"]
        whole = [
            each
            for each in told
            if not each.missing and self._is_telling([found.wanted for found in each.printed])
            if not self.run.is_another_scripts(each.excerpt)
        ]
        if not whole:
            return None if told else self._told_only_in_words()
        heaviest = max(each.weight for each in whole)
        whole = [each for each in whole if each.weight == heaviest]
        is_called_wrong = any(each.role == "wrong" for each in whole)
        if self._lacks_a_quoted_error(is_called_wrong=is_called_wrong):
            return None
        lines = self._in_one_order(whole)
        symptom = self._symptom([each.wanted for each in lines])
        is_alarming = any(each.wanted.is_alarming for each in lines)
        others = [e for e in told if not (is_alarming and self.run.is_another_scripts(e.excerpt))]
        if not is_called_wrong and self._has_a_rival(others, heaviest):
            guess = "is only one of the outputs that the report shows"
        elif not is_alarming and not all(each.is_exact for each in lines):
            guess = "has the reported form, with other random numbers"
        elif is_called_wrong or (is_alarming and (heaviest or _NOT_FINITE.search(symptom.text))):
            guess = ""
        elif not heaviest or all(each.excerpt.post for each in whole):
            guess = "is only mentioned in the report, and not called wrong"
        elif not self._has_the_last_result(lines):
            guess = "is not the script's last result"
        else:
            # A paste of a run that went well looks no different, unless another was expected.
            expected = (each for each in self.overlaps if each.role == "right")
            is_unexpected = any(
                e.missing or not all(f.is_exact for f in e.printed) for e in expected
            )
            guess = "" if is_unexpected else "is pasted in the report, and not called wrong"
        return Match(symptom, symptom.text, guess)

    @property
    def contradicts_the_report(self) -> bool:
        """The report pastes an output as its author's, and the run printed another."""
        pasted = [each for each in self.overlaps if each.weight and each.role != "right"]
        return bool(pasted) and all(each.missing for each in pasted)

    def _has_the_last_result(self, lines: Sequence[Finding]) -> bool:
        """A paste that stops short of it may be an input, or all that came before a hang."""
        if self.run.record.observation.timed_out_after is not None:
            return False
        results = [each for each in self._own_lines if self._is_telling([each])]
        return not results or results[-1].text in {each.printed for each in lines}

    @cached_property
    def _own_lines(self) -> list[Line]:
        """The last that the script's own code printed as results."""
        own = "\n".join(output_of(self.run.record).texts.values())[-_END_OF_THE_OUTPUT:]
        lines = self.run.record.observation.output[-_END_OF_THE_OUTPUT:].split("\n")
        order = {text.strip(): at for at, text in enumerate(lines)}
        return sorted(lines_of(own), key=lambda e: order.get(e.text.split("\n")[-1].strip(), -1))

    @cached_property
    def _source(self) -> str:
        return code_of(each.encode(errors="replace") for each in self.run.script.sources.values())

    @cached_property
    def _lines(self) -> PrintedLines:
        return PrintedLines(self.run.record, self.run.tolerance, is_random=self._is_random)

    @cached_property
    def _is_random(self) -> bool:
        return bool(_DRAWS.search(self._source))

    @cached_property
    def _messages(self) -> dict[str, bool]:
        """The script's own texts, each with whether its printing depends on a result."""
        found = messages_in(self.run.script.text.encode(errors="replace"))
        return {each.text: each.is_conditional for each in found if re.search(r"\w\w", each.text)}

    @cached_property
    def _about_the_machine(self) -> set[str]:
        """The labels of what it prints about its versions and devices."""
        results = output_of(self.run.record).places
        others = (each for each in self.run.record.observation.printed if each.code not in results)
        return {Line(text).label for each in others for text in each.texts[:1]} - {""}

    def _overlap(self, excerpt: Excerpt) -> Overlap:
        lines = [
            each
            for each in lines_of(_TRACEBACK.sub("", excerpt.text))
            if each.tokens and not _CHATTER.match(each.bare)
            if each.label not in self._about_the_machine
        ]
        # Ranks, replicas and loops repeat a line as often as their author's machine had them.
        lines = [
            *{(each.text if each.label else at): each for at, each in enumerate(lines)}.values()
        ]
        weight, role = _WEIGHTS[excerpt.form], excerpt.role
        if excerpt.form == "prose":  # which may hold output with no fence
            lines = [
                e for e in lines if "`" not in e.bare and (e.has_a_value or self._is_its_own(e))
            ]
            unfenced = [e for e in self._lines.find(lines) if e.is_printed or self._is_missed(e)]
            if lines := [each.wanted for each in unfenced]:
                weight = _WEIGHTS["block"]
            elif values := [*self._values_in_sentences(excerpt.text)]:
                wrong = [line for line, is_wrong in values if is_wrong]
                lines, role = wrong or [line for line, _ in values], "wrong" if wrong else role
        findings = self._lines.find(lines)
        if not weight:  # a sentence's number may be about anything
            findings = [each for each in findings if each.is_exact or not each.is_printed]
        is_raised = excerpt in self.raised
        missing = (each for each in findings if not each.is_printed and self._is_missed(each))
        return Overlap(
            excerpt,
            [each for each in findings if each.is_printed],
            [each for each in missing if not (is_raised and _is_an_error(each.wanted))],
            weight,
            role,
        )

    def _values_in_sentences(self, text: str) -> Iterator[tuple[Line, bool]]:
        """With whether its sentence calls each wrong. One that the script has too is an input."""
        for span in _IN_A_SENTENCE.finditer(text):
            line = Line(span[1] or span[2])
            if not (_A_RESULT.match(line.text) and line.has_a_value):
                continue
            if phrases.is_wished_at(text, span.start()):
                continue
            is_wrong = phrases.is_called_wrong_at(text, *span.span())
            if is_wrong or "".join(line.text.split()) not in self._unspaced_source:
                yield line, is_wrong

    @cached_property
    def _unspaced_source(self) -> str:
        return "".join(self._source.split())

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        return tuple(self._messages)

    def _is_its_own(self, line: Line) -> bool:
        return line.bare.startswith(self._openings)

    def _is_missed(self, finding: Finding) -> bool:
        """Any other line is a log, or its author's remark."""
        line = finding.wanted
        if line.is_a_measurement and not line.has_a_value:
            return False
        if self._is_its_own(line):
            return True
        is_a_value = line.has_a_value and _A_RESULT.match(line.bare)
        return bool(finding.has_a_counterpart or is_a_value) and not phrases.is_a_wish(line.label)

    def _is_telling(self, printed: Sequence[Line]) -> bool:
        """Whether it holds a result. Beside a cost, any other value is only its setting."""
        lines = [each for each in printed if self._messages.get(each.bare, True)]
        if self._is_about_a_cost:
            return any(each.is_alarming and not each.gives_a_difference for each in lines)
        if any(each.is_a_measurement and each.label for each in lines):
            return any(each.is_alarming or "tensor(" in each.text for each in lines)
        return any(each.has_a_value or self._is_its_own(each) or not each.label for each in lines)

    @cached_property
    def _is_about_a_cost(self) -> bool:
        symptom, title = self.run.issue.symptom, self.run.issue.title
        is_titled = symptom and (not title or complaints.SILENT[symptom].search(title))
        return bool(is_titled or (symptom and _MEASURES.search(self._source)))

    def _lacks_a_quoted_error(self, *, is_called_wrong: bool) -> bool:
        """What a script prints before its error is no bug."""
        unmet = [each for each in self.run.excerpts if each.complaint and each not in self.raised]
        is_its_own = any(e.form == "block" and not self.run.is_another_scripts(e) for e in unmet)
        return is_its_own or (bool(unmet) and not is_called_wrong and not self.raised)

    def _has_a_rival(self, told: Sequence[Overlap], weight: int) -> bool:
        """Another output that could be the complaint, with ours as its control."""
        torch = self.run.record.setup.stack.torch
        return any(
            sum(missing.has_a_counterpart for missing in each.missing) * 2 >= len(each.missing)
            or self.run.is_another_scripts(each.excerpt)
            or each.printed  # the same script, run in another way
            for each in told
            if each.missing and each.weight >= weight and is_same(each.excerpt.release, torch)
        )

    def _in_one_order(self, whole: Sequence[Overlap]) -> list[Finding]:
        """Those of every excerpt, as far as one run prints them one after the other."""
        together = self._lines.find([each.wanted for part in whole for each in part.printed])
        return [each for each in together if each.is_printed]

    def _told_only_in_words(self) -> Match | None:
        """The report pastes nothing, and says what the script's own comparison or nan shows."""
        run = self.run
        if run.complaints or run.issue.symptom or not run.may_be_guessed_at:
            return None
        differs = next(filter(_SAYS_THAT_THEY_DIFFER.search, complaints.facts_in(run.excerpts)), "")
        makes_a_nan = re.search(r"(?i)\bnans?\b", run.issue.title) and not re.search(
            r"'-?nan'|\.nan\b", self._source
        )
        # An earlier one may be a control.
        compared = [
            t for (code, _), t in output_of(run.record).texts.items() if _COMPARES.search(code)
        ]
        for line in lines_of("".join(compared[-1:]))[-1:] if differs else ():
            if re.search(r"\bFalse\W*$", line.text):
                return Match(self._symptom([line]), differs)
        for line in self._own_lines[-1:] if makes_a_nan else ():
            if re.search(r"\bnan\b", line.text.removeprefix(line.label)):
                return Match(self._symptom([line]), run.issue.title)
        return None

    def _symptom(self, lines: Sequence[Line]) -> PastedOutput:
        doubt, seen = doubt_about(self.run.record, False), self.run.record.observation
        goes_on = (
            doubt and doubt.kind in _ENDINGS_THAT_UNDO_NOTHING and not failures.has_crashed(seen)
        )
        chosen = [each for each in self._messages if self._messages[each]]
        return PastedOutput(
            "\n".join(each.text for each in lines),
            self.run.tolerance,
            self._is_random,
            frozenset(e.text for e in lines if _is_an_error(e) or e.bare.startswith(tuple(chosen))),
            doubt.kind if doubt and goes_on else None,
        )


def _is_an_error(line: Line) -> bool:
    return bool(re.search(r"[a-z](Error|Exception)\b", line.text))
