"""Finding the lines that somebody pasted among those that a run printed."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torchrepro.evidence.records import Record
from torchrepro.verdicts.symptoms.differences import output_of
from torchrepro.verdicts.symptoms.tokens import NOISE, Token, alike, all_alike, tokens_of

_MOST_LINES = 4000  # of a run: half from its start, and half from its end
_LONGEST_VALUE = 200  # lines
_MARK = re.compile(r"^\s*(?:>>>|->|=>|Out ?\[\d*\]:|\[rank\d+\]:)\s*")
_REMARK = re.compile(r"\s(?:#|<-|<=+ |←|⬅|//|\((?:expected|should|wrong|correct)).*", re.DOTALL)
_LABEL = re.compile(
    r"\s*((?:[^\W\d]|\[\w[\w ]*\] )(?:[^:=\[(\n]|\([^()\n]*\)){0,60}?)"
    r"(?: *(?::|=|->) *| +(?=(?:tensor|array|torch\.Size)\())(?=\S)"
)
# Words that are a result, as a number is.
_VALUE_WORD = re.compile(
    r"[\[\]]|None|torch|dtype|device|cpu|cuda|meta|grad_fn|requires_grad|size|bool|nan|inf"
    r"|(?:b?float|u?int|complex)\d+\w*"
)
_A_DIFFERENCE = re.compile(
    r"diff|delta|\berr|_err|mismatch|deviat|discrep|\bgap|\w - \w", re.IGNORECASE
)
_SHOUTS = re.compile(r"\b(FAIL(ED)?|MISMATCH|WRONG)\b")
_BAD_IF_TRUE = re.compile(r"nan|inf\b|mismatch|differ|bug|wrong|corrupt", re.IGNORECASE)
_MOST_MISSES = 10  # after which no more lines of one paste are searched for
_MANY = 1000
_ROUNDING, _GROSS = 1e-5, 0.1

Form = tuple[str, ...]


@dataclass(frozen=True)
class Line:
    """With the further lines of a value whose brackets are still open."""

    text: str

    @cached_property
    def bare(self) -> str:
        """Without a prompt before it, and a remark after it."""
        return _REMARK.sub("", _MARK.sub("", self.text)).strip("` ")

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        return _telling(self.bare)

    @cached_property
    def label(self) -> str:
        found = _LABEL.match(self.bare)
        return " ".join(found[1].split()) if found else ""

    @cached_property
    def value(self) -> tuple[Token, ...]:
        """What follows its label."""
        found = _LABEL.match(self.bare)
        return _telling(self.bare[found.end() :]) if found else self.tokens

    @cached_property
    def has_a_value(self) -> bool:
        return any(_is_a_value(each) and each.word != "torch" for each in self.tokens)

    @cached_property
    def is_a_measurement(self) -> bool:
        return NOISE in tokens_of(self.bare)

    @cached_property
    def is_alarming(self) -> bool:
        """It speaks of a fault whatever the script's random inputs were."""
        truths = [each.value for each in self.tokens if each.is_a_truth]
        if (
            not all(each.is_finite for each in self.tokens)
            or 0 in truths
            or _SHOUTS.search(self.bare)
        ):
            return True
        first = next((each.value for each in self.value if each.value is not None), 0)
        is_large = abs(first) > _ROUNDING
        is_a_difference = self.gives_a_difference and is_large
        return is_a_difference or bool(truths and _BAD_IF_TRUE.search(self.bare))

    @cached_property
    def gives_a_difference(self) -> bool:
        return bool(_A_DIFFERENCE.search(re.split(r"[\[(]\d|(?<!\w)\d", self.bare)[0]))


@dataclass(frozen=True)
class Finding:
    wanted: Line
    printed: str = ""  # the run's line, if it has one
    is_exact: bool = False
    has_a_counterpart: bool = False  # a line with the same words and other values

    @property
    def is_printed(self) -> bool:
        return bool(self.printed)


def lines_of(text: str) -> list[Line]:
    lines, found, start = text.split("\n"), [], 0
    depths = [sum(map(each.count, "([")) - sum(map(each.count, ")]")) for each in lines]
    while start < len(lines):
        end, depth = start + 1, depths[start]
        while depth > 0 and end < min(len(lines), start + _LONGEST_VALUE):
            end, depth = end + 1, depth + depths[end]
        end = start + 1 if depth > 0 else end
        found.append(Line("\n".join(lines[start:end]).strip()))
        start = end
    return [each for each in found if each.text]


