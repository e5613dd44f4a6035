"""Shrinking a script with real probes: quick trials, and then a fresh probe of the result."""

import json
import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from torchrepro.errors import UnavailableError, UsageError
from torchrepro.evidence.records import Record
from torchrepro.probing.forks import forking
from torchrepro.probing.prober import Prober, Result, TimeSpentError
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.shrinking import edits
from torchrepro.shrinking.criterion import Criterion
from torchrepro.shrinking.drafts import Draft
from torchrepro.shrinking.edits import Editor
from torchrepro.shrinking.reduction import reductions
from torchrepro.text import count_of
from torchrepro.units import format_size
from torchrepro.verdicts.symptoms import watch

DEFAULT_SECONDS = 600.0
SIZE_LIMIT = 100_000
_EDITORS = (edits.statements, edits.blocks, edits.arguments)
_LEAST_LIMIT = 16.0  # seconds, for a trial that an edit has made endless
_LEAST_PATIENCE = 4.0
_RUNS_WITHOUT_A_SEED = 4
_LEAST_TRIALS = 20  # as a rule, beside one for each line
_SEEDS = re.compile(rb"seed\w*\(")
_DRAWS = re.compile(
    rb"\b(rand(n|int|perm)?(_like)?|random_?|normal_?|uniform_?|bernoulli_?|multinomial|choice"
    rb"|shuffle|r?sample)\("
)


@dataclass(frozen=True)
class Shrunk:
    script: str
    lines: int
    lines_before: int
    probes: int  # runs of any kind, stored ones included
    forked: int  # of those
    confirmation: Sequence[Result]  # fresh, on the bad side and on any good one
    is_minimal: bool  # the time was enough
    kept_its_check: bool  # see Criterion.protected


def check(script: Reproducer) -> None:
    if script.targets:
        raise UsageError("shrink cuts down one file. Name it, and its test as in FILE::TEST.")
    source = script.files[script.name]
    if len(source) > SIZE_LIMIT:
        raise UsageError(
            f"shrink takes up to {format_size(SIZE_LIMIT)} of code. Move its data out."
        )
    if not Draft.of(source).is_valid:
        raise UsageError(
            f"{script.name} is empty, or is not valid on the Python that runs torchrepro. Correct "
            "it, or install torchrepro on a newer Python."
        )


def shrink(prober: Prober, criterion: Criterion, seconds: float) -> Shrunk:
    check(criterion.request.script)
    return _Shrinker(prober, criterion, time.monotonic() + seconds).run()


class _Shrinker:
    def __init__(self, prober: Prober, criterion: Criterion, deadline: float) -> None:
        self._criterion, self._deadline = criterion, deadline
        self._hasty = replace(
            criterion, request=replace(_less_patient(criterion), is_in_host_code=True)
        )
        self._prober = replace(prober, given={})
        self._forked: dict[str, Record] = {}
        self._drafts = [criterion.original]  # each one held in a trial

    def run(self) -> Shrunk:
        prober, is_minimal = self._prober, False
        prober.pace.begin("Shrinking the script", _LEAST_TRIALS + self._drafts[0].lines)
        with suppress(TimeSpentError):
            if not self._by_forking():
                self._reduce(self._hasty, self._for_trials(prober), _EDITORS)
                self._drop_imports()
            is_minimal = True
        last = self._drafts[-1]
        confirmation = self._go_back_until_confirmed()
        return Shrunk(
            self._drafts[-1].source.decode(errors="replace"),
            self._drafts[-1].lines,
            self._drafts[0].lines,
            len(prober.given) + len(self._forked),
            len(self._forked),
            confirmation,
            is_minimal and self._drafts[-1] is last,
            bool(self._criterion.protected),
        )

    def _by_forking(self) -> bool:
        """Whether forks could do the work."""
        prober = self._prober
        with forking(prober, self._criterion.request) as forks:
            if forks is None:
                return False
            trials = self._for_trials(replace(forks, given=self._forked))
            if shows_the_bug := self._hasty.test(trials, self._drafts[0]):
                self._reduce(self._hasty, trials, _EDITORS)
        if shows_the_bug:
            self._drop_imports()
            last = self._drafts[-1]
            self._go_back_until_confirmed()
            if self._drafts[-1] is last:
                return True
        prober.progress.note("A fork behaves otherwise here, so each trial starts anew.")
        return False

    def _drop_imports(self) -> None:
        """A fork has every module loaded, so only a new process can tell which are needed."""
        self._reduce(self._criterion, self._prober.until(self._deadline), [edits.imports])

    def _go_back_until_confirmed(self) -> list[Result]:
        while not (confirmation := self._criterion.test(self._prober, self._drafts[-1])):
            if len(self._drafts) == 1:
                raise UnavailableError(
                    "The whole script did not show the bug again, or showed it on the good side. "
                    "Only a steady bug can be shrunk."
                )
            del self._drafts[len(self._drafts) // 2 :]
        return confirmation

    def _reduce(self, criterion: Criterion, trials: Prober, editors: Sequence[Editor]) -> None:
        outcomes = [False]

        def holds(draft: Draft) -> bool:
            seeds = [len(_SEEDS.findall(each.source)) for each in (draft, self._drafts[-1])]
            loses_a_seed = seeds[0] < seeds[1]
            if loses_a_seed and _DRAWS.search(draft.source):
                return False  # a few lucky runs would pass a script that shows the bug by chance
            attempts = range(_RUNS_WITHOUT_A_SEED if loses_a_seed else 1)
            outcomes.append(all(criterion.test(trials, draft, attempt) for attempt in attempts))
            return outcomes[-1]

        def expect(drafts: Iterator[Draft]) -> None:
            # Most drafts fail, and a run on the good side would then have held up the next one.
            trials.expect(criterion.runs_for(drafts, first_holds=outcomes[-1]))

        for draft in reductions(
            self._drafts[-1], editors, holds, self._criterion.protected, expect
        ):
            if draft.lines < self._drafts[-1].lines:
                self._prober.progress.note(f"  {count_of(draft.lines, 'line')}")
            self._drafts.append(draft)

    def _for_trials(self, prober: Prober) -> Prober:
        limit = _rounded_up(4 * self._criterion.record.observation.seconds, _LEAST_LIMIT)
        return replace(prober.until(self._deadline), timeout=min(limit, prober.timeout))


def _less_patient(criterion: Criterion) -> Request:
    """Most trials of a hang do hang. The last probe is given the full time."""
    request = criterion.request
    if (watched := request.script.env.get(watch.VARIABLE)) is None:
        return request
    given = watch.Watch(**json.loads(watched))
    if request.symptom.name != "hang":
        return request.watched(replace(given, patience=0))
    patience = min(given.patience, max(given.patience / 10, _LEAST_PATIENCE))
    return request.watched(replace(given, patience=patience))


def _rounded_up(seconds: float, least: float) -> float:
    """In doubling steps, since the limit is in each trial's key."""
    return float(least * 2 ** max(math.ceil(math.log2(max(seconds, 1) / least)), 0))
