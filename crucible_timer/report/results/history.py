"""A results folder as series: one case on one machine, in one environment, along one branch."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crucible_timer.config import Settings
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.model.case import Benchmark, CaseName, Thresholds
from crucible_timer.model.labels import Listed, labels_of
from crucible_timer.model.result import CaseResult, CostKind
from crucible_timer.report.results.answer_series import ANSWER, number_answers
from crucible_timer.report.results.commits import Commit, Placing, order_commits, placing_notes
from crucible_timer.report.results.points import Indices, Points
from crucible_timer.report.results.reading import read_points
from crucible_timer.report.results.tracks import Track, tracks_of
from crucible_timer.report.setup import ReportSetup
from crucible_timer.store.catalog import Catalog, higher_is_better, read_catalog, unlisted_benchmark
from crucible_timer.store.judging import thresholds_for, worth
from crucible_timer.store.runs import results_files


@dataclass(frozen=True, eq=False)
class Series:
    """One case, or one of its costs, along one track."""

    case: CaseName
    benchmark: Benchmark
    track: Track
    rows: Indices  # into the points, oldest first
    places: Indices  # into the line's commits
    off_branch: NDArray[np.bool_]  # shown, but left out of the search for steps
    thresholds: Thresholds
    higher_is_better: bool
    behind: bool  # its track has a later commit
    retired: bool  # the suite no longer has this case
    cost: CostKind | None  # None for what the benchmark itself measures
    owner: CaseName  # the case that a cost is of; otherwise `case` again
    last_place: int  # where it last had a value, or else a result

    def commit(self, index: int) -> Commit:
        return self.track.line.commits[self.places[index]]

    @property
    def last_measured(self) -> Commit:
        return self.track.line.commits[self.last_place]

    @cached_property
    def stale(self) -> bool:
        return self.track.line.is_long_ago(self.last_place)

    @cached_property
    def dormant(self) -> bool:
        """Whether it has long had no result at all, not even a failure."""
        return self.track.line.is_long_ago(int(self.places[self.newest]))

    @cached_property
    def newest(self) -> int:
        return int(np.flatnonzero(~self.off_branch).max(initial=0))


def labels_of_series(series: Iterable[Series]) -> dict[str, str]:
    """The label of each of their cases, by the case's name."""
    cases = {one.owner: one.benchmark.param_names for one in series if not one.cost}
    return labels_of(Listed(*case, names) for case, names in cases.items()).by_name


class History(NamedTuple):
    """All the results of a folder, as series."""

    points: Points
    commits: Mapping[str, Commit]
    series: Sequence[Series]
    problems: list[str]  # one for each file that could not be read
    notes: list[str]


def load_history(project: ReportSetup, only: Collection[str] | None = None) -> History:
    """Read the results folder. `only` limits it to some commits."""
    try:
        catalog, problems = read_catalog(project.results_dir), []
    except CrucibleError as error:
        catalog, problems = {}, [str(error)]
    points, unreadable = read_points(results_files(project.results_dir), catalog)
    problems += unreadable
    if len(points.cases) > MAX_CASES:
        raise CrucibleError(
            f"{project.results_dir}: more than the limit of {MAX_CASES:,} cases; remove old "
            "benchmarks with `asv rm`"
        )
    measured = [points.runs[number] for number in np.unique(points.table["run"])]
    dates = {run.commit: run.date for run in measured if only is None or run.commit in only}
    if not dates:
        scope = "" if only is None else " for those commits"
        cause = f"no readable results in {project.results_dir}{scope}; `asv run` measures some"
        raise CrucibleError("\n".join([cause, *problems[:20]]))

    lines = order_commits(dates, project.repo or project.results_dir, project.branches)
    commits = {commit.hash: commit for line in lines for commit in line.commits}
    builder = _SeriesBuilder(points, catalog, project.settings)
    tracks = tracks_of(points.runs, lines)
    series = [one for track, places in tracks for one in builder.of(track, places)]
    notes = [*placing_notes(list(commits.values())), *_handover_notes(series)]
    if builder.repeats:
        notes.append(f"{builder.repeats:,} results were measured again; the latest is shown.")
    return History(points, commits, series, problems, notes)


