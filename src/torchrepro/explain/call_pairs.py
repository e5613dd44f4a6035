"""Lining up two runs' calls, and following the symptom back to the call that began to differ."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest

from torchrepro.evidence.records import Call, Value

_ROUNDING = {"float16": 1e-2, "bfloat16": 5e-2}
_USUAL_ROUNDING = 1e-4
_ONLY_READ = ("print", ".item", ".tolist", ".numpy", ".__repr__", ".__format__")
SAME, STRIDES, ROUNDING, OTHER_VALUES, OTHER_FORM, OTHER_END = range(6)  # ever further apart


@dataclass(frozen=True)
class Pair:
    """The same call on both sides. The good side may not have made it."""

    bad: Call
    good: Call | None
    is_warning_the_bug: Callable[[str], object] = lambda warning: False
    is_guessed: bool = False  # it is the last to differ before the symptom, and no data leads there
    counts_draws: bool = False

    @cached_property
    def inputs_apart(self) -> int:
        if not self.good:
            return SAME
        has_ended = None not in (self.bad.outputs, self.good.outputs)
        # A backward step that failed did not get to tell of its incoming gradients.
        shared = None if has_ended else min(len(self.bad.inputs), len(self.good.inputs))
        return _apart(self.bad.inputs[:shared], self.good.inputs[:shared])

    @cached_property
    def results_apart(self) -> int:
        bad, good = self.bad, self.good
        if good is None:
            return SAME if bad.outputs is not None else OTHER_END
        if bad.outputs is None or good.outputs is None:
            return SAME if (bad.outputs, bad.error) == (good.outputs, good.error) else OTHER_END
        if any(map(self.is_warning_the_bug, {*bad.warnings} - {*good.warnings})):
            return OTHER_END
        apart = _apart(bad.outputs, good.outputs)
        is_chance = self.is_by_chance and not self.counts_draws
        return SAME if STRIDES < apart < OTHER_FORM and is_chance else apart

    @property
    def is_by_chance(self) -> bool:
        return self.bad.by_chance or bool(self.good and self.good.by_chance)

    @property
    def differs(self) -> bool:
        return max(self.inputs_apart, self.results_apart) > STRIDES

    @property
    def is_certain(self) -> bool:
        """Both sides are seen to give it the same values."""
        is_unread = any("[" in each.form and each.checksum is None for each in self.bad.inputs)
        return self.good is not None and self.inputs_apart <= STRIDES and not is_unread


def paired(
    bad: Sequence[Call], good: Sequence[Call], is_warning_the_bug: Callable[[str], object]
) -> list[Pair]:
    """One for each call of the bad side. A release's Python may make other calls on the way."""
    bad, good = _with_their_errors(bad), _with_their_errors(good)
    keys = [[(each.place, each.name) for each in side] for side in (bad, good)]
    start = next(
        (at for at, (a, b) in enumerate(zip(*keys, strict=False)) if a != b), min(map(len, keys))
    )
    partners = dict(enumerate(good[:start]))
    matcher = SequenceMatcher(None, keys[0][start:], keys[1][start:], autojunk=False)
    for here, there, size in matcher.get_matching_blocks():
        partners |= {start + here + at: good[start + there + at] for at in range(size)}
    return [Pair(call, partners.get(at), is_warning_the_bug) for at, call in enumerate(bad)]


def origins(
    pairs: Sequence[Pair], place: str | None, is_the_bug: Callable[[Call], bool]
) -> list[Pair]:
    """The calls at which the difference may begin, the likeliest first.

    The symptom shows at `place`, or in a call that `is_the_bug`. A difference that does not lead
    there is another change between the releases, and is left out.
    """
    if not (sink := _sink(pairs, place, is_the_bug)):
        return []
    leading = sorted(_leading_to(sink, pairs), key=lambda pair: pair.bad.number)
    enclosing = {each.bad.within for each in leading if each.results_apart}
    # What differs more than its arguments do may be the change, if its own script confirms that.
    found = [each for each in leading if each.results_apart > each.inputs_apart]
    if all(each.results_apart == STRIDES for each in found):
        return _after_other_draws(leading)

    def doubt(pair: Pair) -> tuple[bool, ...]:
        is_outer = pair.bad.number in enclosing
        return pair.results_apart <= ROUNDING, pair.is_guessed, is_outer, pair.is_certain

    return sorted(found, key=doubt)


