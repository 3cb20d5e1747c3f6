"""The rule: what two estimates say about a change."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.options import check_option
from crucible_timer.stats.interval import Estimate, estimate

MIN_ROUNDS = 8
# Beyond these a number is no measurement in any unit, and its ratios would overflow.
SMALLEST, LARGEST = 1e-100, 1e100

# asv stores 5 digits of a bound, and intervals that separate must still do so once stored.
_STORED_PRECISION = 1.1e-4
# A change of exactly the threshold must get one verdict in every unit.
_ROUNDING = 1e-12
_LARGEST_LOG = 700.0  # math.exp overflows soon after


class Verdict(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    INCOMPARABLE = "incomparable"
    FAILED = "failed"
    SKIPPED = "skipped"

    @property
    def is_change(self) -> bool:
        return self in (Verdict.SLOWER, Verdict.FASTER)


class Reason(StrEnum):
    """Why a verdict was given. The codes are stored in files, so none may change."""

    INTERVALS_SEPARATE = "intervals_separate"
    WITHIN_MARGIN = "within_margin"

    TOO_FEW_ROUNDS = "too_few_rounds"
    TOO_NOISY = "too_noisy"
    INTERVALS_OVERLAP = "intervals_overlap"
    NOT_REPRODUCED = "not_reproduced"
    WILD_ROUNDS = "wild_rounds"
    BELOW_MIN_EFFECT = "below_min_effect"
    UNUSABLE_VALUES = "unusable_values"
    UNSTEADY_CLOCKS = "unsteady_clocks"
    QUICK_RUN = "quick_run"
    UNPROVEN = "unproven_across_cards"
    ENVIRONMENT_CHANGED = "environment_changed"
    NO_ROUNDS = "no_rounds"

    BENCHMARK_CHANGED = "benchmark_changed"
    SETTINGS_CHANGED = "settings_changed"
    CLOCK_CHANGED = "clock_changed"
    GPU_CHANGED = "gpu_changed"
    BASE_MISSING = "base_missing"
    BASE_FAILED = "base_failed"
    BASE_SKIPPED = "base_skipped"
    BASE_INVALID = "base_invalid"
    HEAD_MISSING = "head_missing"

    HEAD_FAILED = "head_failed"
    HEAD_INVALID = "head_invalid"
    HEAD_SKIPPED = "head_skipped"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Reason.INTERVALS_SEPARATE: "the 99% intervals separate",
    Reason.WITHIN_MARGIN: "a change as large as the margin is ruled out",
    Reason.TOO_FEW_ROUNDS: f"too few rounds; a verdict needs {MIN_ROUNDS} on each side",
    Reason.TOO_NOISY: "too noisy to rule a change out; more rounds would narrow it",
    Reason.INTERVALS_OVERLAP: "a change is likely, but the intervals overlap; measure more rounds",
    Reason.NOT_REPRODUCED: "the change did not hold up in further rounds; measure it again",
    Reason.WILD_ROUNDS: "some rounds read far from the rest; look for an autotuner or other load",
    Reason.BELOW_MIN_EFFECT: "past the margin but short of min_effect; raise margin to allow it",
    Reason.UNUSABLE_VALUES: "a reading is zero, negative or not finite, so there is no ratio",
    Reason.UNSTEADY_CLOCKS: "the card's clocks were unsteady (tier C); measure it again",
    Reason.QUICK_RUN: "a quick run is no evidence; measure it without --quick",
    Reason.UNPROVEN: "unproven: two cards can differ by this much; measure both commits on one",
    Reason.ENVIRONMENT_CHANGED: "the environment changed too, so the commit is not blamed",
    Reason.NO_ROUNDS: "two runs can differ by this much; give the benchmark a clock to get rounds",
    Reason.BENCHMARK_CHANGED: "the benchmark's code changed",
    Reason.SETTINGS_CHANGED: "the sampling settings changed",
    Reason.CLOCK_CHANGED: "timed with different clocks",
    Reason.GPU_CHANGED: "measured on different GPU models",
    Reason.BASE_MISSING: "the base has no result",
    Reason.BASE_FAILED: "not compared: it failed at the base, and works at the head",
    Reason.BASE_SKIPPED: "not compared: it was skipped at the base",
    Reason.BASE_INVALID: "the base's stored value is not a measurement",
    Reason.HEAD_MISSING: "the head has no result",
    Reason.HEAD_FAILED: "it failed at the head",
    Reason.HEAD_INVALID: "the head's stored value is not a measurement",
    Reason.HEAD_SKIPPED: "the benchmark declined to run",
}


@dataclass(frozen=True, slots=True)
class Thresholds:
    min_effect: float = 0.02  # a smaller change is never called slower or faster
    margin: float = 0.05  # "same" rules out a change of this size


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    reason: Reason
    ratio: float | None = None  # head over base
    ratio_ci: tuple[float, float] | None = None  # 99%

    @property
    def could_hide(self) -> float | None:
        """The largest change, either way, that the interval allows: 0.07 for 7%."""
        if self.ratio_ci is None:
            return None
        return max(self.ratio_ci[1] - 1, 1 - self.ratio_ci[0])

    @property
    def shows_a_move(self) -> bool:
        """The readings differ, proven or likely, whatever the cause."""
        return self.verdict.is_change or self.reason is Reason.INTERVALS_OVERLAP

    def withheld(self, reason: Reason) -> "Judgement":
        """The same figures, with no verdict drawn from them."""
        return replace(self, verdict=Verdict.INCONCLUSIVE, reason=reason)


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
    """Keep the ratio, but not an interval that would claim more than the rounds can bear."""
    return Judgement(Verdict.INCONCLUSIVE, reason, judgement.ratio)


def all_positive(readings: Sequence[float]) -> bool:
    return all(reading is not None and SMALLEST < reading < LARGEST for reading in readings)


def _ratio(logarithm: float) -> float:
    return math.exp(max(-_LARGEST_LOG, min(logarithm, _LARGEST_LOG)))
