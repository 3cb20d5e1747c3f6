"""The rule: what two estimates say about a change."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.amounts import LARGEST, SMALLEST
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.options import check_option
from crucible_timer.stats.interval import Estimate, estimate

# asv stores 5 digits of a bound, and intervals that separate must still do so once stored.
_STORED_PRECISION = 1.1e-4
# A change of exactly the threshold must get one verdict in every unit.
_ROUNDING = 1e-12
_LARGEST_LOG = 700.0  # math.exp overflows soon after


def judge(
    base_rounds: Iterable[float],
    head_rounds: Iterable[float],
    *,
    min_effect: float = 0.02,
    margin: float = 0.05,
    tick: float = 0.0,
) -> Judgement:
    """Is the head slower than the base? Each side is one time a round, from separate processes.

    `tick` is the clock's resolution, in the rounds' unit.
    """
    min_effect, margin, tick = (
        number.item() if isinstance(number, np.generic) else number
        for number in (min_effect, margin, tick)
    )
    check_option("min_effect", min_effect, "judge()")
    check_option("margin", margin, "judge()")
    if not 0 <= tick < math.inf:
        raise CrucibleError(f"judge(): tick is {tick!r}, but must be finite and not negative")
    base, head = _readings(base_rounds, "base_rounds"), _readings(head_rounds, "head_rounds")
    fewest = min(len(base), len(head))
    if not fewest:
        return Judgement(Verdict.INCONCLUSIVE, Reason.TOO_FEW_ROUNDS)
    if not (all_positive(base) and all_positive(head)):
        return Judgement(Verdict.INCONCLUSIVE, Reason.UNUSABLE_VALUES)
    judgement = judge_estimates(
        estimate(base, tick), estimate(head, tick), Thresholds(min_effect, margin)
    )
    return judgement if fewest >= MIN_ROUNDS else too_little(judgement, Reason.TOO_FEW_ROUNDS)


def _readings(rounds: Iterable[float], name: str) -> list[float]:
    """As plain floats, whatever held them. A missing or masked round is NaN."""
    try:
        numbers = np.array(list(rounds.tolist() if hasattr(rounds, "tolist") else rounds), float)
    except OverflowError:
        return [math.inf]
    except (TypeError, ValueError) as error:
        raise TypeError(f"judge(): {name} must be numbers, one a round: {error}") from None
    if numbers.size != len(numbers) or isinstance(rounds, str | bytes | dict):
        raise TypeError(f"judge(): {name} must be a flat list, with one number a round")
    return [float(number) for number in numbers.flat]


def judge_estimates(
    base: Estimate, head: Estimate, thresholds: Thresholds, *, higher_is_better: bool = False
) -> Judgement:
    """The rule itself, for positive estimates. It works in logarithms, so the sides mirror."""
    change = math.log(head.value) - math.log(base.value)
    # The sides' errors are independent, so they add in quadrature.
    least = change - math.hypot(math.log(head.value / head.low), math.log(base.high / base.value))
    most = change + math.hypot(math.log(head.high / head.value), math.log(base.value / base.low))
    min_effect, margin = math.log1p(thresholds.min_effect), math.log1p(thresholds.margin)
    matters = abs(change) >= min_effect - _ROUNDING

    if matters and separate(base, head):
        worse = (change > 0) != higher_is_better
        verdict, reason = Verdict.SLOWER if worse else Verdict.FASTER, Reason.INTERVALS_SEPARATE
    elif matters and (least > 0 or most < 0):
        verdict, reason = Verdict.INCONCLUSIVE, Reason.INTERVALS_OVERLAP
    elif max(most, -least) < margin - _ROUNDING:
        verdict, reason = Verdict.SAME, Reason.WITHIN_MARGIN
    elif margin < max(least, -most) and max(most, -least) < min_effect:
        verdict, reason = Verdict.INCONCLUSIVE, Reason.BELOW_MIN_EFFECT  # no round can settle it
    else:
        verdict, reason = Verdict.INCONCLUSIVE, Reason.TOO_NOISY
    return Judgement(verdict, reason, _ratio(change), (_ratio(least), _ratio(most)))


def separate(one: Estimate, other: Estimate, relative: float = 0.0, absolute: float = 0.0) -> bool:
    """Whether the intervals lie apart, by more than the given allowance."""
    gap_starts, gap_ends = min(one.high, other.high), max(one.low, other.low)
    return gap_ends > gap_starts * (1 + relative + _STORED_PRECISION) + absolute


def too_little(judgement: Judgement, reason: Reason) -> Judgement:
    """Withhold the verdict for want of evidence.

    Keep the ratio, but not an interval that would claim more than the rounds can bear.
    """
    return Judgement(Verdict.INCONCLUSIVE, reason, judgement.ratio)


def all_positive(readings: Sequence[float]) -> bool:
    return all(reading is not None and SMALLEST < reading < LARGEST for reading in readings)


def _ratio(logarithm: float) -> float:
    return math.exp(max(-_LARGEST_LOG, min(logarithm, _LARGEST_LOG)))
