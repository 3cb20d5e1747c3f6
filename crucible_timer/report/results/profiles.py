"""The profiles of single results, which the points leave on disk."""

import functools

from crucible_timer.errors import CrucibleError
from crucible_timer.model.record import Profile
from crucible_timer.report.results.points import Points
from crucible_timer.store.excerpts import Excerpts


class StoredProfiles:
    """It keeps the last few files, so ask for neighbouring commits together."""

    def __init__(self, points: Points) -> None:
        self._points, self._excerpts_of = points, functools.lru_cache(maxsize=4)(Excerpts)
        self.problems: list[str] = []  # a message each time that a file could not be read

    def at(self, row: int, case: str) -> Profile | None:
        if not self._points.condition(row).has_details:
            return None
        try:
            return self._excerpts_of(self._points.run(row).path).profile(case)
        except CrucibleError as error:
            self.problems.append(str(error))
            return None
