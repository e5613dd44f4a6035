"""Running a project's tests, or a script, on several releases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from torchrepro.api._keywords import check_keywords
from torchrepro.api._results import MatrixResult, Parting, PrintedSeries, TestChange, unanswered
from torchrepro.api._work import Work, open_work
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.files import write_atomically
from torchrepro.issues.issue import is_issue
from torchrepro.labs.lab import find_lab
from torchrepro.matrix.changes import find_changes
from torchrepro.matrix.series import Key, Printout
from torchrepro.matrix.table import run_table
from torchrepro.matrix.training import Training, compare_series
from torchrepro.progress import Listener
from torchrepro.report import junit, matrix_sentences, series_plot
from torchrepro.report.matrix_report import MatrixReport
from torchrepro.reproducers.kinds import STDIN
from torchrepro.settings.options import MatrixOptions, Places, listed
from torchrepro.settings.parsing import release_spec
from torchrepro.stacks.catalogue import parse_version, releases_between
from torchrepro.stacks.spec import StackSpec

_TIMEOUT = 1800.0  # seconds, since a whole suite or a training is one probe


def matrix(
    target: Places = (),
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[MatrixOptions],
) -> MatrixResult:
    """Run tests or a script on each release, and say what starts to fail and why."""
    check_keywords(MatrixOptions, options)
    junit.clear(options.get("junit"))
    try:
        work = open_matrix(target, args, options, progress)
        return work.answer(_matrix, lambda result: False)
    except UnavailableError as error:
        return unanswered(MatrixResult, error, "Nothing was run. ")


def open_matrix(
    target: Places, args: Sequence[str], options: MatrixOptions, progress: Listener
) -> Work:
    if any(is_issue(each) or (each != STDIN and find_lab(each)) for each in listed(target)[:1]):
        raise UsageError(
            "matrix takes tests or a script. For a lab or a report, use `bisect --all`."
        )
    own = {
        "torch": None,
        "releases": _releases(options),
        "timeout": options.get("timeout") or _TIMEOUT,
    }
    return open_work("matrix", MatrixOptions, target, args, options, progress, as_settings=own)


def stacks_of(work: Work) -> list[StackSpec]:
    base, versions = work.case.request.stack, work.case.settings.releases or ()
    return [replace(base, torch=release_spec(each).torch) for each in versions]


def _releases(options: MatrixOptions) -> tuple[str, ...]:
    """Oldest first."""
    typed = " ".join(listed(options.get("torch"))).replace(",", " ").split()
    first, last = options.get("first"), options.get("last")
    if typed and (first or last):
        raise UsageError("--torch lists releases, and --from and --to give a range. Use one way.")
    if first or last:
        return tuple(each.version for each in releases_between(first, last))
    if not typed:
        raise UsageError("Name the releases, as in --torch 2.4,2.8 or --from 2.4 --to 2.8.")
    return tuple(
        sorted({release_spec(each).title for each in typed}, key=lambda v: (parse_version(v), v))
    )


def _matrix(work: Work) -> MatrixResult:
    prober, outputs = work.prober, work.outputs()
    table = run_table(prober, work.case.request, stacks_of(work))
    changes, training = (
        find_changes(prober, table),
        compare_series(prober, table, work.case.tolerance),
    )
    report, cautions = (
        MatrixReport(table, changes, training, work.command),
        [*matrix_sentences.cautions(table)],
    )
    drawn = training and series_plot.plot(training)
    plot = outputs.write("-matrix.svg", drawn) if drawn else None
    text = report.markdown(plot.name if plot else None, [*work.case.settings.cautions, *cautions])
    page = outputs.write("-matrix.md", text)
    if xml := work.case.settings.junit:
        write_atomically(xml, report.junit())
    releases, unrun = [each.release for each in table.columns], table.having("not run")
    return MatrixResult(
        reason=" ".join([report.headline, *report.about_the_series]),
        summary=work.summary(
            [*report.in_the_terminal()],
            *cautions,
            *([f"Plot: {plot}"] if plot else ()),
            f"Report: {page}",
        ),
        exit_code=1 if table.having("failed") else UnavailableError.exit_code if unrun else 0,
        cautions=tuple(cautions),
        inferred=dict(table.request.script.inferred),
        report=page,
        doubt=unrun[0].doubt if unrun else None,
        releases=tuple(releases),
        gpu=table.records[0].setup.gpu.mode if table.records else None,
        tests={
            test: {release: each.status for release, each in zip(releases, row, strict=True)}
            for test, row in table.rows.items()
        },
        changes=tuple(
            TestChange(test, e.after.release, e.by.release, e.cause.component, e.outcome.line)
            for e in changes
            if e.cause
            for test in e.tests
        ),
        flaky=tuple(test for each in changes if each.cause is None for test in each.tests),
        series=_series(training) if training else (),
        partings=_partings(training) if training else (),
        plot=plot,
    )


def _series(found: Training) -> tuple[PrintedSeries, ...]:
    def values(key: Key, runs: Mapping[str, Printout]) -> dict[str, tuple[float | None, ...]]:
        return {
            release: tuple(each if math.isfinite(each) else None for each in run[key].values)
            for release, run in runs.items()
            if key in run
        }

    return tuple(
        PrintedSeries(
            e.name, e.line, e.steps, values(key, found.as_run), values(key, found.with_equal_draws)
        )
        for key, e in found.compared.items()
    )


def _partings(found: Training) -> tuple[Parting, ...]:
    return tuple(
        Parting(e.after, e.by, e.first.series.name, e.first.series.line, e.first.step, e.cause)
        for e in found.differences
    )
