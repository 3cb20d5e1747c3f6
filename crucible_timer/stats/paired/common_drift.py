"""Taking out of a paired check what both sides' rounds do together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.stats.interval import estimate, spread
from crucible_timer.stats.rule import all_positive

# Sides that move together only by chance would get too narrow an interval.
_CHANCE = 0.001


def without_common_drift(base: CaseResult, head: CaseResult) -> tuple[CaseResult, CaseResult]:
    """Both results, less the drift that their rounds share.

    Round i of each side must have been taken next to the other's. Their ratio is kept.

    The sides are left uncorrelated, so their errors still add in quadrature.
    """
    is_ok = base.status is head.status is Status.OK
    if not (is_ok and (levelled := without_drift(base.rounds, head.rounds))):
        return base, head
    return with_rounds(base, levelled[0]), with_rounds(head, levelled[1])


def without_drift(
    base: Sequence[float], head: Sequence[float]
) -> tuple[list[float], list[float]] | None:
    """The same for any readings. None where they show no drift."""
    count = len(base)
    if not (MIN_ROUNDS <= count == len(head) and all_positive([*base, *head])):
        return None
    old, new = np.array(base), np.array(head)
    levels, gaps = np.sqrt(old) * np.sqrt(new), np.sqrt(new) / np.sqrt(old)
    level = float(np.median(levels))
    # With no drift these two are equal.
    together = spread((levels / level).tolist())
    apart = spread((gaps / np.median(gaps)).tolist())
    if together**2 <= apart**2 * special.fdtri(count - 1, count - 1, 1 - _CHANCE) or not together:
        return None
    factors = (level / levels) ** (1 - apart / together)
    return (old * factors).tolist(), (new * factors).tolist()


def with_rounds(result: CaseResult, rounds: Sequence[float]) -> CaseResult:
    value, low, high = estimate(rounds, result.facts.tick_s if result.facts else 0.0)
    return replace(result, value=value, ci=(low, high), rounds=tuple(rounds))
