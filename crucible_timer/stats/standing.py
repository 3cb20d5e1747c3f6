"""How much of a step is left at the newest commit."""

from collections.abc import Sequence
from typing import NamedTuple

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.judgement import Verdict
from crucible_timer.stats.steps import Step


class Standing(NamedTuple):
    """The level before a step, and the latest one."""

    before: float
    now: float  # as if the jumps that no commit answers for had not happened
    is_adjusted: bool  # there were such jumps, so `now` is no reading

    @property
    def ratio(self) -> float | None:
        return self.now / self.before if min(self.before, self.now) > SMALLEST else None


def standing_of(steps: Sequence[Step], index: int) -> Standing:
    """A later break, or change of card, neither fixes a loss nor adds to it."""
    step = steps[index]
    now, is_adjusted = (step.level_now or step.level_after).value, False
    for later in reversed(steps[index + 1 :]):
        old, new = later.level_before.value, later.level_after.value
        is_calm_break = later.kind.is_break and later.judgement.verdict is Verdict.SAME
        counts = later.judgement.verdict.is_change or (later.unproven and step.unproven)
        if not (counts or is_calm_break or old == new):
            now = now * old / new if min(old, new, now) > SMALLEST else now + old - new
            is_adjusted = True
    return Standing(step.level_before.value, now, is_adjusted)
