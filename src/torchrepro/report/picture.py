"""The timeline picture. It brings its own background, so it reads on light and dark pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchrepro.labs.timelines import State
from torchrepro.report.markdown import render
from torchrepro.text import one_line

_STEP, _ROW, _MARGIN, _CHARACTER = 16, 24, 14, 6.6
# Shape as well as colour tells the states apart.
_LEGEND: dict[State, str] = {
    "reproduced": "reproduced",
    "precondition": "precondition seen",
    "dormant": "no error, cause still there",
    "absent": "absent",
    "inconclusive": "inconclusive",
    "not probed": "not probed",
}


@dataclass(frozen=True)
class Lane:
    title: str
    states: Mapping[str, State]  # by column label; a missing one was not probed


def timeline_svg(title: str, columns: Sequence[str], lanes: Sequence[Lane]) -> str:
    titles = [one_line(lane.title, 44) for lane in lanes]
    labels = [one_line(column, 16) for column in columns]
    left = round(2 * _MARGIN + _CHARACTER * max(map(len, titles)))
    rows = [[lane.states.get(column, "not probed") for column in columns] for lane in lanes]
    axis_y = _MARGIN + _ROW * len(lanes) + 4
    legend_y = round(axis_y + 6 * max(map(len, labels)) + 22)
    legend, x = [], _MARGIN + 6
    for state, words in _LEGEND.items():
        if any(state in row for row in rows):
            legend.append((x, state, words))
            x += round(34 + _CHARACTER * len(words))
    return render(
        "timeline.svg.j2",
        title=one_line(title),
        width=max(x, left + _STEP * len(columns) + _MARGIN // 2),
        height=legend_y + _MARGIN + 4,
        margin=_MARGIN,
        xs=[left + _STEP * index for index in range(len(columns))],
        lanes=[(_MARGIN + _ROW * i + 10, titles[i], row) for i, row in enumerate(rows)],
        labels=labels,
        axis_y=axis_y,
        legend=legend,
        legend_y=legend_y,
    )
