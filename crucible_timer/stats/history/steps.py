"""Steps, drifts and breaks in one case's history."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult
from crucible_timer.stats import likeness
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.eras import Era, eras
from crucible_timer.stats.history.stretches import Changes, LevelChange
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.rule import judge_estimates, separate

__all__ = ["Columns", "HistoryStep", "Kind", "find_steps", "find_steps_in_columns", "mark_fixed"]


class Kind(StrEnum):
    STEP = "step"
    DRIFT = "drift"
    ENVIRONMENT = "environment"  # a break: another driver, torch, Triton or GPU model
    BENCHMARK = "benchmark"  # a break: other benchmark code, settings or clock

    @property
    def is_break(self) -> bool:
        return self in (Kind.ENVIRONMENT, Kind.BENCHMARK)


@dataclass(frozen=True, slots=True)
class HistoryStep:
    """A change of level in a history.

    Indices are into the history. The cause lies after `before`, up to and including `after`.
    """

    before: int
    after: int
    kind: Kind
    judgement: Judgement  # slower or faster, except at a break and where unproven
    level_before: Estimate  # of the stretch from `start` to `before`
    level_after: Estimate  # of the stretch from `after` to `end`
    start: int
    end: int
    worse: bool  # which way the level moved, whatever the verdict
    across_cards: bool = False  # the two stretches are not all from one GPU
    fixed_at: int | None = None  # for a slower step: where the level came back
    level_now: Estimate | None = None  # of the history's last level stretch
    now_from: int = 0  # where that stretch starts

    @property
    def unproven(self) -> bool:
        """This step, marked as unproven.

        It may be only the difference between two cards or runs. A paired check would tell.
        """
        return self.judgement.reason in (Reason.UNPROVEN, Reason.NOT_PAIRED)


def find_steps(
    history: Sequence[CaseResult | None], thresholds: Thresholds, *, higher_is_better: bool = False
) -> list[HistoryStep]:
    """The changes in one case's results on one machine, oldest first.

    None, failed, skipped, invalid, quick and tier C entries count as unmeasured.
    """
    return find_steps_in_columns(Columns.of(history), thresholds, higher_is_better=higher_is_better)


def find_steps_in_columns(
    columns: Columns,
    thresholds: Thresholds,
    *,
    higher_is_better: bool = False,
    suspects: Collection[int] = (),
) -> list[HistoryStep]:
    """`find_steps` for a caller that holds many long histories as arrays.

    Each of the `suspects` has a step before it, which is unproven if the history does not show it.
    """
    steps: list[HistoryStep] = []
    closing: _Stretch | None = None
    for era in eras(columns):
        changes = Changes(era.series, thresholds)
        cuts = np.flatnonzero(np.isin(era.series.points.commits[1:], list(suspects))) + 1
        found = changes.with_cuts(changes.find(), cuts.tolist())
        if closing and era.opened_by:
            opening = _stretch(era, *changes.bounds[:2])
            steps.append(_break(closing, opening, era.opened_by, thresholds, higher_is_better))
        for change in found:
            step = _step(era, change, changes.crosses_cards(change), thresholds, higher_is_better)
            if not step.judgement.verdict.is_change:
                step = replace(step, judgement=step.judgement.withheld(Reason.NOT_PAIRED))
            elif era.facts and not changes.is_proven(change, likeness.between_cards(era.facts)):
                step = replace(step, judgement=step.judgement.withheld(Reason.UNPROVEN))
            steps.append(step)
        closing = _stretch(era, *changes.bounds[-2:])
    if closing and steps:
        last = steps[-1]
        if last.end == closing.last:  # the level that this step names must be the latest too
            closing = _Stretch(last.after, last.end, last.level_after)
        steps = [replace(one, level_now=closing.level, now_from=closing.first) for one in steps]
    return mark_fixed(steps, thresholds)


def mark_fixed(steps: Sequence[HistoryStep], thresholds: Thresholds) -> list[HistoryStep]:
    """Set `fixed_at`. Call it again after a paired check has changed any step's judgement."""
    return [
        replace(step, fixed_at=_fixed_at(step, steps, index + 1, thresholds))
        if step.worse and (step.unproven or step.judgement.verdict is Verdict.SLOWER)
        else step
        for index, step in enumerate(steps)
    ]


def _fixed_at(
    step: HistoryStep, steps: Sequence[HistoryStep], first: int, thresholds: Thresholds
) -> int | None:
    """Follows ratios, not levels, so that a change of environment neither fixes nor hides one."""
    lost = remaining = _size(step)
    for index in range(first, len(steps)):
        later = steps[index]
        if not (later.judgement.verdict.is_change or (later.unproven and step.unproven)):
            continue
        remaining += _size(later) if later.worse else -_size(later)
        if later.worse:
            continue
        slack = math.log1p(thresholds.min_effect)
        if step.across_cards or later.across_cards:
            slack = max(slack, min(lost / 2, math.log1p(likeness.CARDS_RELATIVE)))
        if not separate(step.level_before, later.level_after):
            slack = max(slack, lost / 2)
        if remaining <= slack:
            return later.after
    return None


def _size(step: HistoryStep) -> float:
    return abs(math.log(step.judgement.ratio or 1.0))


def _step(
    era: Era,
    change: LevelChange,
    across_cards: bool,
    thresholds: Thresholds,
    higher_is_better: bool,
) -> HistoryStep:
    commits = era.series.points.commits
    return HistoryStep(
        before=int(commits[change.before]),
        after=int(commits[change.after]),
        kind=Kind.DRIFT if change.is_drift else Kind.STEP,
        judgement=judge_estimates(
            change.old, change.new, thresholds, higher_is_better=higher_is_better
        ),
        level_before=change.old,
        level_after=change.new,
        start=int(commits[change.start]),
        end=int(commits[change.end]),
        worse=change.rises != higher_is_better,
        across_cards=across_cards,
    )


@dataclass(frozen=True, slots=True)
class _Stretch:
    first: int
    last: int
    level: Estimate


def _stretch(era: Era, start: int, stop: int) -> _Stretch:
    commits = era.series.points.commits
    return _Stretch(int(commits[start]), int(commits[stop - 1]), era.series.level(start, stop))


def kind_of_break(reason: Reason) -> Kind:
    of_environment = reason in (Reason.ENVIRONMENT_CHANGED, Reason.GPU_CHANGED)
    return Kind.ENVIRONMENT if of_environment else Kind.BENCHMARK


def _break(
    old: _Stretch, new: _Stretch, reason: Reason, thresholds: Thresholds, higher_is_better: bool
) -> HistoryStep:
    if reason is Reason.ENVIRONMENT_CHANGED:
        judgement = judge_estimates(old.level, new.level, thresholds)
        if judgement.shows_a_move:
            judgement = judgement.withheld(reason)
    else:
        judgement = Judgement(Verdict.INCOMPARABLE, reason)
    return HistoryStep(
        before=old.last,
        after=new.first,
        kind=kind_of_break(reason),
        judgement=judgement,
        level_before=old.level,
        level_after=new.level,
        start=old.first,
        end=new.last,
        worse=(new.level.value > old.level.value) != higher_is_better,
    )
