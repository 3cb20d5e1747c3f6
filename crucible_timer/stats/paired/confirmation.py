"""What is asked of the rounds beyond the rule, before a verdict may stand."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special

from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.rule import too_little

_SHUFFLED_Z = float(special.ndtri(1 - 0.002 / 2))  # identical code passes 0.2% of the time


def fresh_rounds(taken: int) -> int:
    """How many rounds confirm a change. The more it took to see one, the smaller it is."""
    return max(MIN_ROUNDS, 2 * (taken // 6))


def doubt_stored(
    judgement: Judgement, base: Sequence[float], head: Sequence[float], margin: float
) -> Judgement:
    """Confirm a change between stored results, with each side's last rounds as the fresh ones."""
    if judgement.verdict is Verdict.SAME and outliers_differ(base, head, margin):
        return too_little(judgement, Reason.OUTLIERS)
    if not judgement.verdict.is_change:
        return judgement
    fresh = _last_rounds(base), _last_rounds(head)
    stands = holds_up(judgement, *fresh) and beats_shuffling(judgement, base, head)
    return judgement if stands else judgement.withheld(Reason.NOT_REPRODUCED)


def _last_rounds(rounds: Sequence[float]) -> Sequence[float]:
    """Those that were fresh if a paired check took them. All, where they are too few for that."""
    starts = range(MIN_ROUNDS, len(rounds))
    return rounds[max((n for n in starts if n + fresh_rounds(n) <= len(rounds)), default=0) :]


def holds_up(judgement: Judgement, base: Sequence[float], head: Sequence[float]) -> bool:
    """Whether these fresh rounds alone show half of the least change that is being claimed."""
    if not base or not head or judgement.ratio_ci is None:
        return False
    fresh_ratio = estimate(head).value / estimate(base).value
    low, high = map(math.sqrt, judgement.ratio_ci)
    return fresh_ratio > low if _rises(judgement) else fresh_ratio < high


def beats_shuffling(judgement: Judgement, base: Sequence[float], head: Sequence[float]) -> bool:
    """Whether the change is more than shuffling the rounds would give.

    A permutation test in its normal limit, which holds for noise of any shape.

    Where processes fall into two modes, a side that drew few of one gets too narrow an interval.
    """
    both = np.log([*base, *head])
    # A result withstands outliers in a quarter of its rounds.
    share = min(len(base), len(head)) / 4 / len(both)
    both = np.clip(both, *np.quantile(both, (share, 1 - share)))
    lead = both[len(base) :].mean() - both[: len(base)].mean()
    error = np.std(both, ddof=1) * math.sqrt(1 / len(base) + 1 / len(head))
    return bool((lead if _rises(judgement) else -lead) > _SHUFFLED_Z * error)


def _rises(judgement: Judgement) -> bool:
    """The verdict does not tell, where higher is better."""
    return (judgement.ratio or 1.0) > 1


def outliers_differ(base: Sequence[float], head: Sequence[float], margin: float) -> bool:
    """Whether the sides are a margin apart when no round is pulled in.

    One slow round that many others have not repeated is taken for a hiccup.
    """
    if min(len(base), len(head)) >= 2 * MIN_ROUNDS:
        base, head = sorted(base)[:-1], sorted(head)[:-1]
    return abs(math.log(fmean(head) / fmean(base))) >= math.log1p(margin)
