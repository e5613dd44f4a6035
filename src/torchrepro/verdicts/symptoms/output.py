"""The bug is something that the script prints, where the good release prints otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from torchrepro.evidence.records import Record
from torchrepro.text import count_of, one_line
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.signatures import Place
from torchrepro.verdicts.symptoms.differences import Difference, Key, Output, output_of
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom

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
            return Reading(False, f"it prints what {self.good} prints")
        if {*sides} == {"bad"}:
            others = len({each.trait.key for each in self.differences}) - 1
            more = f", and {count_of(others, 'more print')} to match" if others else ""
            return Reading(True, self._contrast(self.differences[0], output) + more)
        odd = self.differences[sides.index(None if None in sides else "bad")]
        neither = f"its output is like neither {self.bad}'s nor {self.good}'s"
        return Doubt(DoubtKind.OTHER_SYMPTOM, f"{neither}: {self._contrast(odd, output)}")

    def _contrast(self, difference: Difference, output: Output) -> str:
        trait, rows = difference.trait, {each.key: each for each in self.rows}
        row = rows[trait.key]
        if trait.twin and difference.good:
            does = "agree" if difference.good.value else "differ"
            places = dict.fromkeys([rows[trait.twin[0]].place, row.place])
            return f"values printed at {' and '.join(places)} {does} on {self.good}, and not here"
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
