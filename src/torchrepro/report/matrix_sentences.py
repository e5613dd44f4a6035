"""What a matrix found, in plain sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import get_args

from torchrepro.matrix.changes import Change
from torchrepro.matrix.series import Parting, Printout
from torchrepro.matrix.table import Table
from torchrepro.matrix.training import Difference, Training
from torchrepro.report.history_sentences import change_in_words
from torchrepro.text import count_of, listed, one_line
from torchrepro.verdicts import withheld
from torchrepro.verdicts.outcomes import Status

_MOST_NAMED = 6
_EQUAL = "the draws made equal and dropout off"


def headline(table: Table) -> str:
    """As in "Of 12 tests, none fails on 2.4.0, and 2 fail on 2.8.0.\""""

    def state(at: int) -> str:
        counts = tally(table, at)
        if not table.is_a_suite:
            return {"passed": "runs to its end", "failed": "fails"}.get(min(counts), "was not run")
        failed, unrun = counts["failed"], counts["not run"]
        if unrun == len(table.rows):
            return "none could be run"
        fail = f"{failed or 'none'} fail{'s' * (failed < 2)}"
        return f"{fail} and {unrun} could not be run" if unrun else fail

    if table.is_a_suite and not any(run.noted for column in table.columns for run in column.runs):
        return f"No test could be run on {listed(each.release for each in table.columns)}."
    runs = groupby(range(len(table.columns)), state)
    parts = [f"{words} on {listed(table.columns[at].release for at in run)}" for words, run in runs]
    lead = (
        f"Of {count_of(len(table.rows), 'test')},"
        if table.is_a_suite
        else table.request.script.title
    )
    return f"{lead} {'; '.join(parts)}."


def tally(table: Table, at: int) -> Counter[Status]:
    counts = Counter(row[at].status for row in table.rows.values())
    return Counter({status: counts[status] for status in get_args(Status) if counts[status]})


def starts_to_fail(change: Change) -> str:
    who = _who(change.tests)
    verb = "starts" if len(change.tests) == 1 else "start"
    if change.cause is None:
        return f"{who} passed on {change.after.release} and failed on {change.by.release}"
    return f"{who} {verb} to fail after {change.after.release}, by {change.by.release}"


def cause(change: Change) -> str:
    found = change.cause
    if found is None:
        return (
            "Running that again gave another outcome, so it may be chance, and nothing is blamed."
        )
    others = {name: change_in_words(name, *versions) for name, versions in found.others.items()}
    if found.component == "torch" and others:
        return f"The cause is torch: a control rules out {listed(others.values())}."
    if found.component == "torch":
        return "The cause is torch, since Python and the packages are the same on both."
    if found.is_of_the_others:
        what = others[found.component] if found.component else listed(others.values())
        return f"The cause is {what}, and not torch: a control with the same torch shows it."
    return f"The cause may be torch, or {listed(others.values())}: no control could tell."


def reasons(table: Table, status: Status, but: Sequence[Change] = ()) -> Iterator[tuple[str, str]]:
    """Which tests have that status on which releases, and the words that they share."""
    explained = {(test, change.outcome.failure) for change in but for test in change.tests}
    groups: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for test, row in table.rows.items():
        for column, each in zip(table.columns, row, strict=True):
            if each.status == status and (test, each.failure) not in explained:
                words = f"{each.line}: {each.words}" if each.line else each.words
                tests, releases = groups.setdefault(one_line(words, 600), ({}, {}))
                tests[test] = releases[column.release] = None
    for words, (tests, releases) in groups.items():
        yield f"{_who([*tests])} on {listed(releases)}", words


def _who(tests: Sequence[str]) -> str:
    return tests[0] if len(tests) == 1 else count_of(len(tests), "test")


def cautions(table: Table) -> Iterator[str]:
    seen = [record.observation for record in table.records]
    if table.is_on_the_cpu:
        yield "Its code can use a GPU, and it ran on the CPU. --gpus 1 gives it one."
    if any(record.setup.gpu.mode == "virtual" for record in table.records):
        yield "Virtual GPUs run no CUDA kernel, so a card may pass or fail what they do not."
    things = dict.fromkeys(withheld.in_words(e) for each in seen for e in withheld.withheld(each))
    yield from (f"It asked for {words}." for words in [*things][:_MOST_NAMED])
    for column in table.columns:
        if column.record and (left_out := column.record.setup.stack.left_out):
            yield f"On {column.release}, {listed(left_out)} could not be had."


def about_the_series(found: Training) -> Iterator[str]:
    names = _names(found, [*found.compared])
    if names and not found.differences:
        agreement = _agreement(found, [*found.as_run.values()])
        yield f"The printed numbers ({names}) {agreement} on {listed(found.as_run)}."
    differing = {(each.after, each.by): each for each in found.differences}
    for after, by in pairwise(found.as_run) if differing else ():
        if (after, by) in differing:
            yield from _about(differing[after, by], found)
        else:
            agreement = _agreement(found, [found.as_run[after], found.as_run[by]])
            yield f"On {after} and {by}, the printed numbers {agreement}."
    if found.is_unseeded:
        yield "The script leaves its draws to chance, so two runs on one release differ too."
    if unsteady := _names(found, [*found.unsteady]):
        yield f"Not compared, since two runs on one release differ in it: {unsteady}."
        if not names:
            yield "If that is a result, seed every generator that the script uses."
    if found.is_cut:
        yield "It printed more than is kept, so only the start of its output was compared."


def _about(difference: Difference, found: Training) -> Iterator[str]:
    sides, still = (difference.after, difference.by), difference.with_equal_draws
    yield f"{sides[0]} and {sides[1]} first part {_at(difference.first)}."
    if difference.cause == "draws":
        agreement = _agreement(found, [found.with_equal_draws[each] for each in sides])
        yield f"Only the random draws differ: with {_EQUAL}, the printed numbers {agreement}."
    elif difference.cause == "unknown":
        yield f"Whether only the random draws differ is not known, since {difference.why_unknown}."
    elif still:
        yield f"With {_EQUAL} they still part, {_at(still)}. So they compute differently."


def _at(parting: Parting) -> str:
    series = parting.series
    values = " against ".join(
        "nothing" if each is None else f"{each:.10g}" for each in parting.values
    )
    step = f"at {series.counter} {parting.step:.10g}, " * bool(series.tokens[1:])
    return f"{step}in {series.name} ({series.line}): {values}"


def _agreement(found: Training, sides: Sequence[Printout]) -> str:
    if any(found.first_parting(a, b, exactly=True) for a, b in pairwise(sides)):
        return f"agree within {found.tolerance:g}, or within their last digit"
    return "are the same in every digit"


def _names(found: Training, keys: Sequence[object]) -> str:
    every = (
        each.name for side in found.as_run.values() for key, each in side.items() if key in keys
    )
    names = [*dict.fromkeys(every)]
    return ", ".join(names[:_MOST_NAMED]) + " and others" * bool(names[_MOST_NAMED:])
