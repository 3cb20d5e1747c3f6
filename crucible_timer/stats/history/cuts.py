"""Cutting a series into level stretches."""

import numpy as np

from crucible_timer.stats.history.series import Indices, LogSeries

# Windows come only in doubling widths, so they see a little less than the best stretch would.
_CANDIDATE_SHARE = 0.8


def find_bounds(series: LogSeries, least_rise: float) -> list[int]:
    """Where each stretch starts, then where the last stops. Neighbours differ beyond chance."""
    bounds = np.r_[0, _candidates(series, least_rise), len(series)]
    while True:
        bounds = _prune(series, bounds, least_rise)
        count = len(bounds)
        _place(series, bounds)
        bounds = _prune(series, bounds, least_rise)
        if len(bounds) == count:
            return [int(bound) for bound in bounds]


def _candidates(series: LogSeries, least_rise: float) -> Indices:
    """Windows of every width, since a spike hides in a wide one and a small step in a narrow."""
    count = len(series)
    cuts = np.arange(1, count)
    found = np.zeros(len(cuts), dtype=bool)
    width = 1
    while width < count:
        rises, scores = series.contrast(
            np.maximum(cuts - width, 0), cuts, np.minimum(cuts + width, count)
        )
        standing = (scores > _CANDIDATE_SHARE * series.least_score) & (np.abs(rises) >= least_rise)
        if width == 1:
            found |= standing
        elif standing.any():
            # The peak of each run, and of each `width` cuts of a run that a drift draws out.
            at = np.flatnonzero(standing)
            run_starts = np.r_[True, np.diff(at) > 1]
            since_start = at - at[run_starts][np.cumsum(run_starts) - 1]
            pieces = since_start % (4 * width) == 0
            peaks = np.maximum.reduceat(scores[at], np.flatnonzero(pieces))
            found[at[scores[at] == peaks[np.cumsum(pieces) - 1]]] = True
        width *= 2
    return cuts[found]


def _prune(series: LogSeries, bounds: Indices, least_rise: float) -> Indices:
    """Drop the cuts that do not stand, the weakest first, as each drop lengthens its neighbours."""
    while len(bounds) > 2:
        rises, scores = series.contrast(bounds[:-2], bounds[1:-1], bounds[2:])
        failing = (scores < series.least_score) | (np.abs(rises) < least_rise)
        if not failing.any():
            break
        strengths = np.r_[np.inf, np.where(failing, scores, np.inf), np.inf]
        inner = strengths[1:-1]
        weakest = failing & (inner < strengths[:-2]) & (inner <= strengths[2:])
        bounds = bounds[np.r_[True, ~weakest, True]]
    return bounds


def _place(series: LogSeries, bounds: Indices) -> None:
    """Move each cut to where it best parts the two stretches beside it."""
    for index in range(1, len(bounds) - 1):
        bounds[index] = series.best_cut(int(bounds[index - 1]), int(bounds[index + 1]))
