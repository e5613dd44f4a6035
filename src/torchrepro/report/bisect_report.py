"""The answer of a bisect: its cautions, its tables and its page."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from torchrepro.evidence import failures
from torchrepro.history.history import History
from torchrepro.report import setups
from torchrepro.report.command_line import CommandLine
from torchrepro.report.history_sentences import Sentences
from torchrepro.report.markdown import code, plain, table
from torchrepro.report.page import page
from torchrepro.report.picture import MOST_COLUMNS, Lane, timeline_svg
from torchrepro.search.edges import Edges, flake_rate, runs_to_trust_absence, transitions
from torchrepro.text import count_of, one_line
from torchrepro.verdicts.judge import combined


def cautions(history: History, *, has_a_good_side: bool = False) -> list[str]:
    """What a reader must know before trusting the history's sentence. Plain text."""
    samples, label, unit = history.samples, history.label, history.axis.unit
    notes: list[str] = []
    edges, bad = next(iter(history.stretches), None), history.points_in("reproduced")
    if edges and flake_rate(samples) is not None:
        notes += _about_flakiness(history, edges)
    is_said = has_a_good_side or history.is_a_check_on_every_release
    if len(bad) == len(samples) > 1 and not is_said:
        notes.append(
            f"The script fails in the same way on every {unit} that was probed, so nothing here "
            "shows a change. Check that this is the bug, and not a mistake in the script or in "
            "how it was run."
        )
    quiet = [label(index) for index in bad if _exit_code(history, index) == 0]
    if history.request.symptom.name == "error" and 0 < len(quiet) < len(bad):
        notes.append(
            f"On {', '.join(quiet)} the words appear but the script exits 0, as with a warning. "
            "To count only the error, put its type in --match."
        )
    own = edges and {(edges.good_before, edges.first_bad), (edges.last_bad, edges.good_after)}
    for older, newer in transitions(samples):
        if (older, newer) not in (own or ()):
            change = "appears" if newer in bad else "goes away"
            notes.append(f"It also {change} after {label(older)} and by {label(newer)}.")
    return [*notes, *(_about_unclear_neighbours(history, edges) if edges else ())]


def _about_flakiness(history: History, edges: Edges) -> Iterator[str]:
    samples = history.samples
    runs = [run for each in samples.values() if "reproduced" in each for run in each]
    yield (
        f"The bug is flaky: it showed in {runs.count('reproduced')} of {len(runs)} runs on "
        f"the {history.axis.unit}s that have it."
    )
    needed = runs_to_trust_absence(samples)
    for index in (edges.good_before, edges.good_after):
        if index is not None and len(samples[index]) < needed:
            yield f"{history.label(index)} may have it too. Check with --repeat {needed}."


def _about_unclear_neighbours(history: History, edges: Edges) -> Iterator[str]:
    low = -1 if edges.good_before is None else edges.good_before
    high = len(history.axis.points) if edges.good_after is None else edges.good_after
    for side in (range(edges.first_bad - 1, low, -1), range(edges.last_bad + 1, high)):
        for index in [each for each in side if each in history.results][:1]:
            reason = history.deciding(index).judgement.reason
            yield f"{history.label(index)} is inconclusive: {reason}"
            if history.request.symptom.name == "error" and _failed_in_other_words(history, index):
                yield "If those are the same bug's words, add them with another --match."


def picture(history: History, name: str) -> str:
    points, samples = history.axis.points, history.samples
    shown = range(len(points)) if len(points) <= MOST_COLUMNS else sorted(samples)
    lane = Lane(name, {points[index].label: combined(runs) for index, runs in samples.items()})
    columns, axis = [points[index].label for index in shown], history.axis
    return timeline_svg(Sentences(history).whole, columns, [lane], f"{axis.package} {axis.unit}")


def markdown(
    history: History,
    picture_name: str,
    plot_name: str | None,
    command: CommandLine,
    cautions: Sequence[str],
    explanations: Sequence[str] = (),
) -> str:
    runs, first_bad = history.records_by_label, [each.first_bad for each in history.stretches[:1]]

    return page(
        "bisect.md.j2",
        command,
        history.request,
        history.record_at(first_bad[0]) if first_bad else None,
        runs,
        plot_name,
        sentence=Sentences(history).as_an_answer,
        cautions=cautions,
        how=setups.modes_used(record for each in runs.values() for record in each),
        picture=picture_name,
        edges=edge_table(history),
        points=point_table(history),
        explanations=explanations,
        first_bad=first_bad and f"{history.axis.package} {history.label(first_bad[0])}",
    )


def _exit_code(history: History, index: int) -> int | None:
    record = history.record_at(index)
    return record.observation.exit_code if record else None


def _failed_in_other_words(history: History, index: int) -> bool:
    record = history.record_at(index)
    is_an_error = record is not None and failures.failure(record.observation) is not None
    return is_an_error and not history.lacks_the_api(index)


def edge_table(history: History) -> str:
    if not history.stretches:
        return ""
    edges, axis, rows = history.stretches[0], history.axis, []
    for name, older, newer in (
        ("Appeared", edges.good_before, edges.first_bad),
        ("Was fixed", edges.last_bad, edges.good_after),
    ):
        if older is not None and newer is not None:
            a, b = axis.points[older], axis.points[newer]
            link = axis.compare(a.label, b.label)
            changes = f"<{link}>" if link else ""
            if axis.unit == "commit":
                changes = code(f"git log {a.label}..{b.label}")
            if (found := history.attributions.get((older, newer))) and found.is_of_the_others:
                changes = plain(found.component or ", ".join(found.others))
            rows.append((name, f"{a.label} ({a.date})", f"{b.label} ({b.date})", changes))
    return table(("The bug", "Last before", "First after", "What changed"), rows) if rows else ""


def point_table(history: History) -> str:
    axis, samples = history.axis, history.samples
    rows = []
    for probed, group in groupby(range(len(axis.points)), samples.__contains__):
        indices = list(group)
        if not probed:
            ends = dict.fromkeys(axis.points[index].label for index in (indices[0], indices[-1]))
            rows.append(
                (" to ".join(ends), "", "not probed", "", count_of(len(indices), axis.unit))
            )
            continue
        for index in indices:
            point, judgement = axis.points[index], history.deciding(index).judgement
            rows.append(
                (
                    f"{point.label} {plain(point.note)}".strip(),
                    str(point.date or ""),
                    "**reproduced**" if judgement.verdict == "reproduced" else judgement.verdict,
                    f"{samples[index].count('reproduced')} of {len(samples[index])}",
                    "" if judgement.verdict == "absent" else code(one_line(judgement.reason, 200)),
                )
            )
    return table(
        (plain(axis.package), "Date", "Verdict", "Runs with the bug", "What the run said"), rows
    )
