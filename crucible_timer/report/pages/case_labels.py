"""The short names under which the pages show cases."""

from collections.abc import Iterable

from crucible_timer.model.case import Benchmark
from crucible_timer.model.labels import LONGEST_NAME, Listed, labels_of
from crucible_timer.report.results.history import Series, labels_of_series


class CaseLabels:
    """What the pages call each case. Links, filters and exports keep to its stored name."""

    def __init__(self, series: Iterable[Series]) -> None:
        long = [one for one in series if len(one.owner.name) > LONGEST_NAME]
        self._labels = labels_of_series(long)
        names = {name for one in long if len(name := one.owner.benchmark) > LONGEST_NAME}
        self._operations = labels_of(Listed(name, name, (), ()) for name in sorted(names)).by_name

    def of_benchmark(self, benchmark: Benchmark) -> str:
        return benchmark.pretty_name or self._operations.get(benchmark.name, benchmark.name)

    def of(self, series: Series) -> str:
        return self.of_owner(series) + series.case.name.removeprefix(series.owner.name)

    def of_owner(self, series: Series) -> str:
        return self._labels.get(series.owner.name, series.owner.name)

    def within_benchmark(self, series: Series) -> str:
        """A shorter name, for a row under its benchmark's heading."""
        if series.owner.name in self._labels:
            heading = self.of_benchmark(series.benchmark)
            return self.of(series).removeprefix(f"{heading} ")
        return ", ".join(series.case.params) or series.case.name.rpartition(".")[2]
