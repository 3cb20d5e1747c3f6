"""A case's answers as a series: 1 for the first, and the next number for each new one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.result import CostKind
from crucible_timer.report.points import Indices, Points
from crucible_timer.stats.interval import Floats
from crucible_timer.stats.sketches import have_the_same_places, how_sketches_differ
from crucible_timer.stats.steps import Step

# As an exact cost, a new answer is a regression, and the return to an earlier one undoes it.
ANSWER = CostKind("answer", "answer", thresholds=Thresholds(0.0, 0.0))
_REMEMBERED = 4
_MOST_ANSWERS = 100  # beyond these it varies by itself, and comparing on would take long


def number_answers(points: Points, rows: Indices) -> None:
    """Sets the values of one series."""
    known: dict[int, str] = {}  # the one seen last comes last
    numbers: dict[str, float] = {}
    sketches = [points.sketches[number] for number in points.table["sketch"][rows].tolist()]
    for sketch in dict.fromkeys(sketches):
        if len(known) >= _MOST_ANSWERS:
            numbers[sketch] = np.nan
            continue
        recent = list(known)[: -_REMEMBERED - 1 : -1]
        alike = (number for number in recent if not how_sketches_differ(known[number], sketch))
        numbers[sketch] = number = next(alike, len(known) + 1)
        # Not one that shares nothing with this, or it would be alike to every later one too.
        earlier = known.pop(number, sketch)
        known[number] = earlier if have_the_same_places(earlier, sketch) else sketch
    points.table["value"][rows] = [numbers[sketch] for sketch in sketches]


def evident_steps(steps: Sequence[Step], values: Floats) -> list[Step]:
    """An answer may vary by itself, so the one that was lost must have come twice in a row."""
    given = values[np.isfinite(values)]
    steady = set(given[1:][np.diff(given) == 0].tolist())
    return [
        replace(step, judgement=replace(step.judgement, ratio=None))
        for step in steps
        if step.kind.is_break or min(step.level_before.value, step.level_after.value) in steady
    ]


def what_changed(points: Points, before: int, after: int) -> str:
    """Between two rows of the points."""
    old, new = (points.sketches[points.table["sketch"][row]] for row in (before, after))
    return how_sketches_differ(old, new)
