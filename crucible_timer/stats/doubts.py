"""What a paired check asks of the rounds beyond the rule, before it lets a verdict stand."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special

from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Verdict
from crucible_timer.stats.interval import estimate

_SHUFFLED_Z = float(special.ndtri(1 - 0.002 / 2))  # identical code passes 0.2% of the time


def holds_up(judgement: Judgement, base: Sequence[float], head: Sequence[float]) -> bool:
    """Whether these fresh rounds alone show half of the least change that is being claimed."""
    if not base or not head or judgement.ratio_ci is None:
        return False
    fresh_ratio = estimate(head).value / estimate(base).value
    low, high = map(math.sqrt, judgement.ratio_ci)
    return fresh_ratio > low if judgement.verdict is Verdict.SLOWER else fresh_ratio < high


def beats_shuffling(judgement: Judgement, base: Sequence[float], head: Sequence[float]) -> bool:
    """A permutation test in its normal limit, which holds for noise of any shape.

    Where processes fall into two modes, a side that drew few of one gets too narrow an interval.
    """
    both = np.array([*base, *head]) / max(base)
    # A result withstands wild readings in a quarter of its rounds, which is an eighth of these.
    both = np.clip(both, *np.quantile(both, (1 / 8, 7 / 8)))
    lead = both[len(base) :].mean() - both[: len(base)].mean()
    error = np.std(both, ddof=1) * math.sqrt(1 / len(base) + 1 / len(head))
    return bool((lead if judgement.verdict is Verdict.SLOWER else -lead) > _SHUFFLED_Z * error)


def wild_rounds_differ(base: Sequence[float], head: Sequence[float], margin: float) -> bool:
    """Whether the sides are a margin apart when no round is pulled in.

    One slow round that many others have not repeated is taken for a hiccup.
    """
    if min(len(base), len(head)) >= 2 * MIN_ROUNDS:
        base, head = sorted(base)[:-1], sorted(head)[:-1]
    return abs(math.log(fmean(head) / fmean(base))) >= math.log1p(margin)
