"""Taking out of a paired check what both sides' rounds do together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.stats.interval import estimate, spread
from crucible_timer.stats.verdict import all_positive

# Sides that move together only by chance would get too narrow an interval.
_CHANCE = 0.001


def without_common_drift(base: CaseResult, head: CaseResult) -> tuple[CaseResult, CaseResult]:
    """Round i of each side must have been taken next to the other's. Their ratio is kept.

    The sides are left uncorrelated, so their errors still add in quadrature.
    """
    count = len(base.rounds)
    if not (base.status is head.status is Status.OK and MIN_ROUNDS <= count == len(head.rounds)):
        return base, head
    if not all_positive([*base.rounds, *head.rounds]):
        return base, head
    old, new = np.array(base.rounds), np.array(head.rounds)
    levels, gaps = np.sqrt(old) * np.sqrt(new), np.sqrt(new) / np.sqrt(old)
    level = float(np.median(levels))
    # With no drift these two are equal.
    together = spread((levels / level).tolist())
    apart = spread((gaps / np.median(gaps)).tolist())
    if together**2 <= apart**2 * special.fdtri(count - 1, count - 1, 1 - _CHANCE) or not together:
        return base, head
    factors = (level / levels) ** (1 - apart / together)
    return with_rounds(base, (old * factors).tolist()), with_rounds(head, (new * factors).tolist())


def with_rounds(result: CaseResult, rounds: Sequence[float]) -> CaseResult:
    value, low, high = estimate(rounds, result.facts.tick_s if result.facts else 0.0)
    return replace(result, value=value, ci=(low, high), rounds=tuple(rounds))
