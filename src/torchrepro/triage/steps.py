"""The steps of a triage. Each has its own time, and none but the first can stop the next."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.diagnosis.errors import accepting_a_clean_error
from torchrepro.errors import TorchreproError
from torchrepro.explain.explanation import Explanation, explain
from torchrepro.explain.sides import PremiseError
from torchrepro.explain.upstream import Upstream
from torchrepro.history.along import diagnose_along, said_to_be_good
from torchrepro.history.history import History
from torchrepro.history.walking import find_edges
from torchrepro.issues.issue import Issue
from torchrepro.probing.prober import Prober, Result, TimeSpentError
from torchrepro.runners.protocol import RunnerError
from torchrepro.search.edges import Search
from torchrepro.settings.case import Case
from torchrepro.shrinking.criterion import Criterion
from torchrepro.shrinking.shrinker import Shrunk, shrink
from torchrepro.stacks.axes import Axis, release_axis
from torchrepro.stacks.catalogue import releases_between
from torchrepro.triage import compile_stages
from torchrepro.triage.compile_stages import Stages
from torchrepro.verdicts.doubts import Doubt, DoubtKind

MINUTES = {"reported": 20, "newest": 10, "releases": 45, "stage": 10, "lines": 20, "script": 10}
PROBES_FOR_AN_EDGE = 30  # `explain` goes on from the same evidence, with more
_LIKELY_PROBES = {"reported": 3, "stage": 3}  # the longer steps make their own estimates
NOT_YET = "the triage was interrupted before it"


@dataclass
class Triage:
    """What has been found so far."""

    issue: Issue
    diagnosis: Diagnosis
    axis: Axis
    upstream: Upstream
    newest: Result | None = None
    history: History | None = None
    stages: Stages | None = None
    explanations: list[Explanation] = field(default_factory=list)
    shrunk: Shrunk | None = None
    not_reached: dict[str, str] = field(default_factory=dict)  # by step, why


def run_triage(prober: Prober, case: Case, issue: Issue, upstream: Upstream) -> Iterator[Triage]:
    """Yields what is known before each later step and after the last, so that it can be saved."""
    settings = case.settings
    span = releases_between(settings.first, settings.last)
    axis, allowed = release_axis(case.request.stack, span), settings.minutes or MINUTES["reported"]
    prober.pace.begin("Running the report", _LIKELY_PROBES["reported"])
    try:
        found, axis = diagnose_along(
            _timed(prober, allowed), replace(case, newest=span[-1], oldest=span[0]), axis
        )
    except TimeSpentError:
        found = Diagnosis.without_a_run(
            case.request, Doubt(DoubtKind.TIME_LIMIT, _out_of_time(allowed))
        )
    triage = Triage(issue, found, axis, upstream)
    if found.verdict == "reproduced":
        yield from _follow_up(prober, triage, settings.minutes)
    yield triage


def _timed(prober: Prober, minutes: float) -> Prober:
    return prober.until(time.monotonic() + 60 * minutes)


def _out_of_time(minutes: float) -> str:
    return f"its {minutes:g} min were spent; the same command goes on from there"


def _follow_up(prober: Prober, triage: Triage, minutes: float | None) -> Iterator[Triage]:
    steps = {**_STEPS}
    if not compile_stages.compiles(triage.diagnosis.request.script):
        del steps["stage"]
    triage.not_reached = dict.fromkeys(steps, NOT_YET)
    for name, (title, step) in steps.items():
        yield triage
        prober.progress.note(f"{title} ...")
        prober.pace.begin(title, _LIKELY_PROBES.get(name, 1))
        allowed = minutes or MINUTES[name]
        try:
            why = step(prober, triage, allowed)
        except RunnerError:
            raise
        except TimeSpentError:
            why = _out_of_time(allowed)
        except (TorchreproError, PremiseError) as error:
            why = str(error)
        if why:
            triage.not_reached[name] = why
        else:
            del triage.not_reached[name]


def _newest(prober: Prober, triage: Triage, minutes: float) -> None:
    prober, stack = _timed(prober, minutes), triage.axis.points[-1].stack
    triage.diagnosis = accepting_a_clean_error(prober, triage.diagnosis, stack)
    triage.newest = prober.run(triage.diagnosis.request.on(stack))


def _releases(prober: Prober, triage: Triage, minutes: float) -> None:
    found, axis = triage.diagnosis, triage.axis
    history = History(found.request, axis, axis.index_of_torch(found.request.stack))
    history.said_good = said_to_be_good(triage.issue, axis)
    search, good = Search(len(axis.points), history.bad), axis.index_of_torch(found.good_stack)
    try:
        find_edges(_timed(prober, minutes), history, search, good, found)
        triage.history = history
    except TimeSpentError:  # the edges are then wider, and still true
        triage.history = history if history.stretches else None
        raise
    finally:
        if triage.history and (last := len(axis.points) - 1) in history.results:
            triage.newest = history.deciding(last)


def _stage(prober: Prober, triage: Triage, minutes: float) -> None:
    shown = triage.diagnosis.judgement
    triage.stages = compile_stages.stages_of(
        _timed(prober, minutes), triage.diagnosis.request, shown
    )


def _lines(prober: Prober, triage: Triage, minutes: float) -> str | None:
    found, prober, failures = triage.history, _timed(prober, minutes), []
    if not found or not found.edge_sides:
        return "no release was seen without the bug, so there is nothing to compare"
    for good, bad in reversed(found.edge_sides):  # the fix tends to be the smaller change
        if not found.is_of_the_axis(good, bad):
            continue
        ends = triage.axis.points[good], triage.axis.points[bad]
        try:
            edge = explain(
                prober, found.request, triage.axis, (good, bad), triage.upstream, PROBES_FOR_AN_EDGE
            )
            triage.explanations.append(edge)
        except RunnerError:
            raise
        except (TorchreproError, PremiseError) as error:
            failures.append(f"between {ends[0].label} and {ends[1].label}: {error}")
    is_late = any(each.is_out_of_time for each in triage.explanations)
    return "; ".join([*failures, *[_out_of_time(minutes)] * is_late])


def _script(prober: Prober, triage: Triage, minutes: float) -> str | None:
    found, good = triage.diagnosis, None
    assert found.record
    for index, _ in triage.history.edge_sides if triage.history else ():
        good = triage.axis.points[index].stack
    if good is None and found.good_stack:
        with suppress(TorchreproError):
            there = prober.run(found.request.on(found.good_stack))
            good = found.good_stack if there.judgement.verdict == "absent" else None
    triage.shrunk = shrink(prober, Criterion(found.request, found.record, good), 60 * minutes)
    return None if triage.shrunk.is_minimal else _out_of_time(minutes)


_STEPS: dict[str, tuple[str, Callable[[Prober, Triage, float], str | None]]] = {
    "newest": ("Trying the newest release", _newest),
    "releases": ("Searching the releases", _releases),
    "stage": ("Trying each stage of torch.compile", _stage),
    "lines": ("Looking for the lines and the commit", _lines),
    "script": ("Shrinking the script", _script),
}
