"""A history as NumPy columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crucible_timer.model.amounts import LARGEST, SMALLEST
from crucible_timer.model.result import CaseResult, Metadata, Status
from crucible_timer.stats.cases import level_of
from crucible_timer.stats.history.series import Indices
from crucible_timer.stats.interval import Floats

_UNMEASURED = CaseResult(Status.SKIPPED)


@dataclass(frozen=True)
class Columns:
    """One case on one machine: an entry for each commit, in order."""

    value: Floats  # NaN where the commit is unmeasured, failed, skipped or invalid
    low: Floats  # NaN where there is no interval
    high: Floats
    rounds: Indices  # how many; 0 for a case with no clock
    versions: Sequence[str | None] | None = None
    facts: Sequence[Metadata | None] | None = None

    @classmethod
    def of(cls, history: Sequence[CaseResult | None]) -> "Columns":
        ok = Status.OK
        results = [one if one is not None and one.status is ok else _UNMEASURED for one in history]
        levels = np.array(
            [
                [result.value for result in results],
                [result.ci[0] if result.ci else None for result in results],
                [result.ci[1] if result.ci else None for result in results],
            ],
            dtype=np.float64,
        )
        rounds = np.array([len(result.rounds) for result in results], dtype=np.intp)
        stored = ((levels > SMALLEST) & (levels < LARGEST)).all(axis=0)
        for index in np.flatnonzero((rounds > 0) & ~stored):
            levels[:, index] = level_of(results[index]) or np.nan
        value, low, high = levels
        versions = [result.version for result in results]
        return cls(value, low, high, rounds, versions, [result.facts for result in results])

    def levels(self, commits: Indices) -> Floats:
        """Rows of value, low and high, with a bad bound fixed as `level_of` mends it."""
        value, low, high = self.value[commits], self.low[commits], self.high[commits]
        high = np.where((high > value) & (high < LARGEST), high, value)
        low = np.where(low > SMALLEST, np.minimum(low, value), value * (value / high))
        return np.array([value, low, high])
