"""The plot of a script's printed series: a panel for each, with a line for each release."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise

from torchrepro.matrix.series import Key, Printout, Series, partings
from torchrepro.matrix.training import Training
from torchrepro.report.markdown import render
from torchrepro.text import one_line

MOST_SERIES = 12
_WIDTH, _MARGIN, _FOR_LABELS, _HEIGHT, _ROW = 690, 16, 54, 120, 190
_IN_A_LEGEND_LINE, _MOST_POINTS = 6, 500
# Told apart without colour too, and where they lie on top of each other.
_COLOURS = ("#0969da", "#d1620b", "#1a7f37", "#8250df", "#cf222e", "#1f2328", "#1b7c83")
_DASHES = ("none", "7 5", "2 4", "11 4 2 4")


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float  # in the picture
    length: float

    def __call__(self, value: float) -> float:
        share = (value / 2 - self.low / 2) / (
            self.high / 2 - self.low / 2 or 1
        )  # halved not to overflow
        return round(self.start + self.length * (share if self.high > self.low else 0.5), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if not 1e-300 < (span := self.high - self.low) < math.inf:
            return [(self(each), f"{each:.4g}") for each in {self.low, self.high}]
        power = 10.0 ** math.floor(math.log10(span / 4))
        step = next(power * each for each in (1, 2, 5, 10) if span / (power * each) <= 5)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(count * step), f"{count * step:.6g}") for count in counts]


def plot(found: Training) -> str | None:
    plotted = [each for each in found.compared.items() if each[1].tokens[1:]][:MOST_SERIES]
    if not plotted:
        return None
    styles = dict(zip(found.as_run, zip(cycle(_COLOURS), cycle(_DASHES)), strict=False))
    sides = {"as the script runs": found.as_run}
    if len(found.with_equal_draws) > 1:
        sides["with equal draws"] = {e: found.with_equal_draws.get(e, {}) for e in found.as_run}
    top = 74 + 20 * math.ceil(len(styles) / _IN_A_LEGEND_LINE)
    width = (_WIDTH - _MARGIN) / len(sides)
    panels = [
        _panel(
            found.tolerance,
            key,
            named,
            title,
            runs,
            _MARGIN + column * width,
            top + row * _ROW,
            width - _MARGIN,
        )
        for row, (key, named) in enumerate(plotted)
        for column, (title, runs) in enumerate(sides.items())
    ]
    step = (_WIDTH - 2 * _MARGIN) // _IN_A_LEGEND_LINE
    legend = [
        (_MARGIN + at % _IN_A_LEGEND_LINE * step, 50 + at // _IN_A_LEGEND_LINE * 20, release)
        for at, release in enumerate(styles)
    ]
    height = top + len(plotted) * _ROW - 16
    return render(
        "series.svg.j2", width=_WIDTH, height=height, legend=legend, styles=styles, panels=panels
    )


def _panel(
    tolerance: float,
    key: Key,
    named: Series,
    title: str,
    runs: Mapping[str, Printout],
    x: float,
    y: float,
    width: float,
) -> dict[str, object]:
    shown = {name: run[key] for name, run in runs.items() if key in run}
    steps = [step for each in shown.values() for step in each.steps] or [0]
    values = [v for each in shown.values() for v in each.values if math.isfinite(v)] or [0]
    across = _Scale(min(steps), max(steps), x + _FOR_LABELS, width - _FOR_LABELS - 6)
    upward = _Scale(min(values), max(values), y + _HEIGHT - 4, 8 - _HEIGHT)
    pairs = pairwise({key: each} for each in shown.values())
    first = min((each.step for a, b in pairs for each in partings(a, b, tolerance)), default=None)
    return {
        "title": f"{one_line(named.name, 24)}, {title}",
        "caption": one_line(f"{named.counter} ({named.line})", 40),
        "x": x,
        "left": x + _FOR_LABELS,
        "right": x + width,
        "top": y,
        "bottom": y + _HEIGHT,
        "steps": [tick for tick in across.ticks() if "." not in tick[1] or "e" in tick[1]],
        "levels": upward.ticks(),
        "lines": {name: _path(each, across, upward) for name, each in shown.items()},
        "parting": None if first is None else (across(first), across(first) > x + width * 0.6),
        "has_gaps": any(not math.isfinite(v) for each in shown.values() for v in each.values),
    }


def _path(series: Series, across: _Scale, upward: _Scale) -> str:
    """It has a gap where a value is not finite."""
    points: Sequence[tuple[float, float]] = [*zip(series.steps, series.values, strict=True)]
    moves, pen = [], "M"
    for step, value in points[:: math.ceil(len(points) / _MOST_POINTS)]:
        if math.isfinite(value):
            moves.append(f"{pen}{across(step)} {upward(value)}")
        pen = "L" if math.isfinite(value) else "M"
    return "".join(moves)
