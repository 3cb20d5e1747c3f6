"""The steps and drifts of one series, each judged by the rule that judges two commits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.stats.history.cuts import find_bounds
from crucible_timer.stats.history.drift import fit_ramp, is_abrupt
from crucible_timer.stats.history.lasting import find_shift
from crucible_timer.stats.history.series import LogSeries
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.likeness import BETWEEN_RUNS, Allowance
from crucible_timer.stats.rule import judge_estimates, separate

# Cuts far below the least effect are kept, so that no one commit is blamed for their sum.
_FINEST_CUT = 0.25


@dataclass(frozen=True, slots=True)
class LevelChange:
    """A change between two level stretches.

    From the stretch `start` to `before`, to the stretch `after` to `end`, all inclusive.
    """

    start: int
    before: int
    after: int
    end: int
    old: Estimate
    new: Estimate

    @property
    def is_drift(self) -> bool:
        return self.after - self.before > 1

    @property
    def rises(self) -> bool:
        return self.new.value > self.old.value


class Changes:
    def __init__(self, series: LogSeries, thresholds: Thresholds) -> None:
        self._series, self._thresholds = series, thresholds
        self._least_rise = math.log1p(thresholds.min_effect)
        self.bounds = find_bounds(series, _FINEST_CUT * self._least_rise)

    def find(self) -> list[LevelChange]:
        series, bounds = self._series, np.array(self.bounds)
        cuts = bounds[1:-1]
        rises, _ = series.contrast(bounds[:-2], cuts, bounds[2:])
        jumps, scores = series.contrast(cuts - 1, cuts, cuts + 1)
        # Where two neighbours differ by themselves, it is a step whatever lies around it.
        sharp = (scores >= series.least_score) & (jumps * np.sign(rises) >= self._least_rise)
        found: list[LevelChange] = []
        for _, group in groupby(range(len(cuts)), lambda i: (rises[i] > 0, sharp[i] and i + 1)):
            run = list(group)
            for change in self._explain(self.bounds[run[0] : run[-1] + 3], bool(sharp[run[0]])):
                if found and (joined := self._join(found[-1], change)):
                    found[-1] = joined
                else:
                    found.append(change)
        return self._with_shifts(found)

    def with_cuts(self, found: list[LevelChange], cuts: Iterable[int]) -> list[LevelChange]:
        """With a step at each of these too, whether or not its stretches earn a verdict."""
        known = {(one.before, one.after): one for one in found}
        new = [(cut - 1, cut) for cut in cuts if not any(one < cut <= two for one, two in known)]
        if not new:
            return found
        edges, level = sorted([*known, *new]), self._series.level
        starts = [0, *(after for _, after in edges)]
        ends = [*(before for before, _ in edges[1:]), len(self._series) - 1]
        self.bounds = sorted({*self.bounds, *(cut for _, cut in new)})
        return [
            self._within(known[before, after], start, end)
            if (before, after) in known
            else LevelChange(start, before, after, end, level(start, after), level(after, end + 1))
            for (before, after), start, end in zip(edges, starts, ends, strict=False)
        ]

    def crosses_cards(self, change: LevelChange) -> bool:
        cards = self._series.points.cards[change.start : change.end + 1]
        return bool((cards != cards[0]).any())

    def is_proven(self, change: LevelChange, allowance: Allowance) -> bool:
        """Whether the change is more than a change of GPU."""
        series = self._series
        if not self.crosses_cards(change):
            return True
        environments = series.points.environments[[change.before, change.after]]
        if environments[0] == environments[1] and separate(change.old, change.new, *allowance):
            return True
        middle = (change.before + change.after + 1) // 2
        rise, score = series.rise_on_shared_cards(change.start, middle, change.end + 1)
        same_way = rise if change.rises else -rise
        return score >= series.least_score and same_way >= self._least_rise

    def _with_shifts(self, found: list[LevelChange]) -> list[LevelChange]:
        """Look again between the changes, for a step that the history's noise has swallowed."""
        changes: list[LevelChange] = []
        start = 0
        for later in [*found, None]:
            end = later.before if later else len(self._series) - 1
            shift = find_shift(self._series, start, end + 1)
            if shift and judge_estimates(shift.old, shift.new, self._thresholds).verdict.is_change:
                cut = shift.cut
                if changes:  # its neighbours' stretches are now shorter
                    changes[-1] = self._within(changes[-1], 0, cut - 1)
                changes.append(LevelChange(start, cut - 1, cut, end, shift.old, shift.new))
                later = later and self._within(later, cut, later.end)
                self.bounds = sorted({*self.bounds, cut})
            if later:
                changes.append(later)
                start = later.after
        return changes

    def _within(self, change: LevelChange, first: int, last: int) -> LevelChange:
        ends = max(change.start, first), change.before, change.after, min(change.end, last)
        return self._change(*ends) or change

    def _explain(self, bounds: list[int], sharp: bool = False) -> Iterator[LevelChange]:
        """The changes among stretches that all rise, or all fall."""
        if len(bounds) < 3:
            return
        start, stop = bounds[0], bounds[-1]
        if not sharp and (ramp := fit_ramp(self._series, bounds)):
            # A drift that runs to the newest commit ends in one point, which may prove too little.
            drift = self._change(start, *ramp, stop - 1) or self._change(
                start, *ramp, stop - 1, (bounds[1], bounds[-2])
            )
            yield from [drift] if drift else []
            return
        edges = np.array(bounds)
        rises, _ = self._series.contrast(edges[:-2], edges[1:-1], edges[2:])
        for index in np.argsort(-np.abs(rises), kind="stable").tolist():
            low, cut, high = bounds[index : index + 3]
            step = self._change(low, cut - 1, cut, high - 1)
            alone = len(bounds) == 3
            if step and (alone or is_abrupt(self._series, low, cut, high, self._least_rise)):
                yield from self._explain(bounds[: index + 2])
                yield step
                yield from self._explain(bounds[index + 1 :])
                return
        # No one commit did it, but together they may have.
        if creep := self._change(start, bounds[1] - 1, bounds[-2], stop - 1):
            yield creep

    def _change(
        self, start: int, before: int, after: int, end: int, edges: tuple[int, int] | None = None
    ) -> LevelChange | None:
        """None unless the two stretches, which `edges` may lengthen, earn a verdict."""
        series = self._series
        old_stops, new_starts = edges or (before + 1, after)
        old, new = series.level(start, old_stops), series.level(new_starts, end + 1)
        if series.has_rounds:
            rounds = series.points.rounds
            fewest = min(rounds[start:old_stops].sum(), rounds[new_starts : end + 1].sum())
            enough = fewest >= MIN_ROUNDS
        elif not series.noise.is_known:
            enough = separate(old, new, *BETWEEN_RUNS)
        else:
            # One process alone can stray far further than most do, so it must clear more.
            lone = old_stops - start == 1 or new_starts == end
            stray = min(2 * series.noise.reach, BETWEEN_RUNS.relative)
            enough = separate(old, new, stray if lone else 0.0)
        if enough and judge_estimates(old, new, self._thresholds).verdict.is_change:
            return LevelChange(start, before, after, end, old, new)
        return None

    def _join(self, first: LevelChange, second: LevelChange) -> LevelChange | None:
        """One drift from two that touch, as the pieces of a curve do."""
        touching = second.before <= first.after and first.rises == second.rises
        if first.is_drift and second.is_drift and touching:
            return LevelChange(
                first.start, first.before, second.after, second.end, first.old, second.new
            )
        return None
