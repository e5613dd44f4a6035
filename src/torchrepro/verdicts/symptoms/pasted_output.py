"""The bug is the output that its report pasted. No good release is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from torchrepro.errors import UsageError
from torchrepro.evidence.records import Record
from torchrepro.text import one_line
from torchrepro.verdicts.blind_spots import printed_cpu_values
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.symptoms.differences import output_of
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence
from torchrepro.verdicts.symptoms.tokens import (
    DEFAULT_TOLERANCE,
    NOISE,
    Token,
    alike,
    all_alike,
    tokens_of,
)

_DISTINCTIVE = 4  # tokens


@dataclass(frozen=True)
class PastedOutput(Symptom):
    """`text` is what the script printed for its reporter, whole or in part, and nothing else.

    It is absent only where the script prints the same form with other values, and those values
    cannot be put down to random draws. Its runs must be watched.
    """

    text: str
    tolerance: float = DEFAULT_TOLERANCE
    name = "output"

    def __post_init__(self) -> None:
        if not _telling(tokens_of(self.text)):
            raise UsageError(
                "The pasted output holds only timings, versions or the like. Give --good with a "
                "release that works."
            )

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        seen, wanted = record.observation, _telling(tokens_of(self.text))
        # The stream has the prints in their order, and the script's own have no warnings between.
        prints = [*output_of(record).texts.values()]
        own = "\n".join(prints)
        windows = [*_windows(wanted, prints), *_windows(wanted, seen.output.split("\n"))]
        quoted = f'"{one_line(self.text, 150)}"'
        if any(all_alike(wanted, window, self.tolerance) for window in windows):
            return Reading(True, f"it prints what was reported: {quoted}", may_rest_on_values=True)
        if seen.draws and any(self._same_but_for_draws(wanted, window) for window in windows):
            if all(each.is_finite for each in wanted):
                return Doubt(
                    DoubtKind.CHANCE,
                    "it prints other numbers than were reported, but it draws random ones; "
                    "give --good with a release that works",
                )
            words = f"it prints nan or inf where the report has: {quoted}"
            return Reading(True, words, may_rest_on_values=True)
        instead = f'it prints "{one_line(own, 150)}"' if own else "it prints nothing"
        words = f"{instead}, where the report has {quoted}"
        if not windows:
            return Doubt(DoubtKind.OTHER_SYMPTOM, words)
        if seen.printed_rest or seen.omitted_bytes:
            return Doubt(DoubtKind.OUTPUT_CUT, words)
        return silence(words, printed_cpu_values(seen))

    def _same_but_for_draws(self, wanted: Sequence[Token], window: Sequence[Token]) -> bool:
        def could_be_drawn(token: Token) -> bool:
            return token.value is not None and token.is_finite and not token.is_a_truth

        pairs = zip(wanted, window, strict=True)
        return all(
            alike(a, b, self.tolerance) or (could_be_drawn(a) and could_be_drawn(b))
            for a, b in pairs
        )


def _telling(tokens: Sequence[Token]) -> list[Token]:
    """A small number that was pasted means itself, and not any that is near zero."""
    return [replace(each, has_no_floor=True) for each in tokens if each != NOISE]


def _windows(wanted: list[Token], texts: Sequence[str]) -> list[list[Token]]:
    """The stretches that have the same words, and numbers in the same places.

    A few tokens could be part of anything, so they must be all that their lines hold.
    """
    lines = [_telling(tokens_of(text)) for text in texts]
    tokens, ends = [token for line in lines for token in line], {0, *accumulate(map(len, lines))}
    sought, found = ([t.word if t.value is None else "" for t in each] for each in (wanted, tokens))
    spans = ((i, i + len(sought)) for i, word in enumerate(found) if word == sought[0])
    return [
        tokens[start:end]
        for start, end in spans
        if found[start:end] == sought and (len(sought) >= _DISTINCTIVE or {start, end} <= ends)
    ]
