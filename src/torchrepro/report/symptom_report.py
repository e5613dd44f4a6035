"""What a report shows of a bug that raises nothing: its lines, its stacks or its cost."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from statistics import median

from torchrepro.evidence.records import Record
from torchrepro.probing.request import Request
from torchrepro.report.markdown import plain, render, table
from torchrepro.text import one_line
from torchrepro.verdicts.symptoms.costs import CostSymptom, Gauge, killed_at_the_limit
from torchrepro.verdicts.symptoms.output import OutputSymptom, Row

Runs = Mapping[str, Sequence[Record]]  # by release, in the order in which to show them

_MOST_PRINTS, _MOST_LINES, _COLUMN = 12, 24, 58
_MOST_PROCESSES = 8
_LEFT, _TOP, _HEIGHT, _STEP = 70, 36, 180, 56


def section(request: Request, bad: Record | None, runs: Runs, picture: str | None = None) -> str:
    """Empty for an error. `picture` names the file that holds the `plot` of the same runs."""
    symptom, gauge = request.symptom.core, gauge_of(request)
    stall = bad.observation.stall if bad else None
    lines = symptom if isinstance(symptom, OutputSymptom) else None
    text = render(
        "symptom.md.j2",
        lines=lines,
        prints=[(row, _side_by_side(row, lines)) for row in lines.rows[:_MOST_PRINTS]]
        if lines
        else [],
        stall=stall,
        processes=stall.processes[:_MOST_PROCESSES] if stall else (),
        gauge=gauge,
        picture=picture,
        costs=gauge and _cost_table(gauge, runs),
    )
    return text if text.strip() else ""


def gauge_of(request: Request) -> Gauge | None:
    symptom = request.symptom.core
    return symptom.gauge if isinstance(symptom, CostSymptom) else None


def plot(request: Request, runs: Runs) -> str | None:
    """Each run as a dot, and each release's median on a line. A kill is drawn at the limit."""
    if (gauge := gauge_of(request)) is None:
        return None
    amounts = {name: _amounts(gauge, records) for name, records in runs.items()}
    amounts = {name: each for name, each in amounts.items() if each}
    highest = max((amount for each in amounts.values() for amount in each), default=0) or 1
    power = 10.0 ** math.floor(math.log10(highest / 4))
    tick = next(power * each for each in (1, 2, 5, 10) if 4 * power * each >= highest)

    def y(amount: float) -> float:
        return round(_TOP + _HEIGHT * (1 - amount / (4 * tick)), 1)

    columns = [
        (_LEFT + _STEP // 2 + _STEP * index, one_line(name, 24), [*map(y, each)], y(median(each)))
        for index, (name, each) in enumerate(amounts.items())
    ]
    return render(
        "costs.svg.j2",
        title=f"{gauge.title[:1].upper()}{gauge.title[1:]} after the imports, by release",
        width=max(_LEFT + _STEP * len(columns) + 16, 400),
        height=_TOP + _HEIGHT + 70 + 6 * max((len(each[1]) for each in columns), default=0),
        left=_LEFT,
        bottom=_TOP + _HEIGHT,
        ticks=[(y(tick * count), gauge.shown(tick * count)) for count in range(5)],
        columns=columns,
    )


def _amounts(gauge: Gauge, records: Sequence[Record]) -> list[float]:
    killed = (each.setup.limits for each in records if killed_at_the_limit(each))
    limits = [each.memory for each in killed if each and each.memory and gauge.symptom == "memory"]
    return [*gauge.readings([each for each in records if each.observation.exit_code == 0]), *limits]


def _cost_table(gauge: Gauge, runs: Runs) -> str:
    rows = []
    for name, records in runs.items():
        if amounts := _amounts(gauge, records):
            figures = map(gauge.shown, (median(amounts), min(amounts), max(amounts)))
            kill = " (killed at the limit)" * any(map(killed_at_the_limit, records))
            rows.append((plain(name) + kill, str(len(amounts)), *figures))
    return table(("Release", "Runs", "Median", "Least", "Most"), rows)


def _side_by_side(row: Row, symptom: OutputSymptom) -> str:
    """Lines that are not the same have a bar between them, and long runs of the same are cut."""
    bad, good = (
        ("(nothing)" if text is None else text).split("\n") for text in (row.bad, row.good)
    )
    pairs = [
        (symptom.bad, " ", symptom.good),
        ("-" * len(symptom.bad), " ", "-" * len(symptom.good)),
    ]
    for kind, low, high, start, end in SequenceMatcher(None, bad, good).get_opcodes():
        lines = list(zip_longest(bad[low:high], good[start:end], fillvalue=""))
        if kind == "equal" and len(lines) > 5:
            lines[2:-2] = [("...", "...")]
        for both in lines[:_MOST_LINES]:
            pieces = (textwrap.wrap(each[: 6 * _COLUMN], _COLUMN) for each in both)
            mark = " " if kind == "equal" else "|"
            pairs += [(left, mark, right) for left, right in zip_longest(*pieces, fillvalue="")]
    pairs[_MOST_LINES:] = [("...", " ", "...")] if pairs[_MOST_LINES:] else []
    width = max(len(left) for left, _, _ in pairs)
    return "\n".join(f"{left:<{width}} {mark} {right}".rstrip() for left, mark, right in pairs)
