"""How much a history moves from commit to commit when the code has not changed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from crucible_timer.stats.interval import Floats, student_99

# With fewer quiet moves than this, a history says little about its own noise.
ENOUGH_MOVES = 5
_OUTLYING_DEVIATIONS = 4.0
_STEP_DEVIATIONS = 3.5
_MEDIAN_SIZE = float(special.ndtri(0.75))  # of a standard normal number


class Noise(NamedTuple):
    deviation: float  # of one point, in logarithms
    moves: int  # how many moves between neighbours it was read from

    @property
    def reach(self) -> float:
        """Half the width of one point's 99% interval."""
        return self.deviation * student_99(self.moves)

    @property
    def is_known(self) -> bool:
        """Whether the history has shown how noisy it is.

        One exact repeat is enough to show a count, such as a kernel's registers.
        """
        return self.moves >= ENOUGH_MOVES or (self.moves > 0 and self.deviation == 0)


def history_noise(moves: Floats, stated: float, *, has_rounds: bool) -> Noise:
    """A history's noise, from the moves between neighbours and from their own intervals.

    Of m moves at most 2√m are taken for real changes, so whatever happens more often is noise.
    """
    count = len(moves)
    quiet = count - math.ceil(2 * math.sqrt(count))
    if not has_rounds:  # these intervals are too narrow, so even a short history must speak
        quiet = max(quiet, count // 3)
    if quiet < 1:
        return Noise(0.0, 0)
    # A steady drift shifts every move, and is not noise.
    trend = np.sort(moves)[count // 4 : count - count // 4].mean()
    return min(
        _grow(moves, quiet, stated), _grow(moves - trend, max(quiet, count // 2 + 1), stated)
    )


def _grow(moves: Floats, quiet: int, stated: float) -> Noise:
    """Start from the smallest moves, and take in the next for as long as it resembles them."""
    sizes = np.sort(np.abs(moves)) / math.sqrt(2)
    deviations = np.sqrt(np.cumsum(sizes**2) / np.arange(1, len(sizes) + 1))
    for taken in range(quiet, len(sizes)):
        deviation = float(deviations[taken - 1])
        limit = max(_OUTLYING_DEVIATIONS * max(deviation, stated), student_99(taken) * deviation)
        if sizes[taken] > limit:
            return Noise(deviation, taken)
    return Noise(float(deviations[-1]), len(sizes))


def wander(moves: Floats, noise: Noise) -> float:
    """The deviation of noise that lasts for several commits, and so does not average out.

    It shows as the means of a few commits differing more than their points' noise explains.
    """
    width = round(len(moves) ** (1 / 3))
    if len(moves) < 8 * max(width, 2) or not noise.deviation:
        return 0.0
    means = np.convolve(_quiet_path(moves), np.full(width, 1 / width), "valid")
    # Second differences, to which a steady drift adds nothing.
    bends = means[2 * width :] - 2 * means[width:-width] + means[: -2 * width]
    deviation = float(np.median(np.abs(bends))) / _MEDIAN_SIZE / math.sqrt(6)
    by_chance = noise.deviation * (1 / math.sqrt(width) + 1 / math.sqrt(len(moves)))
    return math.sqrt(max(deviation**2 - by_chance**2, 0.0))


def _quiet_path(moves: Floats) -> Floats:
    """The history with its spikes and its steps taken out."""
    limit = _STEP_DEVIATIONS * float(np.median(np.abs(moves))) / _MEDIAN_SIZE
    # Spikes go first: dropping only the larger of a spike's two moves would leave a step.
    path = np.cumsum(moves)
    before, point, after = path[:-2], path[1:-1], path[2:]
    between = np.clip(point, np.minimum(before, after), np.maximum(before, after))
    path[1:-1] = np.where(np.abs(point - between) > limit / 2, between, point)
    moves = np.diff(path)
    return np.cumsum(moves * (np.abs(moves) <= limit))


def card_offsets(logs: Floats, cards: NDArray[np.intp]) -> Floats:
    """How far each point's GPU reads above the most used GPU.

    It is zero unless the history goes back and forth between GPUs so often that a real change
    cannot pass for their difference.
    """
    switches = np.flatnonzero(cards[1:] != cards[:-1])
    ends = np.r_[cards[switches], cards[switches + 1]]
    starts = np.r_[cards[switches + 1], cards[switches]]
    rises = logs[switches] - logs[switches + 1]
    rises = np.r_[rises, -rises]
    offsets = np.full(cards.max() + 1, np.nan)
    offsets[np.bincount(cards).argmax()] = 0.0
    while True:
        linked = np.isnan(offsets[ends]) & ~np.isnan(offsets[starts])
        links = np.bincount(ends[linked], minlength=len(offsets))
        card = links.argmax()
        if links[card] < ENOUGH_MOVES:
            return np.nan_to_num(offsets)[cards]
        chosen = linked & (ends == card)
        offsets[card] = np.median(rises[chosen] + offsets[starts[chosen]])
