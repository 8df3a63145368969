"""The geometry of charts. Templates draw it as SVG in a box of 100 by 100, stretched to fit."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Of the room that each bar has.
BAR_GAP = 0.3


class BarPart(NamedTuple):
    bar: int
    name: str
    value: int
    x: float
    y: float
    height: float


class BarChart(NamedTuple):
    top: float
    width: float
    parts: list[BarPart]


def ceiling(highest: float, least: float) -> float:
    """The top of an axis: a round number whose half is round too."""
    highest = max(highest, least)
    power = 10.0 ** math.floor(math.log10(highest))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= highest)


def line(values: Sequence[float | None], top: float) -> str:
    """An SVG path. `None` leaves a gap, and a lone value shows as a dot."""
    steps, drawing = [], False
    for at, value in enumerate(values):
        if value is not None:
            point = f"{100 * at / (len(values) - 1):.2f} {100 - 100 * value / top:.1f}"
            steps.append(f"L{point}" if drawing else f"M{point}h0")
        drawing = value is not None
    return "".join(steps)


def stacked_bars(counts: Sequence[Mapping[str, int]], names: Sequence[str]) -> BarChart:
    """One bar for each of `counts`, with a part for each name, the first at the bottom."""
    top = ceiling(max(sum(each[name] for name in names) for each in counts), 2)
    step, parts = 100 / len(counts), []
    for at, each in enumerate(counts):
        y = 100.0
        for name in filter(each.get, names):
            height = 100 * each[name] / top
            y -= height
            parts.append(BarPart(at, name, each[name], (at + BAR_GAP / 2) * step, y, height))
    return BarChart(top, (1 - BAR_GAP) * step, parts)
