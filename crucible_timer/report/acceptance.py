"""Which regressions the config's `accepted` entries stand for."""

from collections.abc import Iterator, Sequence

from crucible_timer.config import Accepted
from crucible_timer.patterns import compile_pattern
from crucible_timer.report.commits import Commit
from crucible_timer.report.history import Series


class Acceptance:
    def __init__(self, entries: Sequence[Accepted], series: Sequence[Series]) -> None:
        names = {one.case.name for one in series}
        # A whole name means that case alone, though it may begin the name of another.
        self._names = {
            entry: {entry.benchmark}
            if entry.benchmark in names
            else set(filter(compile_pattern(entry.benchmark).search, names))
            for entry in entries
        }
        self._used: set[Accepted] = set()

    def of(self, series: Series, before: Commit, after: Commit) -> Accepted | None:
        """An entry for a case covers its other costs too."""
        entries = [
            entry
            for entry, names in self._names.items()
            if names & {series.case.name, series.owner.name}
            and series.track.line.spans(before, after, entry.commit)
        ]
        self._used.update(entries)
        return next(iter(entries), None)

    def unmatched(self) -> Iterator[str]:
        """Call it once every regression has been asked about."""
        for entry, names in self._names.items():
            if not names:
                yield (
                    f"The config accepts {entry.commit} for {entry.benchmark!r}, but no case "
                    "matches that name."
                )
            elif entry not in self._used:
                yield f"The config accepts {entry.commit}, but no regression matches that entry."