def _after_other_draws(leading: Sequence[Pair]) -> list[Pair]:
    """Other draws make all that follows differ, and only a call's own script can tell more.

    A draw is itself the change when the script does nothing but read it.
    """
    working = [each for each in leading if each.differs or each.is_by_chance]
    working = [each for each in working if not each.bad.name.endswith(_ONLY_READ)]
    if len(working) == 1 and working[0].is_by_chance and working[0].is_certain:
        return [replace(working[0], counts_draws=True)]
    return [each for each in working if each.results_apart and not each.is_by_chance]


def _sink(
    pairs: Sequence[Pair], place: str | None, is_the_bug: Callable[[Call], bool]
) -> Pair | None:
    differing = [each for each in pairs if each.differs]
    if failing := [each for each in differing if is_the_bug(each.bad)]:
        return failing[-1]
    differing = [each for each in differing if each.good]
    there = [each for each in differing if each.bad.place == place]
    if prints := [each for each in there if each.bad.name == "print"]:
        return prints[0]
    last = max((each.bad.number for each in pairs if each.bad.place == place), default=math.inf)
    sink = next((each for each in reversed(there or differing) if each.bad.number <= last), None)
    # The good side's refusal ends its run, so nothing after that has a partner.
    is_refused = (
        sink
        and sink.good
        and sink.good.error
        and not any(each.good for each in pairs if each.bad.number > sink.bad.number)
    )
    return sink and replace(sink, is_guessed=not (there or is_refused))


def _leading_to(sink: Pair, pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Back through the arguments that differ, and into modules and backward passes."""
    makers: dict[tuple[str, int | None], list[Pair]] = {}
    for pair in (each for each in pairs if each.good):
        for value in pair.bad.outputs or ():
            makers.setdefault((value.form, value.checksum), []).append(pair)
    changed = [each for each in pairs if each.good and each.results_apart > STRIDES]
    inner = {each.bad.within: each for each in changed}
    by_number = {each.bad.number: each for each in pairs}
    waiting, seen = deque([sink]), set[int]()
    while waiting:
        number = (pair := waiting.popleft()).bad.number
        if number in seen:
            continue
        seen.add(number)
        yield pair
        sure = [inner.get(number), None if pair.good else by_number.get(pair.bad.within)]
        for ours, theirs in (
            zip_longest(pair.bad.inputs, pair.good.inputs)
            if pair.inputs_apart and pair.good
            else ()
        ):
            if not (apart := _value_apart(ours, theirs)):
                continue
            made_by = makers.get((ours.form, ours.checksum), ()) if ours else ()
            sure.append(_last_before(number, made_by))
            # A value that went through Python, or through a view, has no maker to be found.
            if not sure[-1] and apart > STRIDES and (nearest := _last_before(number, changed)):
                waiting.append(replace(nearest, is_guessed=True))
        waiting.extendleft(replace(each, is_guessed=pair.is_guessed) for each in sure if each)


def _last_before(number: int, pairs: Sequence[Pair]) -> Pair | None:
    return next((each for each in reversed(pairs) if each.bad.number < number), None)


def _with_their_errors(calls: Sequence[Call]) -> list[Call]:
    """The error of a backward step is caught only around the whole pass."""
    errors = {each.number: each.error for each in calls}
    return [
        each.model_copy(update={"error": errors.get(each.within, "")})
        if each.node and each.outputs is None
        else each
        for each in calls
    ]


def _apart(ours: Sequence[Value], theirs: Sequence[Value]) -> int:
    return max((_value_apart(*each) for each in zip_longest(ours, theirs)), default=SAME)


def _value_apart(ours: Value | None, theirs: Value | None) -> int:
    if ours is None or theirs is None or ours.form != theirs.form:
        return OTHER_FORM
    if ours.checksum == theirs.checksum or None in (ours.checksum, theirs.checksum):
        return SAME if ours.strides == theirs.strides else STRIDES
    if ours.not_finite != theirs.not_finite or not (ours.projections and theirs.projections):
        return OTHER_VALUES
    allowed = _ROUNDING.get(ours.form.partition("[")[0], _USUAL_ROUNDING)
    allowed *= max(ours.projections[0], theirs.projections[0])
    gaps = (abs(a - b) for a, b in zip(ours.projections, theirs.projections, strict=False))
    return ROUNDING if max(gaps) <= allowed else OTHER_VALUES
