"""Where the prints of two sides differ by more than the runs of each side do among themselves."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from torchrepro.evidence.records import Record
from torchrepro.verdicts.symptoms.tokens import (
    NOISE,
    Token,
    alike,
    all_alike,
    settings_in,
    tokens_of,
    versions_in,
)

Key = tuple[str, int]  # a statement's code, and which of its prints
SideName = Literal["good", "bad"]

# Statements that describe the stack, the machine or torch's internals, and not a result.
_ABOUT_THE_STACK = re.compile(
    r"\btorch\.version\b|\.version\(|\bsys\.(version|executable|path|modules|getsizeof)|__config__"
    r"|\bplatform\.|__file__|_env_info|get_(num_\w*threads|device_\w+|arch_list)|\bos\.environ\b(?![.\[])"
    r"|__version__\W+split|\bis_available\(|\.(\w+_)?graph(_for)?\b|\.code\b|\.table\(|key_averages"
    r"|memory_(info|summary|stats)|getrusage|\bdir\(|\bhash\(|\bid\("
)
_ABOUT_CUDA_MEMORY = re.compile(r"memory_(allocated|reserved|cached)")
_PROPERTIES = {"dtype", "device", "grad_fn", "requires_grad", "[", "]"}


@dataclass(frozen=True)
class Output:
    """One run's prints."""

    tokens: dict[Key, tuple[Token, ...]]
    texts: dict[Key, str]
    places: dict[str, str]
    is_cut: bool


def output_of(record: Record, *, closely: bool = False, exactly: bool = False) -> Output:
    """`closely` keeps all that could be a result. `exactly` gives small numbers no allowance."""
    seen, versions = record.observation, frozenset(versions_in(record))
    results = [each for each in seen.printed if _prints_a_result(each.code, closely)]
    texts = {(each.code, n): text for each in results for n, text in enumerate(each.texts)}
    tokens = {key: _cached_tokens(text, versions, closely=closely) for key, text in texts.items()}
    if exactly:
        tokens = {key: tuple(map(_without_a_floor, each)) for key, each in tokens.items()}
    places = {each.code: each.place for each in results}
    return Output(tokens, texts, places, bool(seen.printed_rest))


def _without_a_floor(token: Token) -> Token:
    return token if token.value is None else replace(token, has_no_floor=True)


def _prints_a_result(code: str, closely: bool) -> bool:
    if not closely:
        return not (_ABOUT_THE_STACK.search(code) or _ABOUT_CUDA_MEMORY.search(code))
    return not _ABOUT_THE_STACK.search(code) or not all(
        map(_ABOUT_THE_STACK.search, _values_in(code))
    )


def _values_in(code: str) -> list[str]:
    """The code of each value that a call prints."""
    try:
        call = getattr(ast.parse(code).body[0], "value", None)
    except SyntaxError:  # only its start is kept
        return []
    arguments = getattr(call, "args", [])
    parts = (part for each in arguments for part in getattr(each, "values", [each]))
    return [ast.unparse(each) for each in parts if not isinstance(each, ast.Constant)]


_cached_settings = lru_cache(maxsize=20_000)(settings_in)
_cached_tokens = lru_cache(maxsize=20_000)(tokens_of)


@dataclass(frozen=True)
class Trait:
    """Something that can be read off one print."""

    key: Key
    kind: Literal["length", "token", "finite", "equals", "setting"]
    index: int = 0
    twin: tuple[Key, int] | None = None  # the number that it equals, or does not
    name: str = ""  # of a setting

    def read(self, output: Output, tolerance: float) -> Token | None:
        """None when this run has no such thing."""
        tokens = output.tokens.get(self.key)
        if self.kind == "length":
            return Token(value=-1 if tokens is None else len(tokens))
        if self.kind == "setting":
            return _cached_settings(output.texts.get(self.key, "")).get(self.name)
        if tokens is None or self.index >= len(tokens):
            return None
        if self.kind == "finite":
            return Token(value=all(each.is_finite for each in tokens))
        if self.twin is None:
            return tokens[self.index]
        twin = Trait(self.twin[0], "token", self.twin[1]).read(output, tolerance)
        return twin and Token(value=alike(tokens[self.index], twin, tolerance))


