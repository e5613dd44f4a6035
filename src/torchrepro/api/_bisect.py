"""Finding when a bug appeared and when it was fixed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Unpack

from torchrepro.api import _explain
from torchrepro.api._results import BisectResult, Edge, ProbedVersion, Return, kind_of, unanswered
from torchrepro.api._run_result import how_measured
from torchrepro.api._work import Work, open_work
from torchrepro.diagnosis.comparison import hanging_anywhere
from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.explain.explanation import explain
from torchrepro.explain.sides import PremiseError
from torchrepro.explain.upstream import Upstream
from torchrepro.history.along import (
    axis_of,
    check_axis,
    diagnose_along,
    gives_a_symptom,
    said_to_be_good,
    whole_axis,
    with_sides,
)
from torchrepro.history.history import History
from torchrepro.history.walking import find_edges
from torchrepro.progress import Listener
from torchrepro.report import bisect_report, explain_report, symptom_report
from torchrepro.report.history_sentences import Sentences
from torchrepro.report.markdown import plain
from torchrepro.search.edges import Search, flake_rate
from torchrepro.settings.case import Case
from torchrepro.settings.options import BisectOptions, Places
from torchrepro.stacks.axes import Axis, Point


def bisect(
    target: Places = (),
    args: Sequence[str] = (),
    *,
    progress: Listener = None,
    **options: Unpack[BisectOptions],
) -> BisectResult:
    """Search torch's releases, or another axis, for the edges of a bug, and write the report."""
    try:
        work = open_work("bisect", BisectOptions, target, args, options, progress, searching=True)
        return work.answer(_bisect, lambda result: result.appeared is not None)
    except UnavailableError as error:
        return unanswered(BisectResult, error, "The bisect could not go on. ")


def _bisect(work: Work) -> BisectResult:
    settings = work.case.settings
    check_axis(settings)
    upstream = work.upstream if settings.explain else None
    axis = axis_of(work.case, settings.first, settings.last)
    good = _good_point(work.case, axis)
    bad = _bad_index(work, axis, good)
    case = with_sides(work.case, good, None if bad is None else axis.points[bad])
    known_good = axis.points.index(good) if good in axis.points else None
    request, found = case.request, None
    if case.issue or (bad is not None and (case.needs_comparing or not settings.match)):
        found, axis = diagnose_along(work.prober, case, axis)
        if not gives_a_symptom(case, found):
            return _no_symptom(work, axis.package, case.label or found.request.stack.title, found)
        request = found.request
        bad = bad if settings.other_axes else axis.index_of_torch(request.stack)
    elif settings.symptom == "hang":
        request = hanging_anywhere(case)
    history = History(request, axis, bad, said_good=said_to_be_good(case.issue, axis))
    search = Search(len(axis.points), bad, case.repeat, bool(settings.all))
    find_edges(work.prober, history, search, known_good, found)
    cautions = bisect_report.cautions(history, has_a_good_side=bool(good and not settings.match))
    return _with_its_page(work, history, [*(found.remarks if found else ()), *cautions], upstream)


def _with_its_page(
    work: Work, history: History, cautions: list[str], upstream: Upstream | None
) -> BisectResult:
    """The page is written before the edges are explained, so that an interrupt leaves it."""
    outputs, settings, plotted = work.outputs(), work.case.settings, None
    picture = outputs.write("-bisect.svg", bisect_report.picture(history, work.case.name)).name
    if plot := symptom_report.plot(history.request, history.records_by_label):
        plotted = outputs.write(f"-bisect-{history.request.symptom.name}.svg", plot).name
    markdown = partial(bisect_report.markdown, history, picture, plotted, work.command, cautions)
    report = outputs.write("-bisect.md", markdown())
    lines, sections, explained = [], [], []
    for ends in history.edge_sides:
        if not upstream or not history.is_of_the_axis(*ends):
            continue
        bad = history.axis.points[ends[1]]
        try:
            edge = explain(
                work.prober, history.request, history.axis, ends, upstream, settings.budget
            )
        except (PremiseError, UnavailableError) as error:
            lines.append(f"The edge beside {bad.label} could not be explained. {error}")
            sections.append(f"{plain(lines[-1])}\n")
            continue
        sections.append(explain_report.section(edge, None))
        explained.append(_explain.result_of(edge, _explain.save_files(edge, outputs)))
        lines.append(explained[-1].summary)
    if sections:
        report = outputs.write("-bisect.md", markdown(sections))
    result = result_of(history)
    return replace(
        result,
        summary=work.summary([result.summary], *cautions, *lines, f"Report: {report}"),
        cautions=tuple(cautions),
        report=report,
        explanations=tuple(explained),
    )


