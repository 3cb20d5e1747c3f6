"""From samples to a round, and from rounds to a value with its 99% interval."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

ALPHA = 0.01
Z_99 = float(special.ndtri(1 - ALPHA / 2))

# A round is an outlier beyond Tukey's outer fences, but rounds that nearly agree never are.
_FENCE_IN_IQRS = 3.0
_NEAREST_FENCE = 0.02
_RESAMPLES = 4_000
_MOST_ROUNDS_RESAMPLED = 256


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def summarize_round(samples: Sequence[float]) -> float:
    """The interquartile mean: as robust as a median, but not stuck on the clock's ticks."""
    ordered = _sorted(samples)
    # A sample astride a quartile counts in part.
    shares = 2 * np.diff(np.clip(np.arange(len(ordered) + 1) / len(ordered), 0.25, 0.75))
    middle = ordered[len(ordered) // 2]  # summing offsets from it keeps equal readings exact
    return float(middle + shares @ (ordered - middle))


def estimate(rounds: Sequence[float], tick: float = 0.0) -> Estimate:
    """The mean of the rounds, outliers pulled in, with its 99% bootstrap interval.

    Below 8 rounds the interval covers less than it says, and no verdict rests on it.
    """
    ordered = _sorted(rounds)
    count = len(ordered)
    middle = float(ordered[count // 2])
    offsets = winsorize(ordered) - middle
    shift = float(offsets.mean())
    below, above = _bootstrap_reach(offsets - shift)
    # A few rounds understate their own spread, so a plain percentile interval is too narrow.
    widening = student_for_rounds(count) / Z_99 * math.sqrt(count / max(count - 1, 1))
    value = middle + shift
    # The range of 8 rounds already holds their median 99.2% of the time.
    low = max(value - below * widening, float(ordered[0]))
    high = min(value + above * widening, float(ordered[-1]))
    return at_least_a_tick(Estimate(value, low, high), tick)


def spread(rounds: Sequence[float]) -> float:
    """The standard deviation between two or more rounds, outliers pulled in."""
    return float(winsorize(_sorted(rounds)).std(ddof=1))


def student_for_rounds(count: int) -> float:
    """Student's 99% point for this many rounds.

    The mean and the two fences each take a degree of freedom.
    """
    return student_99(count - 3)


def at_least_a_tick(level: Estimate, tick: float) -> Estimate:
    value, low, high = level
    if not 0 < tick < math.inf:
        return level
    # A ratio needs a bound above zero, even where the tick dwarfs the value.
    low = min(low, value - (min(tick, value) if value > 0 else tick) / 2)
    return Estimate(value, low, max(high, value + tick / 2, math.nextafter(low + tick, math.inf)))


def student_99(degrees: int) -> float:
    """Student's two-sided 99% point. Fewer than 3 degrees of freedom count as 3."""
    return float(special.stdtrit(max(degrees, 3), 1 - ALPHA / 2))


def _sorted(readings: Sequence[float]) -> Floats:
    numbers = np.asarray(readings, dtype=np.float64)
    numbers = np.sort(numbers[np.isfinite(numbers)])
    if not numbers.size:
        raise ValueError("there is no finite reading to sum up")
    return numbers


def winsorize(ordered: Floats) -> Floats:
    """Pull outliers in to the fences, and leave the others as they are.

    A median or a trimmed mean would waste rounds where processes fall into two modes.
    """
    last = len(ordered) - 1
    lower, upper = np.interp((last / 4, 3 * last / 4), np.arange(last + 1), ordered)
    reach = max(_FENCE_IN_IQRS * (upper - lower), _NEAREST_FENCE * abs(lower))
    return np.minimum(np.maximum(ordered, lower - reach), upper + reach)


def _bootstrap_reach(offsets: Floats) -> tuple[float, float]:
    """How far below and above zero the middle 99% of the resampled means reach."""
    count = len(offsets)
    if count > _MOST_ROUNDS_RESAMPLED:  # the bootstrap has reached its normal limit
        reach = Z_99 * math.hypot(*offsets) / count
        return reach, reach
    # einsum, because a matrix product would wake BLAS's threads beside the code being timed.
    means = np.sort(np.einsum("rb,r->b", _resample_shares(count), offsets))
    tail = int(_RESAMPLES * ALPHA / 2)
    return max(-float(means[tail]), 0.0), max(float(means[-1 - tail]), 0.0)


@lru_cache(maxsize=8)
def _resample_shares(count: int) -> Floats:
    """Each sorted round's share in each resample."""
    # RandomState's stream is frozen, so every NumPy gives the same interval.
    draws = np.random.RandomState(count).randint(count, size=(_RESAMPLES, count), dtype=np.int32)
    shares = np.zeros((count, _RESAMPLES))
    np.add.at(shares, (draws, np.arange(_RESAMPLES)[:, None]), 1 / count)
    return shares
