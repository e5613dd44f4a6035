"""Running tests, or a script, on each release, and the table of what came of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torchrepro.evidence import failures
from torchrepro.evidence.records import Record
from torchrepro.probing.one_gpu_mode import in_one_gpu_mode
from torchrepro.probing.prober import Prober, Result
from torchrepro.probing.request import Request
from torchrepro.reproducers.tests import as_a_suite, is_run_by_pytest
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.doubts import Doubt, DoubtKind
from torchrepro.verdicts.outcomes import PYTEST_ITSELF, Outcome, Outcomes, Status, containers_of
from torchrepro.verdicts.symptoms.failed_test import FailedTest
from torchrepro.verdicts.symptoms.watch import Watch

_MOST_RESTARTS = 5  # of a suite, each time without one more test that ended its process
_DEPENDS_ON_THE_STACK = ("ModuleNotFoundError", "SyntaxError")


@dataclass(frozen=True)
class Column:
    """One release."""

    request: Request
    runs: tuple[Outcomes, ...]  # more than one after a crash
    why_not: str = ""  # if there is none

    @property
    def release(self) -> str:
        return self.request.stack.title

    @property
    def record(self) -> Record | None:
        return self.runs[0].record if self.runs else None

    @property
    def fatal_files(self) -> list[str]:
        """Those whose import ended pytest."""
        noted = (each for run in self.runs for each in run.noted.values())
        return [e.test for e in noted if e.outcome == "unfinished" and is_a_file(e.test)]

    def outcome(self, test: str) -> Outcome:
        """The first run that came to it decides."""
        found = [each.of(test) for each in self.runs[-1 if test == PYTEST_ITSELF else 0 :]]
        reached = (e for e in found if e.status != "not run" or e.ended_the_run or e.error)
        nothing = Outcome.not_run(Doubt(DoubtKind.NOT_RUN, self.why_not))
        return next(reached, found[-1] if found else nothing)


@dataclass(frozen=True)
class Table:
    request: Request
    columns: Sequence[Column]
    rows: Mapping[str, Sequence[Outcome]]  # by test, with an entry for each column
    is_on_the_cpu: bool = False  # although its code would use a GPU

    @property
    def is_a_suite(self) -> bool:
        return is_run_by_pytest(self.request.script)

    @property
    def records(self) -> list[Record]:
        return [run.record for column in self.columns for run in column.runs]

    def having(self, status: Status) -> list[Outcome]:
        return [each for row in self.rows.values() for each in row if each.status == status]


def may_run_on_the_cpu(request: Request) -> bool:
    """Code that can do without a GPU gets a real card or none, as it would in its own CI."""
    gpus = request.gpus
    return gpus.inferred and not gpus.mode and request.script.needs.can_do_without_gpus


def run_table(prober: Prober, request: Request, stacks: Sequence[StackSpec]) -> Table:
    is_optional, request = may_run_on_the_cpu(request), in_one_gpu_mode(prober, request, stacks)
    is_on_the_cpu = is_optional and request.gpus.mode == "virtual"
    request = _for_a_table(request.without_gpus() if is_on_the_cpu else request)
    prober.pace.begin("Running each release", len(stacks))
    requests, columns = [request.on(stack) for stack in stacks], []
    for each, result in zip(requests, prober.run_all([(r, 0) for r in requests]), strict=True):
        columns.append(Column(each, (*_runs(prober, each, result),), result.judgement.reason))
    rows = {test: _row(test, columns) for test in _tests_in(columns) or [request.script.title]}
    return Table(request, columns, rows, is_on_the_cpu)


def _for_a_table(request: Request) -> Request:
    script = request.script
    request = replace(request, witnessed=False).looking_for(
        FailedTest("", is_run_by_pytest(script))
    )
    if is_run_by_pytest(script):
        return replace(request, script=as_a_suite(script, {}))
    return request.watched(Watch())


def _runs(prober: Prober, request: Request, first: Result) -> Iterator[Outcomes]:
    record, fatal = first.record, list[str]()
    while record:
        yield (run := Outcomes(record, is_run_by_pytest(request.script), request.ignore_values))
        ended_in = [test for test, each in run.noted.items() if each.outcome == "unfinished"]
        has_more = any(e.outcome == "not reached" or is_a_file(e.test) for e in run.noted.values())
        is_late = record.observation.timed_out_after is not None
        if (
            is_late
            or not (ended_in and has_more)
            or len(fatal := fatal + ended_in) > _MOST_RESTARTS
        ):
            return
        ending = failures.death(record.observation)
        prober.progress.note(f"{ended_in[0]} ended pytest on {request.stack.title}: {ending}.")
        script = as_a_suite(request.script, {"except": fatal})
        record = prober.run(replace(request, script=script)).record


def _tests_in(columns: Sequence[Column]) -> list[str]:
    """A file that one release cannot import has no row of its own, if another lists its tests."""
    noted = dict.fromkeys(test for column in columns for run in column.runs for test in run.noted)
    containers = {each for test in noted for each in containers_of(test) if each != test}
    endings = {
        column.outcome(PYTEST_ITSELF).status
        for column in columns
        if column.runs and column.runs[0].is_a_suite
    }
    itself = [PYTEST_ITSELF] if endings & {"failed", "not run"} else []
    return [*(test for test in noted if test and test not in containers), *itself]


def is_a_file(test: str) -> bool:
    return "::" not in test


def _row(test: str, columns: Sequence[Column]) -> list[Outcome]:
    """What one stack has and another lacks is no fault of the set-up, but a change."""
    row = [column.outcome(test) for column in columns]
    passes_somewhere = any(each.status == "passed" for each in row)
    for at, (column, outcome) in enumerate(zip(columns, row, strict=True)):
        has_all = column.record and not column.record.setup.stack.left_out
        is_the_stacks = outcome.error and outcome.error.type in _DEPENDS_ON_THE_STACK
        if passes_somewhere and has_all and is_the_stacks and outcome.error:
            words = failures.described(outcome.error)
            row[at] = replace(outcome, status="failed", words=words, doubt=None)
    return row
