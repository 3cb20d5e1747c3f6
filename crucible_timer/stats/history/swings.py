"""Whether a step rests on one result of a history that often swings as far."""

import math

import numpy as np

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.stats.history.steps import HistoryStep
from crucible_timer.stats.interval import Floats

_OFTEN = 2  # one swing may be a regression and its revert
_AS_FAR = 0.75  # of the step's size, in logarithms


def swings_like(step: HistoryStep, values: Floats) -> int:
    """How often the history went as far and back. Zero if seldom, or if the step has lasted."""
    old, new = step.level_before.value, step.level_after.value
    measured = np.flatnonzero(values > SMALLEST)
    if min(old, new) <= SMALLEST or old == new:
        return 0
    moves = np.diff(np.log(values[measured])) / math.log(new / old)
    before, after = measured.searchsorted([step.before, step.after]).tolist()
    leaves_a_spike = before > 0 and bool(moves[before - 1] <= -_AS_FAR)
    if not (leaves_a_spike or after == len(moves)):
        return 0
    others = np.delete(moves, slice(before - leaves_a_spike, after))
    swings = int(min((others >= _AS_FAR).sum(), (others <= -_AS_FAR).sum()))
    return swings if swings >= _OFTEN else 0
