"""The steps of one series, each kind of value by its own rule."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import KERNEL_TIME, CostKind
from crucible_timer.report.analysis.pairs import (
    refuted_by_records,
    unsteady_step,
    withheld_if_unreproduced,
)
from crucible_timer.report.results.answer_series import ANSWER, credible_steps
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.points import Points
from crucible_timer.report.results.without_details import with_hosts_as_gpus
from crucible_timer.stats.history.exact_steps import Judge, exact_judge, find_exact_steps, is_steady
from crucible_timer.stats.history.standing import levels_since
from crucible_timer.stats.history.steps import HistoryStep, find_steps_in_columns
from crucible_timer.stats.likeness import Allowance
from crucible_timer.stats.rule import separate
from crucible_timer.stats.values import is_exact

# A level that fewer results share may be one busy spell of the host.
_LASTING_RESULTS = 3
_LOAD = Allowance(0.4, 8e-6)  # how far that moves the host's time


class Marks(NamedTuple):
    """The steps of a series, and whether its values are free of noise."""

    steps: list[HistoryStep]  # oldest first, breaks included
    is_exact: bool


def marks_of(series: Series, points: Points, suspects: Collection[int]) -> Marks:
    columns = with_hosts_as_gpus(points.columns(series.rows), points, series.rows)
    columns = replace(columns, value=np.where(series.off_branch, np.nan, columns.value))
    is_measured = np.isfinite(columns.value)
    benchmark, cost, more_is_better = series.benchmark, series.cost, series.higher_is_better
    is_counted = bool(cost and not cost.sampled)
    may_be_exact = not cost and benchmark.returns_its_value
    if is_counted or (may_be_exact and is_exact(benchmark.unit, columns.value[is_measured])):
        steps = find_exact_steps(columns, _judge(series), higher_is_better=more_is_better)
        is_calm = is_steady(steps, int(is_measured.sum()))
        if cost == ANSWER:
            steps = credible_steps(steps if is_calm else [], points, series.rows, columns.value)
            return Marks(steps, is_exact=True)
        if is_counted or is_calm:
            return Marks(steps, is_exact=True)

    steps = find_steps_in_columns(
        columns, series.thresholds, higher_is_better=more_is_better, suspects=suspects
    )
    steps = [withheld_if_unreproduced(step, series, points) for step in steps]
    if cost:
        counts = np.r_[0, np.cumsum(is_measured)].tolist()
        if cost.name != KERNEL_TIME.name:  # which holds none of the host's time
            steps = [_beyond_load(step, cost, counts) for step in steps]
        steps = [
            step
            for step in steps
            if step.kind.is_break or step.judgement.verdict.is_change or step.after in suspects
        ]
        return Marks(steps, is_exact=False)
    if benchmark.returns_its_value:  # as in `check`, a few bytes more are no change
        steps = [step for step in steps if step.kind.is_break or _is_large(step, series)]
    steps = [refuted_by_records(step, series, points) for step in steps]
    if newest := unsteady_step(series, points):
        now = {"level_now": newest.level_after, "now_from": newest.after}
        steps = [replace(step, **now) for step in (*steps, newest)]  # type: ignore[arg-type]
    return Marks(steps, is_exact=False)


def came_back_at(series: Series, steps: Sequence[HistoryStep], index: int) -> int | None:
    """Where nothing is left of a loss, though no step that was marked may have undone it."""
    judge, step = _judge(series), steps[index]
    for start, level in levels_since(steps, index):
        is_gone = judge(step.level_before.value, level).verdict is not Verdict.SLOWER
        if is_gone and start > step.after:
            return start
    return None


def _judge(series: Series) -> Judge:
    return exact_judge(
        series.benchmark.unit,
        series.thresholds,
        higher_is_better=series.higher_is_better,
        min_difference=series.cost.min_difference if series.cost else 0.0,
    )


def _is_large(step: HistoryStep, series: Series) -> bool:
    return _judge(series)(step.level_before.value, step.level_after.value).verdict.is_change


def _beyond_load(step: HistoryStep, cost: CostKind, counts: Sequence[int]) -> HistoryStep:
    """Keep a step in a sampled cost only if the host's load cannot explain it.

    Between separate runs, the host's load moves such a cost further than in a paired check.

    So two levels must be that far apart, and twice over where either may be one busy or quiet
    spell. `counts` is how many results come before each index.
    """
    fewest = min(
        counts[step.before + 1] - counts[step.start], counts[step.end + 1] - counts[step.after]
    )
    margin = max(cost.thresholds.margin, _LOAD.relative)
    allowance = (1 + margin) ** (1 if fewest >= _LASTING_RESULTS else 2) - 1
    old, new = step.level_before, step.level_after
    least = max(cost.min_difference, _LOAD.absolute)
    is_clear = separate(old, new, allowance) and abs(new.value - old.value) >= least
    if is_clear or step.judgement.verdict is Verdict.INCOMPARABLE:
        return step
    within = replace(step.judgement, verdict=Verdict.SAME, reason=Reason.WITHIN_MARGIN)
    return replace(step, judgement=within)
