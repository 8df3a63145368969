"""The geometry of charts. Templates draw it as SVG in a box of 100 by 100, stretched to fit."""

import math
from collections.abc import Sequence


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