def _good_point(case: Case, axis: Axis) -> Point | None:
    """It may lie outside --from and --to. A lab's own is a release of torch."""
    settings = case.settings
    if not settings.good or (settings.other_axes and not settings.is_set_by_user("good")):
        return None
    with suppress(UsageError):
        return axis.points[axis.index_of(settings.good)]
    whole = whole_axis(case)
    return whole.points[whole.index_of(settings.good)]


def _bad_index(work: Work, axis: Axis, good: Point | None) -> int | None:
    """Raises UsageError if the search cannot do without one."""
    case, settings = work.case, work.case.settings
    if work.flags.bad:
        return axis.index_of(work.flags.bad)
    if settings.bad and not settings.other_axes:
        with suppress(UsageError):  # it lies outside --from and --to
            listed = axis.index_of(settings.bad)
            work.progress.note(
                f"Taking the listed torch {axis.points[listed].label} as the bad one."
            )
            return listed
    if work.lab and good and not settings.other_axes:
        return axis.index_of(case.request.stack.title)
    if case.issue and settings.other_axes:
        with suppress(UsageError):
            return axis.index_of(case.issue.versions.packages.get(axis.package, ""))
        return len(axis.points) - 1
    with_sides(case, good, None)
    if good and not (settings.match or case.issue):
        raise UsageError(f"--good needs a {axis.unit} to be compared with. Name it with --bad.")
    if not (settings.match or case.issue or settings.symptom == "hang"):
        raise UsageError("Say what the bug is: --match with its words, or --bad with a release.")
    return None


def _no_symptom(work: Work, package: str, bad: str, found: Diagnosis) -> BisectResult:
    outcome = f"{package} {bad} is {found.verdict}: {found.judgement.reason}"
    reason = f"There is no symptom to search for. {outcome}"
    return BisectResult(
        reason=reason,
        summary=work.summary([reason], *how_measured(found)),
        exit_code=1 if found.verdict == "absent" else UnavailableError.exit_code,
        doubt=kind_of(found.judgement.doubt),
        package=package,
        symptom=None,
    )


def result_of(history: History) -> BisectResult:
    def edge(after: int | None, by: int | None) -> Edge:
        assert by is not None
        if after is None:
            return Edge(None, history.label(by))
        found = history.attributions.get((after, by))
        component = found.component if found else None
        # An image holds much more than torch, so it is no component.
        return Edge(
            history.label(after), history.label(by), None if component == "image" else component
        )

    stretches, signature = history.stretches, history.request.signature
    is_fixed = bool(stretches) and stretches[-1].good_after is not None
    sentence, doubt = Sentences(history).as_an_answer, history.doubt
    return BisectResult(
        reason=sentence,
        summary=sentence,
        exit_code=0 if stretches else UnavailableError.exit_code if doubt else 1,
        doubt=kind_of(doubt),
        appeared=edge(stretches[0].good_before, stretches[0].first_bad) if stretches else None,
        fixed=edge(stretches[-1].last_bad, stretches[-1].good_after) if is_fixed else None,
        came_back=tuple(
            Return(edge(one.last_bad, one.good_after), edge(other.good_before, other.first_bad))
            for one, other in pairwise(stretches)
        ),
        probes=tuple(_probed(history, index) for index in sorted(history.results)),
        package=history.axis.package,
        match=signature.patterns,
        place=str(signature.places[-1]) if signature.places else None,
        symptom=history.request.symptom.name,
        flaky=flake_rate(history.samples) is not None,
    )


def _probed(found: History, index: int) -> ProbedVersion:
    result, point = found.deciding(index), found.axis.points[index]
    setup = result.record.setup if result.record else None
    verdicts = [each.judgement.verdict for each in found.results[index]]
    return ProbedVersion(
        torch=setup.stack.torch if setup else point.stack.title,
        version=point.label,
        verdict=result.judgement.verdict,
        reason=result.judgement.reason,
        gpu=setup.gpu.mode if setup else None,
        runs=len(verdicts),
        reproduced=verdicts.count("reproduced"),
    )
