"""Each result against the one measured before it, as a commit's page shows them."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.results.answer_series import ANSWER
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.tracks import Track
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.history.abridged import is_abridged
from crucible_timer.stats.history.steps import Kind

# Judging every pair of a long history would take longer than all the rest of the report.
MOST_PAIRS_JUDGED = 8_000

_VERDICTS = [(verdict, reason) for verdict in Verdict for reason in Reason]
_NUMBER_OF = {pair: number for number, pair in enumerate(_VERDICTS)}
_NO_STEP, _WITHIN_NOISE = len(_VERDICTS), len(_VERDICTS) + 1
# Where a step's verdict is not that of the two results beside it.
_IN_HISTORY = {verdict: _WITHIN_NOISE + 1 + number for number, verdict in enumerate(Verdict)}
_WHEN_PAIRED = {verdict: number + len(Verdict) for verdict, number in _IN_HISTORY.items()}
# A word and its reason, by the number in a cell.
OUTCOMES = [
    *((verdict.value, reason.words) for verdict, reason in _VERDICTS),
    ("no step", "the history shows no step at this commit"),
    ("no step", "these two results differ, but the history around them shows no step here"),
    *((verdict.value, "by the history around these two results") for verdict in Verdict),
    *((verdict.value, "when the two commits were measured paired") for verdict in Verdict),
]
_WHATEVER_THE_NUMBERS = (Verdict.INCOMPARABLE, Verdict.FAILED, Verdict.SKIPPED)


class NeighbourField(IntEnum):
    """The rows of a matrix with a column for each result. commit.js reads those before PLACE."""

    SERIES = 0
    CONDITION = 1
    CONDITION_BEFORE = 2
    VALUE_BEFORE = 3
    VALUE = 4
    OUTCOME = 5
    RATIO_LOW = 6  # the ratio itself is that of the two values
    RATIO_HIGH = 7
    PLACE = 8
    PLACE_BEFORE = 9
    RUN = 10


def tabled_series(analysis: Analysis) -> list[Series]:
    """Every case, and then each further cost that has changed. A cell has its number here."""
    everything = analysis.history.series
    costs = (one for one in everything if one.cost not in (None, ANSWER) and _steps(analysis, one))
    # By their first change, so that a new one leaves the numbers on older pages alone.
    ordered = sorted(costs, key=lambda series: _steps(analysis, series)[0].after.date)
    return [*(series for series in everything if not series.cost), *ordered]


def _steps(analysis: Analysis, series: Series) -> list[Change]:
    return [one for one in analysis.changes_by_series[series] if one.state is not State.BREAK]


class Neighbours:
    """Judges each result against the one before it."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._points = analysis, analysis.history.points
        self._series = tabled_series(analysis)
        self.case_count = sum(not series.cost for series in self._series)
        self._newest_judged = max(MOST_PAIRS_JUDGED // self.case_count, 2)

    def cells(self, track: Track) -> NDArray[np.float64]:
        """A track's matrix. A case has a column for each result, and a cost one for each step."""
        members = [
            (number, series, len(_steps(self._analysis, series) if series.cost else series.rows))
            for number, series in enumerate(self._series)
            if series.track is track
        ]
        cells = np.empty((len(NeighbourField), sum(count for _, _, count in members)))
        start = 0
        for number, series, count in members:
            part = cells[:, start : start + count]
            part[NeighbourField.SERIES] = number
            (self._fill_cost if series.cost else self._fill)(part, series)
            start += count
        return cells

    def _fill_cost(self, cells: NDArray[np.float64], series: Series) -> None:
        for cell, change in zip(cells.T, _steps(self._analysis, series), strict=True):
            step = change.step
            after = self._points.table[series.rows[step.after]]
            cell[[NeighbourField.RUN, NeighbourField.CONDITION, NeighbourField.VALUE]] = after[
                ["run", "condition", "value"]
            ].item()
            cell[[NeighbourField.PLACE, NeighbourField.PLACE_BEFORE]] = (
                series.places[step.after],
                -1,
            )
            self._show_step(cell, change)

    def _fill(self, cells: NDArray[np.float64], series: Series) -> None:
        count = len(series.rows)
        on_branch = np.where(series.off_branch, -1, np.arange(count))
        previous = np.r_[-1, np.maximum.accumulate(on_branch)[:-1]]
        table = self._points.table[series.rows]
        cells[NeighbourField.RUN] = table["run"]
        for row, row_before, column, absent in (
            (NeighbourField.CONDITION, NeighbourField.CONDITION_BEFORE, table["condition"], -1),
            (NeighbourField.VALUE, NeighbourField.VALUE_BEFORE, table["value"], np.nan),
            (NeighbourField.PLACE, NeighbourField.PLACE_BEFORE, series.places, -1),
        ):
            cells[row], cells[row_before] = column, np.where(previous < 0, absent, column[previous])
        outcomes = cells[NeighbourField.OUTCOME : NeighbourField.RATIO_HIGH + 1]
        outcomes[:] = np.array([[_NO_STEP], [np.nan], [np.nan]])

        # One pair speaks for all under the same conditions, where the numbers play no part.
        pairs = cells[NeighbourField.CONDITION] * (len(self._points.conditions) + 1)
        _, firsts, kinds = np.unique(
            pairs + cells[NeighbourField.CONDITION_BEFORE], return_index=True, return_inverse=True
        )
        for kind, index in enumerate(firsts):
            judgement = self._judge(series, previous[index], index)
            if judgement.verdict in _WHATEVER_THE_NUMBERS:
                outcomes[:, kinds == kind] = np.array(_outcome(judgement))[:, None]

        is_recent = np.arange(count) >= count - self._newest_judged
        for index in np.flatnonzero(is_recent | series.off_branch).tolist():
            judgement = self._judge(series, previous[index], index)
            pair = (self._points.result(series.rows[one]) for one in (previous[index], index))
            if judgement.reason is Reason.TOO_FEW_ROUNDS and any(map(is_abridged, pair)):
                continue  # the history speaks for such a result
            outcomes[:, index] = _outcome(judgement)
            # The history knows its own noise, which two results alone do not.
            if judgement.verdict.is_change and not series.off_branch[index]:
                outcomes[0, index] = _WITHIN_NOISE
        for change in self._analysis.changes_by_series[series]:
            if change.step.kind is Kind.STEP:
                self._show_step(cells[:, change.step.after], change)

    def _show_step(self, cell: NDArray[np.float64], change: Change) -> None:
        """Put the history's verdict in a cell, with the two results' interval if they agree."""
        series, step = change.series, change.step
        before = self._points.table[series.rows[step.before]]
        cell[NeighbourField.VALUE_BEFORE], cell[NeighbourField.CONDITION_BEFORE] = (
            before["value"],
            before["condition"],
        )
        pair = self._judge(series, step.before, step.after)
        outcome, verdict = _outcome(pair), change.judgement.verdict
        if pair.verdict is not verdict:
            is_paired = change.confirmation and change.confirmation.verdict == verdict
            outcome = (_WHEN_PAIRED if is_paired else _IN_HISTORY)[verdict], np.nan, np.nan
        cell[NeighbourField.OUTCOME : NeighbourField.RATIO_HIGH + 1] = outcome

    def _judge(self, series: Series, before: int, index: int) -> Judgement:
        result = self._points.result
        return judge_results(
            result(series.rows[before]) if before >= 0 else None,
            result(series.rows[index]),
            series.thresholds,
            higher_is_better=series.higher_is_better,
            exact_unit=series.benchmark.unit if series in self._analysis.exact else None,
        )


def _outcome(judgement: Judgement) -> tuple[float, ...]:
    number = _NUMBER_OF[judgement.verdict, judgement.reason]
    return number, *(judgement.ratio_ci or (np.nan, np.nan))
