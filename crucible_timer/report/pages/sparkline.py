"""A series as a line small enough for a table row."""

from typing import NamedTuple

import numpy as np

from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.results.history import Series

WIDTH, HEIGHT = 120, 28
_MOST_VERTICES = 60
# Stretching every series to the full height would make mere noise look like an event.
_LEAST_SPAN = 0.2


class Sparkline(NamedTuple):
    """An SVG path, and the steps to mark on it."""

    path: str
    marks: list[tuple[float, float, bool]]  # x, y, and whether it got worse


def sparkline(analysis: Analysis, series: Series) -> Sparkline:
    values = analysis.history.points.table["value"][series.rows]
    shown = np.flatnonzero(np.isfinite(values) & ~series.off_branch)
    if not len(shown):
        return Sparkline("", [])
    starts = np.linspace(0, len(shown), min(len(shown), _MOST_VERTICES), endpoint=False).astype(int)
    levels = np.add.reduceat(values[shown], starts) / np.diff(np.r_[starts, len(shown)])
    middle = (levels.min() + levels.max()) / 2
    span = max(np.ptp(levels), _LEAST_SPAN * abs(middle)) or 1.0
    ys = (HEIGHT * (0.5 - (levels - middle) / span)).round(1).tolist()
    xs = np.linspace(WIDTH, 0, len(ys))[::-1].round(1).tolist()

    marks = {}
    for change in analysis.changes_by_series[series]:
        if change.judgement.verdict.is_change:
            vertex = min(int(np.searchsorted(shown[starts], change.step.after)), len(xs) - 1)
            marks[vertex] = (xs[vertex], ys[vertex], change.step.worse)
    path = "M" + " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True)) + "h0"
    return Sparkline(path, list(marks.values()))
