"""Telling a slow drift from a staircase of steps."""

import numpy as np

from crucible_timer.stats.history.series import Indices, LogSeries, running_sum
from crucible_timer.stats.interval import Z_99, Floats

_GRID = 24
_LEAST_WIDTH = 8


def is_abrupt(series: LogSeries, start: int, cut: int, stop: int, least_rise: float) -> bool:
    """Whether a jump at the cut remains once the stretches' own slope is taken out."""
    width = max(min(cut - start, stop - cut), _LEAST_WIDTH)  # over equal widths a bend cancels
    start, stop = max(start, cut - width), min(stop, cut + width)
    weights, logs = series.weights[start:stop], series.logs[start:stop]
    places = series.points.commits[start:stop]
    side = (np.arange(start, stop) >= cut).astype(np.intp)
    totals = np.bincount(side, weights)
    mean_places = np.bincount(side, weights * places) / totals
    mean_logs = np.bincount(side, weights * logs) / totals
    offsets = places - mean_places[side]
    leverage = (weights * offsets**2).sum()
    if stop - start < 3:
        return True
    slope = (weights * offsets * (logs - mean_logs[side])).sum() / leverage
    rise, distance = mean_logs[1] - mean_logs[0], mean_places[1] - mean_places[0]
    jump = (rise - slope * distance) * np.sign(rise)
    error = np.sqrt((1 / totals).sum() + distance**2 / leverage)
    return bool(jump >= max(Z_99 * error, least_rise / 2))


def fit_ramp(series: LogSeries, bounds: list[int]) -> tuple[int, int] | None:
    """The last point before a ramp and the first after, if it fits better than these stretches.

    Each cut, and each end of the ramp, must pay for itself as a lone step does.
    """
    start, stop = bounds[0], bounds[-1]
    if stop - start < 3:
        return None
    weights = series.weights[start:stop]
    logs = series.logs[start:stop] - np.average(series.logs[start:stop], weights=weights)
    commits = series.points.commits[start:stop]
    places = (commits - commits[0]).astype(np.float64)
    w, wx, wxx, wy, wxy = (
        running_sum(weights * column) for column in (1.0, places, places**2, logs, places * logs)
    )

    def explained(foot: Indices, top: Indices) -> Floats:
        """The weighted squares that a fit explains: flat to `foot`, straight to `top`, flat."""
        x, span = places[foot], places[top] - places[foot]
        inside, inside_x = w[top] - w[foot], wx[top] - wx[foot]
        ramp = (inside_x - x * inside) / span + w[-1] - w[top]
        squares = (wxx[top] - wxx[foot] - 2 * x * inside_x + x**2 * inside) / span**2
        products = (wxy[top] - wxy[foot] - x * (wy[top] - wy[foot])) / span - wy[top]
        return products**2 / np.maximum(squares + w[-1] - w[top] - ramp**2 / w[-1], 1e-12)

    last = stop - start - 1
    foot, top, reach = 0, last, last
    while reach:
        spacing = -(-2 * reach // _GRID)
        offsets = np.arange(-_GRID // 2, _GRID // 2 + 1) * spacing
        feet, tops = np.meshgrid(
            *(np.unique(np.clip(end + offsets, 0, last)) for end in (foot, top))
        )
        feet, tops = feet[tops > feet], tops[tops > feet]
        fits = explained(feet, tops)
        foot, top = int(feet[fits.argmax()]), int(tops[fits.argmax()])
        reach = 2 * spacing if spacing > 1 else 0

    edges = np.array(bounds) - start
    stairs = float((np.diff(wy[edges]) ** 2 / np.diff(w[edges])).sum())
    price = series.least_score**2
    if top - foot < 2 or fits.max() - 2 * price <= stairs - (len(bounds) - 2) * price:
        return None
    return start + foot, start + top
