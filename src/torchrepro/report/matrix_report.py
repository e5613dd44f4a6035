"""A matrix as a page, as lines for a terminal, and as JUnit."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from torchrepro.evidence import failures, tracebacks
from torchrepro.history.components import PYTHON
from torchrepro.matrix.changes import Change
from torchrepro.matrix.table import Column, Table
from torchrepro.matrix.training import Training
from torchrepro.report import junit, matrix_sentences, setups
from torchrepro.report.command_line import CommandLine, Option
from torchrepro.report.markdown import code, fitted, plain, table
from torchrepro.stacks.catalogue import releases
from torchrepro.text import count_of, one_line
from torchrepro.verdicts.outcomes import PYTEST_ITSELF, Outcome, Status
from torchrepro.verdicts.setup_failures import setup_problem

_ROWS_IN_A_TERMINAL, _ROWS_IN_A_PAGE = 30, 200
_REASONS_IN_A_TERMINAL = 8
_LONGEST_LINE = 96
_ONLY_A_MATRIXS = ("--torch", "--from", "--to", "--junit", "--tolerance")
_TAGS: dict[Status, junit.Tag] = {
    "passed": "system-out",
    "failed": "failure",
    "skipped": "skipped",
    "not run": "error",
}


@dataclass(frozen=True)
class MatrixReport:
    table: Table
    changes: Sequence[Change]
    training: Training | None
    command: CommandLine

    @cached_property
    def headline(self) -> str:
        return matrix_sentences.headline(self.table)

    @cached_property
    def about_the_series(self) -> list[str]:
        return [*matrix_sentences.about_the_series(self.training)] if self.training else []

    def next_command(self, change: Change) -> str | None:
        """That finds the commit of torch, or the release of a package."""
        cause, after, by = change.cause, change.after.release, change.by.release
        if cause is None or (cause.is_of_the_others and cause.component in (None, PYTHON)):
            return None
        versions = [each.version for each in releases()]
        name, sides = (
            "bisect",
            [("--from", after), ("--to", by), ("--bad", by), ("--explain", None)],
        )
        if cause.is_of_the_others and cause.component:
            old, new = cause.others[cause.component]
            sides = [
                ("--torch", by),
                ("--package", cause.component),
                ("--from", old),
                ("--to", new),
            ]
            sides += [("--bad", new)]
        elif (after, by) in pairwise(versions):
            name, sides = "explain", [("--good", after), ("--bad", by)]
        kept: list[Option] = [e for e in self.command.options if e[0] not in _ONLY_A_MATRIXS]
        kept += [("--gpus", "0")] * self.table.is_on_the_cpu
        record, error = change.by.record, change.outcome.error
        if record and error and setup_problem(record, error):  # no signature is taken from such
            kept += [("--match", failures.headline(error.message)[:80] or error.type)]
        command = replace(self.command, command=name, options=(*sides, *kept))
        if self.table.is_a_suite and change.tests[0] not in (
            self.table.request.script.title,
            PYTEST_ITSELF,
        ):
            command = replace(command, target=self._from_here(change.tests[0]), more_targets=())
        return str(command)

    def source_at(self, line: str | None) -> str:
        file, _, number = (line or "").rpartition(":")
        script = self.table.request.script
        lines = script.files.get(file, b"").decode(errors="replace").split("\n")
        return script.without_secrets("".join(lines[int(number) - 1 :][:1]).strip()) if file else ""

    def in_the_terminal(self) -> Iterator[str]:
        yield from self._aligned()
        yield ""
        yield self.headline
        for change in self.changes:
            yield from ("", f"{matrix_sentences.starts_to_fail(change)}.", *self._details(change))
        for status in ("failed", "not run"):
            reasons = [*matrix_sentences.reasons(self.table, status, self.changes)]
            for who, words in reasons[:_REASONS_IN_A_TERMINAL]:
                yield f"{status.capitalize()}: {who}: {words}"
            if more := reasons[_REASONS_IN_A_TERMINAL:]:
                yield f"The report has {count_of(len(more), 'more reason')} of that kind."
        yield from self.about_the_series
        if self.table.records:
            yield f"Measured with the {setups.modes_used(self.table.records)}."

    def markdown(self, plot: str | None, cautions: Sequence[str]) -> str:
        found, (rows, left_out) = self.table, self._rows(_ROWS_IN_A_PAGE)
        cells = ([code(test), *map(_in_markdown, row)] for test, row in rows.items())
        first = found.records[0] if found.records else None
        return fitted(
            "matrix.md.j2",
            report=self,
            name=found.request.script.title,
            says=matrix_sentences,
            measured=setups.modes_used(found.records),
            cautions=cautions,
            plot=plot,
            tests=table(
                [
                    "Test" if found.is_a_suite else "Script",
                    *(plain(each.release) for each in found.columns),
                ],
                cells,
            ),
            left_out=left_out,
            stacks=table(("torch", "Python", "Added", "Took", "Outcome"), self._stacks()),
            inferred="; ".join(first.inferred.values()) if first else "",
            limits=setups.limits(found.records),
            trimmed=_readable,
            command=str(self.command.with_models(first.setup.models if first else ())),
        )

    def junit(self) -> str:
        def case(test: str, outcome: Outcome) -> junit.Case:
            file, _, name = test.partition("::")
            details = outcome.error.traceback if outcome.error else outcome.words
            return junit.Case(file, name or file, _TAGS[outcome.status], outcome.words, details)

        return junit.suites(
            {
                f"torch {column.release}": [
                    # CI systems tell tests apart by these two names alone.
                    replace(
                        each := case(test, row[at]), name=f"{each.name} [torch {column.release}]"
                    )
                    for test, row in self.table.rows.items()
                ]
                for at, column in enumerate(self.table.columns)
            }
        )

    def _from_here(self, test: str) -> str:
        root = self.table.request.script.origins[0]
        if root == Path.cwd() or Path(self.command.target).is_absolute():
            return test
        file, marks, name = test.partition("::")
        return os.path.relpath(root / file) + marks + name

    def _details(self, change: Change) -> Iterator[str]:
        outcome = change.outcome
        if change.tests[1:]:
            yield f"  Tests: {', '.join(change.tests[:3])}{', ...' * bool(change.tests[3:])}"
        if outcome.line:
            yield f"  At {outcome.line}: {one_line(self.source_at(outcome.line))}"
        kind, message = tracebacks.root_error(outcome.error) if outcome.error else ("", "")
        yield f"  {one_line(f'{kind}: {message}', 500) if message else outcome.words}"
        yield f"  {matrix_sentences.cause(change)}"
        if command := self.next_command(change):
            yield f"  To find the {'release' if '--package' in command else 'commit'}: {command}"

    def _rows(self, most: int) -> tuple[Mapping[str, Sequence[Outcome]], int]:
        """Those that tell most come first. With how many of a long table are left out."""
        rows = self.table.rows

        def rank(test: str) -> tuple[bool, bool, bool]:
            statuses = {each.status for each in rows[test]}
            return len(statuses) == 1, not statuses & {"failed", "not run"}, statuses == {"passed"}

        shown = sorted(rows, key=rank)
        if len(rows) > most:
            shown = [test for test in shown[:most] if not rank(test)[2]]
        return {test: rows[test] for test in shown}, len(rows) - len(shown)

    def _aligned(self) -> Iterator[str]:
        rows, left_out = self._rows(_ROWS_IN_A_TERMINAL)
        lines = [["", *(each.release for each in self.table.columns)]]
        lines += [
            [one_line(test, 90), *(each.status for each in row)] for test, row in rows.items()
        ]
        if left_out:
            columns = range(len(self.table.columns))
            rest = [row for test, row in self.table.rows.items() if test not in rows]
            states = ({row[at].status for row in rest} for at in columns)
            title = count_of(left_out, "other test" if rows else "test")
            lines.append([title, *(each.pop() if len(each) == 1 else "various" for each in states)])
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        for line in lines:
            yield "  ".join(map(str.ljust, line, widths)).rstrip()

    def _stacks(self) -> Iterator[Sequence[str]]:
        for at, column in enumerate(self.table.columns):
            counts = matrix_sentences.tally(self.table, at).items()
            yield [*_stack_of(column), ", ".join(f"{count} {status}" for status, count in counts)]


def _stack_of(column: Column) -> list[str]:
    if column.record is None:
        return [plain(column.release), "", "", ""]
    stack, seconds = column.record.setup.stack, column.record.observation.seconds
    return [
        plain(stack.torch),
        plain(stack.python),
        plain(", ".join(stack.extras) or "nothing"),
        f"{seconds:.0f} s",
    ]


def _readable(traceback: str) -> str:
    """An error's advice often stands at the end of a very long line."""
    lines = tracebacks.trimmed(traceback).split("\n")
    return "\n".join(textwrap.fill(each, _LONGEST_LINE, subsequent_indent="  ") for each in lines)


def _in_markdown(outcome: Outcome) -> str:
    marks = {"failed": "**", "skipped": "*", "not run": "*"}.get(outcome.status, "")
    return f"{marks}{outcome.status}{marks}"