@dataclass(frozen=True)
class Difference:
    """One side always has the same value here, and the other never has that value."""

    trait: Trait
    good: Token | None  # None where it varies
    bad: Token | None

    def side_of(self, output: Output, tolerance: float) -> SideName | None:
        if (value := self.trait.read(output, tolerance)) is None:
            return None
        if self.good and alike(value, self.good, tolerance):
            return "good"
        if self.bad and alike(value, self.bad, tolerance):
            return "bad"
        return "good" if self.good is None else "bad" if self.bad is None else None


def differences(
    good: Sequence[Output], bad: Sequence[Output], tolerance: float
) -> list[Difference]:
    found = []
    for trait in _traits(good, bad, tolerance):
        sides = [[trait.read(run, tolerance) for run in side] for side in (good, bad)]
        ours, theirs = ([value for value in side if value] for side in sides)
        if len(ours + theirs) < len(good) + len(bad):
            continue
        if not any(alike(one, other, tolerance) for one in ours for other in theirs):
            steady = [_steady(values, tolerance) for values in (ours, theirs)]
            found += [Difference(trait, *steady)] if any(steady) else []
    return found


def count_noise(runs: Sequence[Output], tolerance: float) -> int:
    """The values of the first run that say nothing: timings and the like, and those of chance."""
    count = 0
    for key, tokens in runs[0].tokens.items():
        others = [run.tokens.get(key, ()) for run in runs[1:]]
        count += sum(
            token == NOISE
            or any(
                index >= len(each) or not alike(token, each[index], tolerance) for each in others
            )
            for index, token in enumerate(tokens)
        )
    return count


def _steady(values: Sequence[Token], tolerance: float) -> Token | None:
    return values[0] if all(alike(values[0], each, tolerance) for each in values) else None


def _traits(good: Sequence[Output], bad: Sequence[Output], tolerance: float) -> Iterator[Trait]:
    runs, aligned = [*bad, *good], []
    # A loop that ends by chance or by the clock prints more in one run than in the next.
    uneven = _printed_unevenly(good) | _printed_unevenly(bad)
    for key in dict.fromkeys(key for run in runs for key in run.tokens):
        prints = [run.tokens[key] for run in runs if key in run.tokens]
        names = _cached_settings(runs[0].texts.get(key, ""))
        yield from (Trait(key, "setting", name=name) for name in names)
        if len(prints) < len(runs):
            if key[0] not in uneven and not any(run.is_cut for run in runs):
                yield Trait(key, "length")
        elif len({*prints}) == 1:
            continue
        elif len({*map(len, prints)}) == 1:
            aligned.append(key)
            yield Trait(key, "finite")
            varying = (
                i
                for i, column in enumerate(zip(*prints, strict=True))
                if {*column[1:]} != {column[0]}
            )
            yield from (Trait(key, "token", index) for index in varying)
        elif not _only_reworded(prints[0], prints[-1], tolerance):
            yield Trait(key, "length")
    for side in (good, bad):
        yield from _twins(side, aligned)


def _printed_unevenly(runs: Sequence[Output]) -> set[str]:
    counts = [Counter(code for code, _ in run.tokens) for run in runs]
    return {code for each in counts for code in each if len({c[code] for c in counts}) > 1}


def _only_reworded(one: Sequence[Token], other: Sequence[Token], tolerance: float) -> bool:
    """The same numbers in the same shape, with more or fewer words around them."""
    cores = [
        [each for each in tokens if each.value is not None or each.word in _PROPERTIES]
        for tokens in (one, other)
    ]
    has_content = bool(cores[0]) or NOISE in (*one, *other)
    return has_content and all_alike(cores[0], cores[1], tolerance)


def _twins(runs: Sequence[Output], keys: Sequence[Key]) -> Iterator[Trait]:
    """Numbers that chance decides, but that equal each other in every run of this side."""
    first_with: dict[tuple[float | None, ...], tuple[Key, int]] = {}
    for key in keys:
        for index, column in enumerate(zip(*(run.tokens[key] for run in runs), strict=True)):
            values = tuple(each.value for each in column)
            if None not in values and len({*values}) > 1 and all(t.is_finite for t in column):
                twin = first_with.setdefault(values, (key, index))
                if twin != (key, index):
                    yield Trait(key, "equals", index, twin)
