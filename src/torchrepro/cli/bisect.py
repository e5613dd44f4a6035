"""`torchrepro bisect`."""

from dataclasses import dataclass

from torchrepro.cli import context, explain
from torchrepro.cli.axis import subject_and_axis
from torchrepro.cli.options import AxisOptions
from torchrepro.errors import UnavailableError
from torchrepro.explain.explanation import PremiseError
from torchrepro.explain.explanation import explain as run_explain
from torchrepro.files import write_atomically
from torchrepro.probing.bisection import Bisection
from torchrepro.probing.bisection import bisect as run_bisect
from torchrepro.report import bisect_report, explain_report
from torchrepro.report.markdown import plain
from torchrepro.search.edges import Search, combined, flake_rate


@dataclass(frozen=True)
class SearchOptions:
    first: str | None
    last: str | None
    bad: str | None
    exhaustive: bool
    repeat: int
    explain: bool


def bisect(options: AxisOptions, target: str, args: list[str], wanted: SearchOptions) -> int:
    try:
        return _bisect(options, target, args, wanted)
    except UnavailableError as error:
        nothing: dict[str, object] = {
            "appeared": None,
            "fixed": None,
            "probes": [],
            "reason": str(error),
        }
        context.answer(options, f"The bisect could not go on. {error}", nothing)
        return error.exit_code


def _bisect(options: AxisOptions, target: str, args: list[str], wanted: SearchOptions) -> int:
    subject, axis = subject_and_axis(options, target, args, wanted.first, wanted.last)
    bad = axis.index_of(wanted.bad) if wanted.bad else None
    search = Search(len(axis.points), bad, wanted.repeat, wanted.exhaustive)
    folder = options.out or context.OTHER_REPORTS
    evidence = context.evidence_path(folder, subject.search_name)
    prober = context.open_prober(options, subject, evidence, fresh=options.fresh)
    bisection = run_bisect(prober, subject.probe, axis, search)

    report, picture = (folder / f"{subject.name}-bisect.{ending}" for ending in ("md", "svg"))
    command = context.repeat_command(target)
    write_atomically(picture, bisect_report.picture(bisection, subject.name))
    write_atomically(report, bisect_report.markdown(bisection, picture.name, command))

    lines = [bisect_report.sentence(bisection), *bisect_report.cautions(bisection)]
    sections, explained = [], []
    for ends in bisection.edge_sides if wanted.explain else ():
        good_point, bad_point = (axis.points[index] for index in ends)
        try:
            found = run_explain(prober, bisection.probe, good_point, bad_point, options.budget)
        except (PremiseError, UnavailableError) as error:
            lines.append(f"The edge beside {bad_point.label} could not be explained. {error}")
            sections.append(f"{plain(lines[-1])}\n")
            continue
        sections.append(explain_report.section(found, None))
        explained.append(explain.fields(found))
        lines += [explain_report.sentence(found), *explain.save_patch(found, folder, subject.name)]
    if sections:
        write_atomically(report, bisect_report.markdown(bisection, picture.name, command, sections))

    fields = _fields(bisection) | {"runner": prober.runner.name, "report": str(report)}
    fields |= {"explanations": explained} if wanted.explain else {}
    context.answer(options, "\n".join([*lines, f"Report: {report}"]), fields)
    if bisection.edges:
        return 0
    asked = [bisection.samples[bad]] if bad is not None else bisection.samples.values()
    return 1 if "absent" in map(combined, asked) else 125


def _fields(bisection: Bisection) -> dict[str, object]:
    edges, label, samples = bisection.edges, bisection.label, bisection.samples
    probes = []
    for index in sorted(samples):
        result, point = bisection.deciding(index), bisection.axis.points[index]
        setup = result.record.setup if result.record else None
        probes.append(
            {
                "torch": setup.stack.torch if setup else point.stack.title,
                "version": point.label,
                "verdict": result.judgement.verdict,
                "reason": result.judgement.reason,
                "gpu": setup.gpu.mode if setup else None,
                "runs": len(samples[index]),
                "reproduced": samples[index].count("reproduced"),
            }
        )
    fixed = edges and edges.good_after is not None
    return {
        "appeared": edges and {"after": label(edges.good_before), "by": label(edges.first_bad)},
        "fixed": {"after": label(edges.last_bad), "by": label(edges.good_after)}
        if edges and fixed
        else None,
        "probes": probes,
        "package": bisection.axis.package,
        "match": bisection.probe.signature.patterns,
        "flaky": flake_rate(samples) is not None,
    }
