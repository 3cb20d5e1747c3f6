"""How much of a step is left at the newest commit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.judgement import Verdict
from crucible_timer.stats.history.steps import HistoryStep


class Standing(NamedTuple):
    """The level before a step, and the level that is left of it."""

    before: float
    now: float
    is_adjusted: bool  # later moves are left out, so `now` is not the latest reading

    @property
    def ratio(self) -> float | None:
        return self.now / self.before if min(self.before, self.now) > SMALLEST else None


def standing_of(steps: Sequence[HistoryStep], index: int) -> Standing:
    """How much of a step is left at the newest commit.

    What is left is at most the step itself, and what has come back once stays back.

    So no loss is counted for two commits, and a gain pays off the latest loss first.
    """
    step = steps[index]
    old, (new, low, high) = step.level_before.value, step.level_after
    later = [level for _, level in levels_since(steps, index) if not low <= level <= high]
    left = (min if new > old else max)([new, *later])
    return Standing(old, left, left != (step.level_now or step.level_after).value)


def levels_since(steps: Sequence[HistoryStep], index: int) -> Iterator[tuple[int, float]]:
    """Where each level after a step begins, and its value. The last is the latest.

    A break or a change of GPU neither fixes a loss nor adds to it, so its jump is taken out.
    """
    step = steps[index]
    jumps: list[tuple[float, float]] = []

    def without_jumps(level: float) -> float:
        for old, new in reversed(jumps):
            level = level * old / new if min(old, new, level) > SMALLEST else level + old - new
        return level

    for later in steps[index + 1 :]:
        old, new = later.level_before.value, later.level_after.value
        is_calm_break = later.kind.is_break and later.judgement.verdict is Verdict.SAME
        if later.judgement.verdict.is_change or (later.unproven and step.unproven):
            yield later.after, without_jumps(new)
        elif not is_calm_break and old != new:
            jumps.append((old, new))
    yield step.now_from, without_jumps((step.level_now or step.level_after).value)