class PrintedLines:
    """One run's. `is_random` says that other draws may have given its author other numbers."""

    def __init__(self, record: Record, tolerance: float, *, is_random: bool) -> None:
        # The stream has the prints in their order, and the script's own have no warnings between.
        texts = [record.observation.output, "\n".join(output_of(record).texts.values())]
        self._orders = [_Order(lines_of(_both_ends(each))) for each in texts]
        self._tolerance, self._is_random = tolerance, is_random

    def find(self, wanted: Sequence[Line]) -> list[Finding]:
        found = ([*self._in_order(wanted, each)] for each in self._orders)
        return max(found, key=lambda findings: sum(each.is_printed for each in findings))

    def _in_order(self, wanted: Sequence[Line], order: "_Order") -> Iterator[Finding]:
        """A label tells a line from the others, and without one only its place does."""
        used, after, misses = set[int](), -1, 0
        for line in wanted:
            pairs = order.like(line, after) if misses < _MOST_MISSES else ()
            free = (each for each in pairs if each[0] not in used)
            if found := next((each for each in free if self._agree(line, *each[1:])), None):
                used.add(after := found[0])
                yield Finding(line, order.lines[after].text, all_alike(*found[1:], self._tolerance))
            else:
                has_a_counterpart = order.has_a_counterpart(line)
                misses += has_a_counterpart
                yield Finding(line, has_a_counterpart=has_a_counterpart)

    def _agree(self, line: Line, wanted: Sequence[Token], printed: Sequence[Token]) -> bool:
        return all(
            alike(one, other, self._tolerance) or self._could_be(line, one, other)
            for one, other in zip(wanted, printed, strict=True)
        )

    def _could_be(self, line: Line, one: Token, other: Token) -> bool:
        """On another machine or from other draws."""
        if one.value is None or other.value is None or one.is_a_truth or other.is_a_truth:
            return False
        if not (one.is_finite and other.is_finite):
            return self._is_random and one.is_finite == other.is_finite
        small, large = sorted([abs(one.value), abs(other.value)])
        if line.gives_a_difference and (line.label or one.decimals is not None):
            is_of_its_size = small > _ROUNDING and (large <= 10 * small or small > _GROSS)
            return is_of_its_size or large <= _ROUNDING
        is_rounding = large <= _ROUNDING and None not in (one.decimals, other.decimals)
        is_a_count = small >= _MANY and large <= 2 * small
        is_a_fraction = small > 0 and None not in (one.decimals, other.decimals)
        return self._is_random and (is_a_count or is_a_fraction or is_rounding)


class _Order:
    """Printed lines, by the form of each and of its value."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self._labels = {each.label for each in lines}
        self._whole: dict[Form, list[int]] = defaultdict(list)
        self._values: dict[Form, list[int]] = defaultdict(list)
        for at, line in enumerate(lines):
            self._whole[_form(line.tokens)].append(at)
            self._values[_form(line.value)].append(at)
        with_values = [each for each in lines if each.has_a_value]
        self._words = {_words(part) for each in with_values for part in (each.tokens, each.value)}

    def like(
        self, wanted: Line, after: int
    ) -> Iterator[tuple[int, Sequence[Token], Sequence[Token]]]:
        """Where each stands, and the tokens to compare. Authors add labels, and leave them out."""

        def following(places: Sequence[int]) -> Iterator[int]:
            start = bisect(places, after)
            for index in range(start, len(places) + (start if wanted.label else 0)):
                yield places[index % len(places)]

        for at in following(self._whole.get(_form(wanted.tokens), ())):
            yield at, wanted.tokens, self.lines[at].tokens
        if self._has_no_label_of_the_scripts(wanted):
            for at in following(self._values.get(_form(wanted.value), ())):
                yield at, wanted.value, self.lines[at].value

    def has_a_counterpart(self, wanted: Line) -> bool:
        parts = [wanted.tokens, *[wanted.value] * self._has_no_label_of_the_scripts(wanted)]
        return wanted.has_a_value and any(_words(each) in self._words for each in parts)

    def _has_no_label_of_the_scripts(self, line: Line) -> bool:
        is_foreign = not line.label or line.label not in self._labels
        return is_foreign and any(map(_is_a_value, line.value))


def _both_ends(text: str) -> str:
    lines = text.split("\n")
    lines[_MOST_LINES // 2 : max(len(lines) - _MOST_LINES // 2, 0)] = []
    return "\n".join(lines)


def _telling(text: str) -> tuple[Token, ...]:
    """A small number that was pasted means itself, and not any that is near zero."""
    return tuple(replace(each, has_no_floor=True) for each in tokens_of(text) if each != NOISE)


def _is_a_value(token: Token) -> bool:
    return token.value is not None or bool(_VALUE_WORD.fullmatch(token.word))


def _form(tokens: Sequence[Token]) -> Form:
    return tuple(each.word if each.value is None else "" for each in tokens)


def _words(tokens: Sequence[Token]) -> Form:
    return tuple(dict.fromkeys(each.word for each in tokens if not _is_a_value(each)))
