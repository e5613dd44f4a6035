"""Whether a script prints the same numbers on each release, and whether its draws are why not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from torchrepro.evidence.records import EqualDraws, Record
from torchrepro.matrix.series import Key, Parting, Printout, Series, partings, printout_of
from torchrepro.matrix.table import Table
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.verdicts.outcomes import Outcomes
from torchrepro.verdicts.symptoms.watch import Watch

Cause = Literal["draws", "computation", "unknown"]
_NOT_ALL_EQUAL = "the script draws in a way that could not be made equal"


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
    _equal: dict[str, Record | str] = field(default_factory=dict)  # each run, or why it failed

    def run(self) -> None:
        self._leave_out_what_is_unsteady()
        found = self.found
        pairs = {
            (after, by): first
            for after, by in pairwise(self.requests)
            if (first := found.first_parting(found.as_run[after], found.as_run[by]))
        }
        if pairs:
            self._run_with_equal_draws([*self.requests])
            runs = ((name, self._equal[name]) for name in self.requests)
            found.with_equal_draws = {n: printout_of(e) for n, e in runs if isinstance(e, Record)}
        found.differences = [self._explained(*sides, first) for sides, first in pairs.items()]

    def _leave_out_what_is_unsteady(self) -> None:
        """By running the oldest release again, with other clocks."""
        found, (oldest, request) = self.found, next(iter(self.requests.items()))
        again = self._repeated(request)
        found.unsteady = (
            self._differing(found.as_run[oldest], again) if again else {*found.as_run[oldest]}
        )
        if again and found.unsteady:
            self._run_with_equal_draws([oldest])
            first = self._equal[oldest]
            if isinstance(first, Record) and (again := self._repeated(_with_equal_draws(request))):
                still = found.unsteady & self._differing(printout_of(first), again)
                found.is_unseeded, found.unsteady = still != found.unsteady, still

    def _differing(self, one: Printout, other: Record) -> set[Key]:
        return {each.key for each in partings(one, printout_of(other), self.found.tolerance)}

    def _repeated(self, request: Request) -> Record | None:
        """A script may not bear the shaking."""
        runs = (
            self.prober.run(e, 1).record for e in (request.watched(Watch(shaken=True)), request)
        )
        return next((each for each in runs if each and not _failure(each, request)), None)

    def _run_with_equal_draws(self, releases: Sequence[str]) -> None:
        new = [each for each in releases if each not in self._equal]
        results = self.prober.run_all([(_with_equal_draws(self.requests[e]), 0) for e in new])
        for release, result in zip(new, results, strict=True):
            record = result.record
            why = _failure(record, self.requests[release]) if record else result.judgement.reason
            failure = f"with equal draws it fails on {release}: {why}"
            self._equal[release] = record if record and not why else failure

    def _explained(self, after: str, by: str, first: Parting) -> Difference:
        unknown = Difference(after, by, first, "unknown")
        one, other = self._equal[after], self._equal[by]
        if isinstance(one, str) or isinstance(other, str):
            return replace(unknown, why_unknown=one if isinstance(one, str) else str(other))
        still = self.found.first_parting(*(self.found.with_equal_draws[e] for e in (after, by)))
        ours, theirs = (each.observation.equal_draws or EqualDraws() for each in (one, other))
        if still and (ours.missed_some or theirs.missed_some or ours.samples != theirs.samples):
            return replace(unknown, why_unknown=_NOT_ALL_EQUAL)
        if not still and ours.dropout != theirs.dropout:
            rates = " against ".join(", ".join(each.dropout) or "none" for each in (ours, theirs))
            return replace(unknown, why_unknown=f"its dropout differs too: {rates}")
        return replace(unknown, cause="computation" if still else "draws", with_equal_draws=still)


def _with_equal_draws(request: Request) -> Request:
    env = {**request.script.env, "TORCHREPRO_EQUAL_DRAWS": "1"}
    return replace(request, script=replace(request.script, env=env))


def _failure(record: Record, request: Request) -> str:
    outcome = Outcomes(record, False, request.ignore_values).of("")
    return "" if outcome.status == "passed" else outcome.words
