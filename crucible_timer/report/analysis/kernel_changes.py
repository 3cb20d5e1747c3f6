"""Where a case's kernels changed with its time, which is a step however noisy its history is."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from crucible_timer.model.judgement import Verdict
from crucible_timer.model.record import Record
from crucible_timer.model.result import KERNEL_TIME
from crucible_timer.report.analysis.changes import Confirmations, confirmation_between
from crucible_timer.report.results.history import History, Series
from crucible_timer.report.results.points import Points
from crucible_timer.report.results.profiles import StoredProfiles

_CHANGES = (Verdict.SLOWER, Verdict.FASTER)


def kernel_changes(
    history: History, confirmations: Confirmations, new_commits: Collection[str]
) -> dict[Series, list[int]]:
    """The results that follow such a change, if it was proved, or is new and has yet to be."""
    points, profiles = history.points, StoredProfiles(history.points)
    proved = {one.case for one in confirmations.values() if one.verdict in _CHANGES}

    def record_at(series: Series, index: int) -> Record | None:
        profile = profiles.at(series.rows[index], series.owner.name)
        return profile.record if profile else None

    pairs = []
    for series in history.series:
        if new_commits or series.case.name in proved:
            for before, after in _moves(series, points):
                found = confirmation_between(series, points, before, after, confirmations)
                is_new = any(series.commit(one).hash in new_commits for one in (before, after))
                if found.verdict in _CHANGES if found else is_new:
                    pairs.append((series, before, after))
    changes = defaultdict(list)
    # Neighbours in this order share their files.
    for series, before, after in sorted(pairs, key=lambda one: one[0].places[one[2]]):
        old, new = record_at(series, before), record_at(series, after)
        if old and new and not old.shows_same_kernels(new):
            changes[series].append(after)
    return changes


def _moves(series: Series, points: Points) -> Iterator[tuple[int, int]]:
    """The neighbours whose times on the GPU differ by enough to be worth a look."""
    if series.cost and series.cost.name != KERNEL_TIME.name:
        return
    values = points.table["value"][series.rows]
    measured = np.flatnonzero((values > 0) & np.isfinite(values) & ~series.off_branch)
    moves = np.abs(np.diff(np.log(values[measured])))
    for at in np.flatnonzero(moves > np.log1p(series.thresholds.min_effect / 2)).tolist():
        yield int(measured[at]), int(measured[at + 1])
