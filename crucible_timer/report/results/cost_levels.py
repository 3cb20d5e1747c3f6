"""The values of a cost in many results at once, since a long history has millions."""

import math
from collections.abc import Sequence

import numpy as np

from crucible_timer.stats.interval import Floats, student_for_rounds, winsorize

_INNER_FENCE_IN_IQRS = 1.5  # no round within it is an outlier


def cost_levels(readings: Sequence[Sequence[float]], *, sampled: bool) -> Floats:
    """Rows of value, low and high, for results with equally many readings.

    An exact cost has NaN for its bounds.
    """
    matrix = np.array(readings, float)
    if sampled:
        return _estimates(np.sort(matrix, axis=1))
    return np.array([matrix[:, 0], *np.full((2, len(matrix)), np.nan)])


def _estimates(ordered: Floats) -> Floats:
    """The value of `estimate`, with the interval that its bootstrap tends to.

    Resampling each result would take several times as long as all the rest of the report.
    """
    count = ordered.shape[1]
    least, most = ordered[:, 0], ordered[:, -1]
    lower, upper = np.quantile(ordered, (0.25, 0.75), axis=1)
    has_outlier = np.maximum(lower - least, most - upper) > _INNER_FENCE_IN_IQRS * (upper - lower)
    winsorized = ordered.copy()
    for row in np.flatnonzero(has_outlier).tolist():
        winsorized[row] = winsorize(ordered[row])
    value = np.clip(winsorized.mean(axis=1), least, most)
    reach = student_for_rounds(count) * winsorized.std(axis=1) / math.sqrt(max(count - 1, 1))
    return np.array([value, np.maximum(value - reach, least), np.minimum(value + reach, most)])
