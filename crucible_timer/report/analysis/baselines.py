"""Each case beside its `baseline` case."""

import numpy as np

from crucible_timer.model.judgement import Mover
from crucible_timer.model.result import CaseResult
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.analysis.changes import Change
from crucible_timer.report.results.history import Series
from crucible_timer.stats.baseline import AgainstBaseline, against_baseline, what_moved

_MOST_POINTS = 50


class Baselines:
    """Compares each series of a history with its baseline's."""

    def __init__(self, analysis: Analysis) -> None:
        history, self._changes = analysis.history, analysis.changes_by_series
        self._points = history.points
        self._series = {(series.track, series.case.name): series for series in history.series}
        # Each is on three pages, which different processes write.
        decided = (change for change in analysis.changes if change.judgement.verdict.is_change)
        self._movers = {id(change): self._mover(change) for change in decided}

    def of(self, series: Series) -> Series | None:
        name = series.benchmark.baseline_of(series.case.params)
        return self._series.get((series.track, name)) if name else None

    def now(self, series: Series) -> AgainstBaseline | None:
        baseline = self.of(series)
        return against_baseline(*self._pair(series, baseline, series.newest)) if baseline else None

    def over_time(self, series: Series) -> list[tuple[int, AgainstBaseline]]:
        """The speedup over the baseline, by place on the line.

        A long history is thinned evenly, but not beside the steps of either.
        """
        baseline = self.of(series)
        if baseline is None:
            return []
        indices = {*np.linspace(series.newest, 0, _MOST_POINTS).round().astype(int).tolist()}
        for change in (*self._changes[series], *self._changes[baseline]):
            places = change.series.places[[change.step.before, change.step.after]]
            indices.update(np.minimum(series.places.searchsorted(places), series.newest).tolist())
        return [
            (int(series.places[index]), comparison)
            for index in sorted(indices)
            if not series.off_branch[index]
            and (comparison := against_baseline(*self._pair(series, baseline, index)))
        ]

    def mover(self, change: Change) -> str:
        """Whether the baseline moved as well. Empty where the two commits do not show it."""
        return self._movers.get(id(change), "")

    def _mover(self, change: Change) -> str:
        series, baseline = change.series, self.of(change.series)
        if baseline is None:
            return ""
        base, base_baseline = self._pair(series, baseline, change.step.before)
        head, head_baseline = self._pair(series, baseline, change.step.after)
        mover = what_moved(base, head, base_baseline, head_baseline, series.thresholds)
        return mover.words if mover in (Mover.KERNEL, Mover.BOTH) else ""

    def _pair(
        self, series: Series, baseline: Series, index: int
    ) -> tuple[CaseResult, CaseResult | None]:
        place = series.places[index]
        other = min(int(baseline.places.searchsorted(place)), len(baseline.places) - 1)
        has_both = baseline.places[other] == place
        result = self._points.result
        return result(series.rows[index]), result(baseline.rows[other]) if has_both else None
