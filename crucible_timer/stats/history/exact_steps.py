"""Steps in a history of exact values, such as bytes and counts. Zero is a value like any other."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.eras import eras
from crucible_timer.stats.history.series import Indices
from crucible_timer.stats.history.steps import HistoryStep, Kind, kind_of_break
from crucible_timer.stats.interval import Estimate, Floats
from crucible_timer.stats.values import judge_exact

Judge = Callable[[float, float], Judgement]


def exact_judge(
    unit: str, thresholds: Thresholds, *, higher_is_better: bool, min_difference: float = 0.0
) -> Judge:
    """The rule by which `compare` judges two exact values."""
    rule = partial(judge_exact, unit=unit, thresholds=thresholds, higher_is_better=higher_is_better)

    def judge(base: float, head: float) -> Judgement:
        judgement = rule(base, head)
        if abs(head - base) < min_difference:
            return replace(judgement, verdict=Verdict.SAME, reason=Reason.EXACTLY_WITHIN)
        return judgement

    return judge


def find_exact_steps(
    columns: Columns, judge: Judge, *, higher_is_better: bool
) -> list[HistoryStep]:
    """The steps in a history of exact values, oldest first and breaks included."""
    values = columns.value

    def step(before: int, after: int, kind: Kind, judgement: Judgement) -> HistoryStep:
        old, new = (Estimate(*[float(values[index])] * 3) for index in (before, after))
        worse = (new.value > old.value) != higher_is_better
        return HistoryStep(before, after, kind, judgement, old, new, before, after, worse)

    steps: list[HistoryStep] = []
    last = 0
    # Eras depend on how the points were measured, and not on their values.
    ones = np.where(np.isfinite(values), 1.0, np.nan)
    for era in eras(replace(columns, value=ones, low=ones, high=ones)):
        commits, environments = era.series.points.commits, era.series.points.environments
        if reason := era.opened_by:
            judgement = Judgement(Verdict.INCOMPARABLE, reason)
            if reason is Reason.ENVIRONMENT_CHANGED:
                judgement = judge(float(values[last]), float(values[commits[0]]))
                judgement = judgement.withheld(reason) if judgement.shows_a_move else judgement
            steps.append(step(last, int(commits[0]), kind_of_break(reason), judgement))
        # A pool of runners can mix environments in one era, and each may have its own value.
        found = [
            step(*change)
            for environment in np.unique(environments)
            for change in _changes(values, commits[environments == environment], judge)
        ]
        steps += _distinct(found)
        last = int(commits[-1])
    now = Estimate(*[float(values[last])] * 3)
    return [replace(one, level_now=now, now_from=last) for one in steps]


def is_steady(steps: list[HistoryStep], measured: int) -> bool:
    """Whether a history of whole numbers is free of noise.

    Whole numbers can be noisy too. Of m moves, at most 2√m are taken for real changes.
    """
    return sum(not step.kind.is_break for step in steps) <= 2 * math.sqrt(max(measured - 1, 0))


def _changes(
    values: Floats, commits: Indices, judge: Judge
) -> Iterator[tuple[int, int, Kind, Judgement]]:
    """Moves that are each too small to count are held against the level that they left."""
    anchor = None
    for move in np.flatnonzero(np.diff(values[commits])).tolist():
        before, after = int(commits[move]), int(commits[move + 1])
        anchor = before if anchor is None else anchor
        for start, kind in ((before, Kind.STEP), (anchor, Kind.DRIFT)):
            if (judgement := judge(float(values[start]), float(values[after]))).verdict.is_change:
                yield start, after, kind, judgement
                anchor = None
                break


def _distinct(steps: list[HistoryStep]) -> list[HistoryStep]:
    """One change that several environments show is kept once, where it first showed."""
    ordered = sorted(steps, key=lambda step: step.after)
    repeats = [
        later
        for earlier, later in pairwise(ordered)
        if later.before < earlier.after and later.worse == earlier.worse
    ]
    return [step for step in ordered if step not in repeats]
