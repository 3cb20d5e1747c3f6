"""A case's answers as a series: 1 for the first, and the next number for each new one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.result import CostKind
from crucible_timer.report.results.points import Indices, Points
from crucible_timer.stats.history.sketches import (
    are_comparable,
    have_the_same_origin,
    how_sketches_differ,
    sketches_agree,
)
from crucible_timer.stats.history.steps import HistoryStep
from crucible_timer.stats.interval import Floats

# As an exact cost, a new answer is a regression, and the return to an earlier one undoes it.
ANSWER = CostKind("answer", "answer", thresholds=Thresholds(0.0, 0.0))
_REMEMBERED = 4
_MOST_ANSWERS = 100  # beyond these it varies by itself, and comparing on would take long


def number_answers(points: Points, rows: Indices) -> None:
    """Set the values of one series of answers to their numbers."""
    known: dict[int, str] = {}  # the one seen last comes last
    numbers: list[float] = []
    for sketch, repeats in itertools.groupby(_sketches(points, rows)):
        number = _number_of(sketch, known) if len(known) < _MOST_ANSWERS else np.nan
        numbers += [number for _ in repeats]
    points.table["value"][rows] = numbers


def _number_of(sketch: str, known: dict[int, str]) -> int:
    recent = list(known)[: -_REMEMBERED - 1 : -1]
    if recent and not are_comparable(known[recent[0]], sketch):  # nothing shows a change
        known[recent[0]] = sketch
        return recent[0]
    number = next((one for one in recent if sketches_agree(known[one], sketch)), len(known) + 1)
    # The first of its kind stays, so that small moves add up, but only while it covers as much.
    first = known.pop(number, sketch)
    known[number] = first if have_the_same_origin(first, sketch) else sketch
    return number


def credible_steps(
    steps: Sequence[HistoryStep], points: Points, rows: Indices, values: Floats
) -> list[HistoryStep]:
    """Keep the steps whose lost answer came twice in a row, since an answer may vary by itself."""
    is_given = np.isfinite(values)
    answers = zip(values[is_given].tolist(), _sketches(points, rows[is_given]), strict=True)
    steady = {
        number
        for (number, sketch), (following, other) in set(itertools.pairwise(answers))
        if number == following and are_comparable(sketch, other)
    }
    return [
        replace(step, judgement=replace(step.judgement, ratio=None))
        for step in steps
        if step.kind.is_break or min(step.level_before.value, step.level_after.value) in steady
    ]


def _sketches(points: Points, rows: Indices) -> list[str]:
    return [points.sketches[number] for number in points.table["sketch"][rows].tolist()]


def what_changed(points: Points, before: int, after: int) -> str:
    """Say how the answers of two rows of the points differ."""
    old, new = (points.sketches[points.table["sketch"][row]] for row in (before, after))
    return how_sketches_differ(old, new)
