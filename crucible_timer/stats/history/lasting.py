"""Finding a lasting step in a short history of stock asv results.

With few commits, real changes are a large share of the moves between neighbours. They pass for
noise there, and then hide behind it. So here the noise is the scatter about the two levels.
"""

import math
from typing import NamedTuple

import numpy as np

from crucible_timer.stats.history.series import LogSeries
from crucible_timer.stats.interval import Z_99, Estimate, Floats
from crucible_timer.stats.likeness import BETWEEN_RUNS
from crucible_timer.stats.rule import separate

_LONGEST = 16  # results; a longer history shows its noise well enough
_LASTING = 4  # results at the new level
_LEAST_RISE = math.log(1.3)  # so few results can understate their scatter by half
_ENOUGH_TO_DROP_A_SPIKE = 6


class Shift(NamedTuple):
    cut: int
    old: Estimate
    new: Estimate


def find_shift(series: LogSeries, start: int, stop: int) -> Shift | None:
    """Find the largest step in a stretch after which no result comes near an earlier one."""
    if series.has_rounds or len(series) > _LONGEST:
        return None
    shifts = (_shift(series, start, cut, stop) for cut in range(start + 1, stop - _LASTING + 1))
    return max(filter(None, shifts), key=_gap, default=None)


def _shift(series: LogSeries, start: int, cut: int, stop: int) -> Shift | None:
    levels = np.log(series.points.levels)
    before, after = levels[:, start:cut], levels[:, cut:stop]
    sign = np.sign(after[0, 0] - before[0, 0])
    if (sign * after[0]).min() - (sign * before[0]).max() < math.log1p(BETWEEN_RUNS.relative):
        return None
    if after.shape[1] >= _ENOUGH_TO_DROP_A_SPIKE:  # one that overshoots is no evidence against it
        after = np.delete(after, (sign * after[0]).argmax(), axis=1)
    squares = sum(((side[0] - side[0].mean()) ** 2).sum() for side in (before, after))
    scatter = math.sqrt(squares / (before.shape[1] + after.shape[1] - 2))
    old, new = _level(before, scatter), _level(after, scatter)
    is_large = abs(math.log(new.value / old.value)) >= _LEAST_RISE
    return Shift(cut, old, new) if is_large and separate(old, new) else None


def _level(logs: Floats, scatter: float) -> Estimate:
    """Estimate a level, with an interval no narrower than the narrowest stored one implies."""
    value, low, high = logs
    below, above = (
        max(Z_99 * scatter, float(reach.min())) / math.sqrt(len(value))
        for reach in (value - low, high - value)
    )
    middle = float(value.mean())
    return Estimate(*map(math.exp, (middle, middle - below, middle + above)))


def _gap(shift: Shift) -> float:
    return max(shift.old.low, shift.new.low) / min(shift.old.high, shift.new.high)
