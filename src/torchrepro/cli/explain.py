"""`torchrepro explain`."""

from pathlib import Path

from torchrepro.cli import context
from torchrepro.cli.axis import subject_and_axis
from torchrepro.cli.options import AxisOptions
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.explain.explanation import Explanation, PremiseError
from torchrepro.explain.explanation import explain as run_explain
from torchrepro.files import write_atomically
from torchrepro.probing.bisection import in_one_gpu_mode, with_derived_signature
from torchrepro.report import explain_report
from torchrepro.stacks.catalogue import releases


def explain(options: AxisOptions, target: str, args: list[str], good: str, bad: str) -> int:
    try:
        return _explain(options, target, args, good, bad)
    except (UnavailableError, PremiseError) as error:
        nothing = {"confirmed": False, "files": [], "patch": "", "reason": str(error)}
        context.answer(options, str(error), nothing)
        return 1 if isinstance(error, PremiseError) else UnavailableError.exit_code


def fields(found: Explanation) -> dict[str, object]:
    return {
        "confirmed": found.confirmed,
        "files": found.files,
        "patch": found.patch,
        "reason": explain_report.sentence(found),
        "good": found.good,
        "bad": found.bad,
        "references": found.references,
        "candidates": found.tried,
        "probes": found.probes,
    }


def save_patch(found: Explanation, folder: Path, name: str) -> list[str]:
    """Returns the lines that tell the user."""
    path = folder / f"{name}-{found.good}-onto-{found.bad}.diff"
    if not found.patch:
        return []
    write_atomically(path, found.patch)
    return [f"Patch: {path}"]


def _explain(options: AxisOptions, target: str, args: list[str], good: str, bad: str) -> int:
    on_torch = not options.package and all("@" in text for text in options.source or ())
    subject, whole = subject_and_axis(
        options, target, args, releases()[0].version if on_torch else None, None
    )
    ends = whole.index_of(good), whole.index_of(bad)
    if ends[0] == ends[1]:
        raise UsageError(f"--good and --bad are the same {whole.unit}. Give two.")
    good_point, bad_point = (whole.points[index] for index in ends)
    folder = options.out or context.OTHER_REPORTS
    evidence = context.evidence_path(folder, subject.search_name)
    prober = context.open_prober(options, subject, evidence, fresh=options.fresh)
    probe = in_one_gpu_mode(prober, subject.probe, [good_point, bad_point])
    if not probe.signature.patterns:
        probe, _ = with_derived_signature(prober, probe, bad_point)

    found = run_explain(prober, probe, good_point, bad_point, options.budget)

    link = whole.compare(*(whole.points[index].label for index in sorted(ends)))
    report = folder / f"{subject.name}-explain.md"
    write_atomically(
        report, explain_report.markdown(found, link, probe, context.repeat_command(target))
    )
    lines = [explain_report.sentence(found), found.patch.rstrip("\n") or link]
    lines += [*save_patch(found, folder, subject.name), f"Report: {report}"]
    extra = {"compare": link, "runner": prober.runner.name, "report": str(report)}
    context.answer(options, "\n".join(filter(None, lines)), fields(found) | extra)
    return 0 if found.confirmed else 1
