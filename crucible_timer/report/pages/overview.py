"""The first page, and the table of cases that it shares with a benchmark's page."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crucible_timer.model.judgement import are_too_few
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.phrases import format_throughput
from crucible_timer.report.analysis.pairs import stopped_running
from crucible_timer.report.pages.csv_files import older_files
from crucible_timer.report.pages.search import commits_in_ranges
from crucible_timer.report.pages.shared import Pages
from crucible_timer.report.results.commits import STALE_DAYS, Commit
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.points import Condition


@dataclass(frozen=True)
class CaseRow:
    """Where a series stands at its newest commit."""

    series: Series
    result: CaseResult
    condition: Condition
    throughput: str
    share_of_peak: str
    tags: tuple[str, ...]  # the states of its changes, and what else the filter offers

    @property
    def commit(self) -> Commit:
        return self.series.commit(self.series.newest)


def case_row(pages: Pages, series: Series) -> CaseRow:
    row = series.rows[series.newest]
    result, condition = pages.points.result(row), pages.points.condition(row)
    if are_too_few(len(result.rounds)):
        result = replace(result, ci=None)
    facts, throughput = result.facts, ""
    if facts and result.value:
        throughput = format_throughput(result.value, facts.bytes_moved, facts.flops)
    share = condition.share_of_peak(result.value or 0.0)
    tags = {state.value for state in pages.analysis.states_of_cases[series.track, series.case]}
    if series.retired:
        tags.add("removed")
    elif series.dormant:
        tags.add("stale")
    elif result.status in (Status.FAILED, Status.INVALID) or stopped_running(series, pages.points):
        tags.add("failing")
    elif series in pages.analysis.unjudged:
        tags.add("unjudged")
    return CaseRow(series, result, condition, throughput, share, tuple(sorted(tags)))


def by_benchmark(series: Iterable[Series]) -> list[list[Series]]:
    """Group series by their benchmark. A cost goes with its case."""
    ordered = sorted(series, key=lambda one: one.owner.benchmark)
    return [list(some) for _, some in itertools.groupby(ordered, lambda one: one.owner.benchmark)]


def write_overview(pages: Pages) -> None:
    analysis, history = pages.analysis, pages.analysis.history
    cases = by_benchmark(series for series in history.series if not series.cost)
    groups = [[case_row(pages, series) for series in some] for some in cases]
    rows = [row for group in groups for row in group]
    # Each is a count of cases, and a case on two machines is still one.
    labels = {(label, row.series.case.name) for row in rows for label in row.condition.labels}
    unjudged = {one.case.name: why for one, why in analysis.unjudged.items()}
    pages.render(
        "index.html",
        "index.html",
        groups=groups,
        varying=_varying,
        case_count=len({row.series.case.name for row in rows}),
        commits=sorted(history.commits.values(), key=lambda commit: commit.date),
        newest=max((row.commit for row in rows), key=_recency(pages)),
        failures=_failures(pages),
        unjudged=Counter(unjudged.values()).most_common(),
        labels=Counter(label for label, _ in sorted(labels)).most_common(4),
        hardware=sorted({track.hardware for track in pages.tracks}),
        ranges=commits_in_ranges(
            (finding.span for finding in analysis.findings),
            analysis.project.repo or analysis.project.results_dir,
        ),
        stale_days=STALE_DAYS,
        older_csv_files=older_files(pages),
    )


def _varying(rows: Sequence[CaseRow]) -> list[str]:
    """The names of the parameters that tell these cases apart, or all those of a lone case."""
    params = {row.series.case.params for row in rows}
    axes = zip(rows[0].series.benchmark.param_names, zip(*params, strict=False), strict=False)
    return [name for name, values in axes if len(set(values)) > 1 or len(params) == 1]


def _recency(pages: Pages) -> Callable[[Commit], tuple[int, int]]:
    places = {commit: place for place, commit in enumerate(pages.tracks[0].line.commits)}
    return lambda commit: (places.get(commit, -1), commit.date)


def _failures(pages: Pages) -> list[tuple[Commit, list[CaseRow]]]:
    """The cases that have given no value since one commit, for one reason. The newest first."""
    groups = defaultdict(list)
    for series in pages.analysis.failing:
        on_branch = np.flatnonzero(~series.off_branch)
        worked = np.isfinite(pages.points.table["value"][series.rows[on_branch]])
        since = series.commit(on_branch[np.flatnonzero(worked).max(initial=-1) + 1])
        row = case_row(pages, series)
        groups[since, row.condition.why.partition("\n")[0]].append(row)
    return sorted(((c, rows) for (c, _), rows in groups.items()), key=lambda one: -one[0].date)
