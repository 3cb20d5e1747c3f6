"""What the pages call a case. Links, filters and exports keep to its stored name."""

from collections.abc import Iterable

from crucible_timer.model.labels import LONGEST_NAME
from crucible_timer.report.results.history import Series, labels_of_series


class CaseLabels:
    def __init__(self, series: Iterable[Series]) -> None:
        self._labels = labels_of_series(one for one in series if len(one.owner.name) > LONGEST_NAME)

    def of(self, series: Series) -> str:
        owner = series.owner.name
        return self._labels.get(owner, owner) + series.case.name.removeprefix(owner)

    def within_benchmark(self, series: Series) -> str:
        """For a row under its benchmark's heading."""
        if series.owner.name in self._labels:
            return self.of(series)
        return ", ".join(series.case.params) or series.case.name.rpartition(".")[2]
