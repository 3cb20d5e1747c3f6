"""Comparable points of a history, and the level of any stretch of them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.stats.history.noise import card_offsets, history_noise, wander
from crucible_timer.stats.interval import ALPHA, Z_99, Estimate, Floats, at_least_a_tick

Indices = NDArray[np.intp]
Places = int | Indices

# Exact values still need a finite weight, and one that running sums can hold.
_LEAST_DEVIATION = 1e-5
_WIDEST_REACH = 20.0


@dataclass(frozen=True)
class ComparablePoints:
    """Measured commits that may be compared with each other."""

    commits: Indices
    levels: Floats  # three rows: value, low and high
    rounds: Indices
    cards: Indices  # a number for each GPU in each environment
    environments: Indices
    tick: float


class LogSeries:
    """Comparable points in logarithms, with the level of any stretch.

    Works in logarithms. A stretch is the points from `start` up to, not including, `stop`.
    """

    def __init__(self, points: ComparablePoints) -> None:
        self.points = points
        self.has_rounds = bool(points.rounds[0])
        logs, low, high = np.log(points.levels)
        reaches = np.minimum((logs - low, high - logs), _WIDEST_REACH)
        below, above = _true_to_their_rounds(reaches, points.rounds)
        same_card = points.cards[1:] == points.cards[:-1]
        self.logs = logs if same_card.all() else logs - card_offsets(logs, points.cards)

        moves = np.diff(self.logs)
        if 2 * same_card.sum() >= len(moves):
            moves = moves[same_card]
        stated = float(np.median(below + above)) / (2 * Z_99)
        self.noise = history_noise(moves, stated, has_rounds=self.has_rounds)
        self._wander = wander(moves, self.noise)
        # Every commit is a chance of a false mark, so the 1% is shared among them all.
        self.least_score = float(special.ndtri(1 - ALPHA / 2 / max(len(self) - 1, 1)))

        self._reaches = np.maximum((below, above), self.noise.reach)
        deviations = np.maximum(self._reaches / Z_99, _LEAST_DEVIATION)
        self.weights = deviations.mean(axis=0) ** -2
        self._weighted_logs = self.weights * (self.logs - self.logs[0])
        self._weight_sums = running_sum(self.weights)
        self._log_sums = running_sum(self._weighted_logs)
        self._below_sums, self._above_sums = map(running_sum, (self.weights * deviations) ** 2)

    def __len__(self) -> int:
        return len(self.logs)

    def level(self, start: int, stop: int) -> Estimate:
        """The weighted mean, with its 99% interval."""
        shares = self.weights[start:stop] / self.weights[start:stop].sum()
        value = math.exp((shares * self.logs[start:stop]).sum())
        squares = ((shares * self._reaches[:, start:stop]) ** 2).sum(axis=1)
        below, above = np.sqrt(squares + (Z_99 * self._wander) ** 2)
        level = Estimate(value, value * math.exp(-below), value * math.exp(above))
        # A lone point's interval was given its tick when it was stored.
        return at_least_a_tick(level, self.points.tick) if stop - start > 1 else level

    def contrast(self, start: Places, cut: Places, stop: Places) -> tuple[Floats, Floats]:
        """The rise from the stretch before `cut` to the one after, and that in standard errors."""
        rise, before, after = self._rise(start, cut, stop)
        below, above = self._below_sums, self._above_sums
        # Intervals are lopsided, and only the sides that face each other count.
        variance = np.where(
            rise > 0,
            (above[cut] - above[start]) / before**2 + (below[stop] - below[cut]) / after**2,
            (below[cut] - below[start]) / before**2 + (above[stop] - above[cut]) / after**2,
        )
        variance = np.maximum(variance + 2 * self._wander**2, _LEAST_DEVIATION**2 / len(self))
        return rise, np.abs(rise) / np.sqrt(variance)

    def best_cut(self, start: int, stop: int) -> int:
        """Where two levels fit the stretch best, by weighted least squares."""
        rise, before, after = self._rise(start, np.arange(start + 1, stop), stop)
        return start + 1 + int((rise**2 / (1 / before + 1 / after)).argmax())

    def _rise(self, start: Places, cut: Places, stop: Places) -> tuple[Floats, Floats, Floats]:
        """Also gives the weight of each stretch."""
        weights, logs = self._weight_sums, self._log_sums
        before = np.maximum(weights[cut] - weights[start], _WIDEST_REACH**-2)
        after = np.maximum(weights[stop] - weights[cut], _WIDEST_REACH**-2)
        return (logs[stop] - logs[cut]) / after - (logs[cut] - logs[start]) / before, before, after

    def rise_on_shared_cards(self, start: int, cut: int, stop: int) -> tuple[float, float]:
        """Like `contrast`, but each GPU is held only against itself."""
        cards = self.points.cards
        count = int(cards.max()) + 1
        old, new = slice(start, cut), slice(cut, stop)
        before, after, logs_before, logs_after = (
            np.bincount(cards[side], column[side], count)
            for column in (self.weights, self._weighted_logs)
            for side in (old, new)
        )
        shared = (before > 0) & (after > 0)
        if not shared.any():
            return 0.0, 0.0
        before, after = before[shared], after[shared]
        precisions = 1 / (1 / before + 1 / after)
        rises = logs_after[shared] / after - logs_before[shared] / before
        rise = float(np.average(rises, weights=precisions))
        return rise, abs(rise) * math.sqrt(precisions.sum())


def _true_to_their_rounds(reaches: Floats, rounds: Indices) -> Floats:
    """A few rounds understate their own spread, so the fuller results' stands in for it."""
    is_full = rounds >= MIN_ROUNDS
    if is_full.all() or not is_full.any():
        return reaches
    of_one_round = np.median(reaches[:, is_full] * np.sqrt(rounds[is_full]))
    return np.where(is_full, reaches, np.maximum(reaches, of_one_round / np.sqrt(rounds)))


def running_sum(numbers: Floats) -> Floats:
    return np.concatenate(([0.0], np.cumsum(numbers)))
