"""The numbers that a script prints, as series, and where two runs' series part."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from torchrepro.evidence.records import Printed, Record
from torchrepro.verdicts.symptoms.tokens import NOISE, Token, tokens_of, versions_in

Key = tuple[str, tuple[str, ...], int]  # the statement, the words of its line, and which number
_WORDS_IN_A_NAME = 3
_NO_NAME = ("tensor", "array", "[", "]")


@dataclass(frozen=True)
class Series:
    name: str  # the words before its number
    line: str  # that prints it, as file.py:12
    counter: str  # the words before the number that counts its steps
    steps: tuple[float, ...]
    tokens: tuple[Token, ...]

    @property
    def values(self) -> list[float]:
        return [each.value or 0.0 for each in self.tokens]

    @property
    def is_of_fractions(self) -> bool:
        return any(each.decimals is not None or not each.is_finite for each in self.tokens)


Printout = Mapping[Key, Series]  # of one run


@dataclass(frozen=True)
class Parting:
    key: Key
    series: Series  # the longer of the two
    position: int
    values: tuple[float | None, float | None]  # None where a run printed no more

    @property
    def step(self) -> float:
        return self.series.steps[self.position]


def printout_of(record: Record) -> Printout:
    versions = versions_in(record)
    return dict(pair for each in record.observation.printed for pair in _series_in(each, versions))


def _series_in(printed: Printed, versions: Collection[str]) -> Iterator[tuple[Key, Series]]:
    by_form: defaultdict[tuple[str, ...], list[tuple[Token, ...]]] = defaultdict(list)
    for line in (line for text in printed.texts for line in text.split("\n")):
        tokens = tokens_of(line, versions)
        by_form[tuple(each.word if each.value is None else "" for each in tokens)].append(tokens)
    for form, lines in by_form.items():
        numbers = {at: [each[at] for each in lines] for at, word in enumerate(form) if not word}
        counter = next((at for at, column in numbers.items() if _counts(column)), None)
        steps: tuple[float, ...] = (*range(1, len(lines) + 1),)
        if counter is not None:  # it may count something else, so it is compared too, but last
            numbers[counter] = numbers.pop(counter)
            steps = tuple(each.value or 0 for each in numbers[counter])
        unit = "print" if counter is None else _name(form, counter, "step")
        for at, column in numbers.items():
            if not all(each.is_a_version for each in column):
                series = Series(_name(form, at, "value"), printed.place, unit, steps, (*column,))
                yield (printed.code, form, at), series


def _counts(column: Sequence[Token]) -> bool:
    is_whole = all(each.decimals is None and each.is_finite for each in column)
    rises = all((a.value or 0) < (b.value or 0) for a, b in pairwise(column))
    return is_whole and rises and len(column) > 1


def _name(form: Sequence[str], position: int, otherwise: str) -> str:
    words: list[str] = []
    for word in reversed(form[:position]):
        if word in ("", NOISE.word) or len(words) == _WORDS_IN_A_NAME:
            break
        words += [word] if word not in _NO_NAME else []
    return " ".join(reversed(words)) or otherwise


def partings(one: Printout, other: Printout, tolerance: float) -> list[Parting]:
    """For each series that differs. The one that does so earliest in the run comes first."""
    found, other = [], _paired_with(one, other)
    for key in {**one, **other}:
        ours, theirs = (side[key].tokens if key in side else () for side in (one, other))
        longer = one[key] if len(ours) >= len(theirs) else other[key]
        if not (ours and theirs) and not longer.is_of_fractions:
            continue  # a remark that only one release makes
        for position, (a, b) in enumerate(zip_longest(ours, theirs)):
            if not (a and b and _agree(a, b, tolerance)):
                found.append(
                    Parting(key, longer, position, (a.value if a else None, b.value if b else None))
                )
                break
    return sorted(found, key=lambda each: (each.position + 1) / len(each.series.tokens))


def _paired_with(one: Printout, other: Printout) -> Printout:
    """Where a statement words its line otherwise, its numbers are paired in their order."""
    unpaired, paired = [key for key in one if key not in other], {}
    for key, series in other.items():
        twin = None if key in one else next((e for e in unpaired if e[0] == key[0]), None)
        if twin:
            unpaired.remove(twin)
        paired[twin or key] = series
    return paired


def _agree(one: Token, other: Token, tolerance: float) -> bool:
    a, b = one.value or 0.0, other.value or 0.0
    if not (one.is_finite and other.is_finite):
        return str(a) == str(b)
    if not tolerance or one.decimals is None or other.decimals is None:
        return a == b
    # Values that all but agree may round to neighbouring figures. In a short number, that counts.
    digit = 10.0 ** -max(one.decimals, other.decimals)
    rounding = 1.01 * digit if one.decimals and min(abs(a), abs(b)) >= 100 * digit else 0
    return math.isclose(a, b, rel_tol=tolerance, abs_tol=rounding)
