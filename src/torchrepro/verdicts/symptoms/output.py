"""The bug is something that the script prints, where the good release prints otherwise."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from torchrepro.evidence.records import Record
from torchrepro.text import count_of, one_line
from torchrepro.verdicts.blind_spots import printed_cpu_values
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.signatures import Place
from torchrepro.verdicts.symptoms.differences import Difference, Key, Output, output_of
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom, silence
from torchrepro.verdicts.symptoms.tokens import all_alike, tokens_of

_DEVICE = re.compile(r",\s*device='cuda:\d+'")
_QUOTED = 70  # characters of each side, in a reason


@dataclass(frozen=True)
class Row:
    """A print that differs. A side that lacks it has None."""

    key: Key
    place: str
    bad: str | None
    good: str | None


@dataclass(frozen=True)
class OutputSymptom(Symptom):
    differences: tuple[Difference, ...]
    rows: tuple[Row, ...]
    bad: str  # the sides' names
    good: str
    tolerance: float
    name = "output"

    def in_smaller_script(self, places: tuple[Place, ...]) -> Symptom:
        """One print that differs is enough."""
        first = self.differences[0].trait.key
        kept = tuple(each for each in self.differences if each.trait.key == first)
        return replace(self, differences=kept)

    def in_clean_run(self, record: Record) -> Reading | Doubt:
        output = output_of(record)
        sides = [each.side_of(output, self.tolerance) for each in self.differences]
        if {*sides} == {"good"}:
            return silence(
                f"it prints what {self.good} prints", printed_cpu_values(record.observation)
            )
        if {*sides} == {"bad"}:
            others = len({each.trait.key for each in self.differences}) - 1
            more = f", and {count_of(others, 'more print')} to match" if others else ""
            words = self.contrast(self.differences[0], output) + more
            return Reading(True, words, may_rest_on_values=True)
        odd = self.differences[sides.index(None if None in sides else "bad")]
        neither = f"its output is like neither {self.bad}'s nor {self.good}'s"
        return Doubt(DoubtKind.OTHER_SYMPTOM, f"{neither}: {self.contrast(odd, output)}")

    def is_gone_on_the_cpu(self, control: Record) -> bool:
        """Its prints name no device and their code was changed, so they are found by place."""
        output = output_of(control)
        texts = {(output.places[code], n): text for (code, n), text in output.texts.items()}
        pairs = [(texts.get((row.place, row.key[1]), ""), row.good or "") for row in self.rows]
        return all(
            all_alike(tokens_of(here), tokens_of(_DEVICE.sub("", good)), self.tolerance)
            for here, good in pairs
        )

    def contrast(self, difference: Difference, output: Output) -> str:
        trait, rows = difference.trait, {each.key: each for each in self.rows}
        row = rows[trait.key]
        if trait.twin and difference.good:
            does = "agree" if difference.good.value else "differ"
            places = dict.fromkeys([rows[trait.twin[0]].place, row.place])
            return f"values printed at {' and '.join(places)} {does} on {self.good}, and not here"
        if trait.name and difference.good and difference.bad:
            here, there = difference.bad.word, difference.good.word
            return f"{row.place} prints {trait.name} as {here} where {self.good} prints {there}"
        here, there = _excerpts(output.texts.get(trait.key), row.good)
        return f"{row.place} prints {here} where {self.good} prints {there}"


def rows_of(found: Sequence[Difference], bad: Output, good: Output) -> tuple[Row, ...]:
    keys: list[Key] = []
    for trait in (each.trait for each in found):
        keys += [trait.twin[0], trait.key] if trait.twin else [trait.key]
    places = good.places | bad.places
    return tuple(
        Row(key, places.get(key[0], ""), bad.texts.get(key), good.texts.get(key))
        for key in dict.fromkeys(keys)
    )


def _excerpts(*texts: str | None) -> list[str]:
    """Each from a little before the first character in which they differ."""
    lines = [one_line(text or "", 1_000_000) for text in texts]
    shared = next((i for i, (a, b) in enumerate(zip_longest(*lines)) if a != b), 0)
    start = shared - _QUOTED // 2 if shared > _QUOTED - 20 else 0
    return [
        "nothing" if text is None else f'"{"..." * bool(start)}{one_line(line[start:], _QUOTED)}"'
        for text, line in zip(texts, lines, strict=True)
    ]