def _handover_notes(series: Sequence[Series]) -> Iterator[str]:
    """A note where one track takes over from another, as a step between them shows in neither."""
    spans: dict[Track, tuple[int, int]] = {}
    for one in series:
        if one.track.line is series[0].track.line:
            first, last = spans.get(one.track, (one.places[0], one.places[-1]))
            spans[one.track] = min(first, one.places[0]), max(last, one.places[-1])
    new = max(spans, key=lambda track: spans[track][0])
    if ended := [track for track in spans if spans[track][1] < spans[new][0]]:
        old, commits = max(ended, key=lambda track: spans[track][1]), new.line.commits
        yield (
            f"A change of environment: {old.title} ends at {commits[spans[old][1]].short}, and "
            f"{new.title} begins at {commits[spans[new][0]].short}. The two are not compared."
        )


class _SeriesBuilder:
    """Splits the points of a track into series, with the best result at each commit."""

    def __init__(self, points: Points, catalog: Catalog, settings: Settings) -> None:
        self._points, self._catalog, self._settings = points, catalog, settings
        self._worth = np.array(
            [worth(CaseResult(c.status, facts=c.facts)) for c in points.conditions]
        )
        self._started_at = np.array([run.started_at for run in points.runs])
        self.repeats = 0

    def of(self, track: Track, place_of_run: Indices) -> Iterator[Series]:
        table = self._points.table
        rows = np.flatnonzero(place_of_run[table["run"]] >= 0)
        if not len(rows):
            return
        runs, cases = table["run"][rows], table["case"][rows]
        places = place_of_run[runs]
        worths = self._worth[table["condition"][rows]]
        order = np.lexsort((self._started_at[runs], worths, places, cases))
        is_best = np.r_[(np.diff(cases[order]) != 0) | (np.diff(places[order]) != 0), True]
        self.repeats += int((~is_best).sum())
        rows, cases, places = (column[order[is_best]] for column in (rows, cases, places))

        off_line = np.array([c.placing is Placing.OFF_LINE for c in track.line.commits])
        # With no history on the branch itself, the commits off it are all there is to tell.
        off_branch = off_line[places] & (len(np.unique(places[~off_line[places]])) > 1)
        newest = places[~off_branch].max()
        cuts = np.flatnonzero(np.diff(cases)) + 1
        parts = zip(*(np.split(column, cuts) for column in (rows, places, off_branch)), strict=True)
        found = [self._series(track, newest, *part) for part in parts]
        yield from sorted(found, key=_suite_order)

    def _series(
        self,
        track: Track,
        newest: int,
        rows: Indices,
        places: Indices,
        off_branch: NDArray[np.bool_],
    ) -> Series:
        case, settings = self._points.cases[self._points.table["case"][rows[0]]], self._settings
        listed = self._catalog.get(case.benchmark)
        benchmark = listed or unlisted_benchmark(case.benchmark)
        owner, cost = self._points.cost_origins.get(case.name, (case, None))
        if cost:
            listed = self._catalog.get(owner.benchmark)
            benchmark = _benchmark_of_cost(listed or benchmark, case.benchmark, cost)
        if cost == ANSWER:
            number_answers(self._points, rows)
        thresholds = thresholds_for(benchmark, settings)
        behind = bool(places[~off_branch].max(initial=-1) < newest)
        retired = bool(self._catalog and places[-1] < newest and not _lists(listed, case))
        more_is_better = higher_is_better(benchmark, case.name, settings)
        measured = places[~off_branch & np.isfinite(self._points.table["value"][rows])]
        return Series(
            *(case, benchmark, track, rows, places, off_branch, thresholds, more_is_better),
            *(behind, retired, cost, owner),
            last_place=int(measured[-1] if len(measured) else places[-1]),
        )


def _benchmark_of_cost(whole: Benchmark, name: str, kind: CostKind) -> Benchmark:
    judged_by = {**asdict(kind.thresholds), "higher_is_better": kind.higher_is_better}
    unit = "unit" if kind.unit == kind.name else kind.unit  # "2 launches" says it twice
    return replace(whole, name=name, pretty_name=None, unit=unit, baseline={}, **judged_by)


def _lists(benchmark: Benchmark | None, case: CaseName) -> bool:
    if benchmark is None or len(benchmark.params) != len(case.params):
        return False
    return all(value in axis for value, axis in zip(case.params, benchmark.params, strict=True))


def _suite_order(series: Series) -> tuple[object, ...]:
    """A sort key that follows the benchmark's parameters, with the values it has dropped last."""
    axes = zip(series.case.params, series.benchmark.params, strict=False)
    ranks = [axis.index(value) if value in axis else len(axis) for value, axis in axes]
    return series.case.benchmark, series.retired, ranks
