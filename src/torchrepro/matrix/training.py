"""Whether a script prints the same numbers on each release, and whether its draws are why not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from torchrepro.evidence.records import Record
from torchrepro.matrix.series import Key, Parting, Printout, Series, partings, printout_of
from torchrepro.matrix.table import Table
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.verdicts.outcomes import Outcomes
from torchrepro.verdicts.symptoms.watch import Watch

Cause = Literal["draws", "computation", "unknown"]
_DEAF_TO_SEEDS = "the script draws in a way that could not be made equal"


@dataclass(frozen=True)
class Difference:
    """Between two neighbours in the table."""

    after: str
    by: str
    first: Parting
    cause: Cause
    with_equal_draws: Parting | None = None  # where they part even then
    why_unknown: str = ""


@dataclass
class Training:
    tolerance: float
    as_run: Mapping[str, Printout]  # by release
    with_equal_draws: dict[str, Printout] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    unsteady: set[Key] = field(default_factory=set)  # on one release, even with equal draws
    is_unseeded: bool = False
    is_cut: bool = False  # it printed more than was kept

    @property
    def compared(self) -> dict[Key, Series]:
        """Those worth showing: series of fractions, and whatever differs."""
        every = {key: each for side in self.as_run.values() for key, each in side.items()}
        differing = {p.key for a, b in pairwise(self.as_run.values()) for p in partings(a, b, 0)}
        has_a_series = any(each.is_of_fractions and each.tokens[1:] for each in every.values())
        return {
            key: each
            for key, each in every.items()
            if key not in self.unsteady
            if key in differing or (each.is_of_fractions and (each.tokens[1:] or not has_a_series))
        }

    def first_parting(
        self, one: Printout, other: Printout, *, exactly: bool = False
    ) -> Parting | None:
        found = partings(one, other, 0 if exactly else self.tolerance)
        return next((each for each in found if each.key not in self.unsteady), None)


def compare_series(prober: Prober, table: Table, tolerance: float) -> Training | None:
    """Of the releases on which the script ran to its end. None if it prints no fractions."""
    outcomes = zip(table.columns, next(iter(table.rows.values())), strict=True)
    passed = [column for column, outcome in outcomes if outcome.status == "passed"]
    records = {each.release: each.record for each in passed if each.record}
    found = Training(tolerance, {name: printout_of(each) for name, each in records.items()})
    found.is_cut = any(each.observation.printed_rest for each in records.values())
    if table.is_a_suite or len(passed) < 2 or not found.compared:
        return None
    if any(found.first_parting(*pair) for pair in pairwise(found.as_run.values())):
        prober.pace.begin("Finding why the printed numbers differ", len(passed) + 2)
        _Inquiry(prober, {each.release: each.request for each in passed}, found).run()
    return found


@dataclass
class _Inquiry:
    prober: Prober
    requests: Mapping[str, Request]
    found: Training
    _failures: dict[str, str] = field(default_factory=dict)  # with equal draws, by release
    _unequal: set[str] = field(default_factory=set)

    def run(self) -> None:
        found, draws = self.found, self._leave_out_what_is_unsteady()
        pairs = {
            (after, by): first
            for after, by in pairwise(self.requests)
            if (first := found.first_parting(found.as_run[after], found.as_run[by]))
        }
        if pairs and draws:
            self._run_with_equal_draws([*self.requests])
        else:
            found.with_equal_draws.clear()
        for (after, by), first in pairs.items():
            plain = Difference(after, by, first, "computation")
            found.differences.append(self._in_the_light_of_equal_draws(plain) if draws else plain)

    def _leave_out_what_is_unsteady(self) -> bool:
        """By running the oldest release again, with other clocks. Returns whether it draws."""
        found, (oldest, request) = self.found, next(iter(self.requests.items()))
        shaken = self._repeated(request)
        if shaken is None:
            found.unsteady = {*found.as_run[oldest]}
            return False
        found.unsteady = self._differing(found.as_run[oldest], shaken)
        draws = bool(shaken.observation.draws) or "random" in request.script.text
        if found.unsteady and draws:
            self._run_with_equal_draws([oldest])
            again = oldest in found.with_equal_draws and self._repeated(_with_equal_draws(request))
            if again:
                still = found.unsteady & self._differing(found.with_equal_draws[oldest], again)
                found.is_unseeded, found.unsteady = still != found.unsteady, still
        return draws

    def _differing(self, one: Printout, other: Record) -> set[Key]:
        return {each.key for each in partings(one, printout_of(other), self.found.tolerance)}

    def _repeated(self, request: Request) -> Record | None:
        """A script may not bear the shaking."""
        runs = (
            self.prober.run(e, 1).record for e in (request.watched(Watch(shaken=True)), request)
        )
        return next((each for each in runs if each and not _failure(each, request)), None)

    def _run_with_equal_draws(self, releases: Sequence[str]) -> None:
        found = self.found
        new = [each for each in releases if each not in {*found.with_equal_draws, *self._failures}]
        results = self.prober.run_all([(_with_equal_draws(self.requests[e]), 0) for e in new])
        for release, result in zip(new, results, strict=True):
            record = result.record
            if (
                why := _failure(record, self.requests[release])
                if record
                else result.judgement.reason
            ):
                self._failures[release] = f"with equal draws it fails on {release}: {why}"
            elif record:
                found.with_equal_draws[release] = printout_of(record)
                self._unequal |= {release} if record.observation.has_unequal_draws else set()

    def _in_the_light_of_equal_draws(self, plain: Difference) -> Difference:
        sides = (plain.after, plain.by)
        if why := next(self._of(sides), None):
            return replace(plain, cause="unknown", why_unknown=why)
        still = self.found.first_parting(*(self.found.with_equal_draws[each] for each in sides))
        if still and self._unequal & {*sides}:
            return replace(
                plain, cause="unknown", with_equal_draws=still, why_unknown=_DEAF_TO_SEEDS
            )
        return replace(plain, cause="computation" if still else "draws", with_equal_draws=still)

    def _of(self, releases: Sequence[str]) -> Iterator[str]:
        return (self._failures[each] for each in releases if each in self._failures)


def _with_equal_draws(request: Request) -> Request:
    env = {**request.script.env, "TORCHREPRO_EQUAL_DRAWS": "1"}
    return replace(request, script=replace(request.script, env=env))


def _failure(record: Record, request: Request) -> str:
    outcome = Outcomes(record, False, request.ignore_values).of("")
    return "" if outcome.status == "passed" else outcome.words
