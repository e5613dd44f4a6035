"""The tests that start to fail between two releases, and what that belongs to."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from torchrepro.evidence.records import Record
from torchrepro.history.components import End, attribution
from torchrepro.history.history import Attribution
from torchrepro.matrix.table import Column, Table
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.reproducers.tests import as_a_suite
from torchrepro.verdicts.judge import Judgement
from torchrepro.verdicts.outcomes import Outcome
from torchrepro.verdicts.symptoms.failed_test import FailedTest

# Attempts on each side. A test that fails at random gets through six pairs once in 4096 at most.
_REPEATS = range(1, 6)
_LIKELY_CONTROLS = 2
_LONGEST_CHOICE = 100_000  # characters, which one argument can hold


@dataclass(frozen=True)
class Change:
    """Tests that start to fail in one way, for one reason."""

    tests: tuple[str, ...]
    after: Column
    by: Column
    outcome: Outcome  # the first test's
    cause: Attribution | None  # None when repeating them did not give the same


def find_changes(prober: Prober, table: Table) -> list[Change]:
    edges: defaultdict[tuple[int, int], dict[str, Outcome]] = defaultdict(dict)
    for test, row in table.rows.items():
        ran = [at for at, each in enumerate(row) if each.status in ("passed", "failed")]
        for older, newer in pairwise(ran):
            if (row[older].status, row[newer].status) == ("passed", "failed"):
                edges[older, newer][test] = row[newer]
    if edges:
        likely = len(edges) * (2 * len(_REPEATS) + _LIKELY_CONTROLS)
        prober.pace.begin("Finding what each failure belongs to", likely)
    return [
        change
        for (older, newer), failed in sorted(edges.items())
        for change in _Edge(
            _Shared(prober), table, table.columns[older], table.columns[newer]
        ).changes(failed)
    ]


@dataclass
class _Shared:
    """A source of runs in which one run answers for all of its tests, even with --fresh."""

    prober: Prober
    _runs: dict[object, Result] = field(default_factory=dict)

    def run(self, request: Request, attempt: int = 0) -> Result:
        if (key := (request.script.launcher, request.stack, attempt)) not in self._runs:
            self._runs[key] = self.prober.run(request, attempt)
        found = self._runs[key]
        return (
            replace(found, judgement=self.judge(request, found.record)) if found.record else found
        )

    def expect(self, attempts: Sequence[tuple[Request, int]]) -> None:
        keys = {(r.script.launcher, r.stack, attempt): (r, attempt) for r, attempt in attempts}
        new = {key: each for key, each in keys.items() if key not in self._runs}
        self._runs |= zip(new, self.prober.run_all([*new.values()]), strict=True)

    def judge(self, request: Request, *runs: Record) -> Judgement:
        return request.judge(runs, ())

    def say_once(self, message: str) -> None:
        self.prober.say_once(message)


@dataclass(frozen=True)
class _Edge:
    source: _Shared
    table: Table
    after: Column
    by: Column

    def changes(self, failed: dict[str, Outcome]) -> Iterator[Change]:
        together = self._of_only([test for test, each in failed.items() if not each.ended_the_run])
        groups: dict[object, Change] = {}
        for test, outcome in failed.items():
            few = self._of_only([test]) if outcome.ended_the_run else together
            cause = self._cause(few, FailedTest(test, self.table.is_a_suite, outcome.failure))
            key = outcome.failure, cause and (cause.component, cause.is_of_the_others)
            group = groups.get(key) or Change((), self.after, self.by, outcome, cause)
            groups[key] = replace(group, tests=(*group.tests, test))
        yield from groups.values()

    def _of_only(self, tests: Sequence[str]) -> Request:
        request = self.table.request
        if not self.table.is_a_suite or len(json.dumps(tests)) > _LONGEST_CHOICE:
            return request
        fatal = {*self.by.fatal_files} - {test.partition("::")[0] for test in tests}
        choice = {"only": tests, "except": sorted(fatal)}
        return replace(request, script=as_a_suite(request.script, choice))

    def _cause(self, few: Request, symptom: FailedTest) -> Attribution | None:
        """A test may fail only after others, so the whole suite is tried if it passes alone."""
        for request in (each.looking_for(symptom) for each in (few, self.table.request)):
            if ends := self._repeated(request):
                return attribution(self.source, request, *ends, "torch")
        return None

    def _repeated(self, request: Request) -> tuple[End, End] | None:
        """Both sides, if it passes on the one and fails on the other each time."""
        older, newer = (request.on(each.request.stack) for each in (self.after, self.by))
        for attempt in _REPEATS:
            self.source.expect([(older, attempt), (newer, attempt)])
            good, bad = self.source.run(older, attempt), self.source.run(newer, attempt)
            if (good.judgement.verdict, bad.judgement.verdict) != ("absent", "reproduced"):
                return None
        assert good.record and bad.record
        return End(older.stack, good.record, "absent"), End(newer.stack, bad.record, "reproduced")
