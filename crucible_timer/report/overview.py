"""The first page, and the table of cases that it shares with a benchmark's page."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from crucible_timer.model.result import CaseResult, Status
from crucible_timer.present.numbers import format_throughput
from crucible_timer.report.changes import Change, State
from crucible_timer.report.commits import Commit
from crucible_timer.report.history import Series
from crucible_timer.report.pages import Pages
from crucible_timer.report.pairs import stopped_running
from crucible_timer.report.points import Condition, Points
from crucible_timer.stats import likeness
from crucible_timer.stats.steps import Kind


@dataclass(frozen=True)
class Standing:
    """Where a series stands at its newest commit."""

    series: Series
    result: CaseResult
    condition: Condition
    throughput: str
    tags: tuple[str, ...]  # the states of its changes, and what else the filter offers

    @property
    def commit(self) -> Commit:
        return self.series.commit(self.series.newest)


def standing_of(pages: Pages, series: Series) -> Standing:
    row = series.rows[series.newest]
    result, condition = pages.points.result(row), pages.points.condition(row)
    facts, throughput = result.facts, ""
    if facts and result.value:
        throughput = format_throughput(result.value, facts.bytes_moved, facts.flops)
    tags = {change.state.value for change in pages.analysis.changes_by_series[series]}
    if series.retired:
        tags.add("removed")
    elif result.status in (Status.FAILED, Status.INVALID) or stopped_running(series, pages.points):
        tags.add("failing")
    elif series in pages.analysis.unjudged:
        tags.add("unjudged")
    return Standing(series, result, condition, throughput, tuple(sorted(tags)))


def by_benchmark(series: Iterable[Series]) -> list[list[Series]]:
    ordered = sorted(series, key=lambda one: one.case.benchmark)
    return [list(some) for _, some in itertools.groupby(ordered, lambda one: one.case.benchmark)]


def what_broke(points: Points, change: Change) -> str:
    """At a break: the driver, library, GPU or setting that is not what it was."""
    rows = change.series.rows
    before, after = (
        points.condition(rows[i]).facts for i in (change.step.before, change.step.after)
    )
    if before and after:
        if likeness.differ(before.context.gpu, after.context.gpu):
            return f"{before.context.gpu} → {after.context.gpu}"
        if change.step.kind is Kind.ENVIRONMENT:
            return ", ".join(likeness.environment_changes(before, after)) or "another environment"
    return change.judgement.reason.words


def write_overview(pages: Pages) -> None:
    analysis, history = pages.analysis, pages.analysis.history
    commits = sorted(history.commits.values(), key=lambda commit: commit.date)
    groups = [[standing_of(pages, one) for one in some] for some in by_benchmark(history.series)]
    standings = [standing for group in groups for standing in group]
    newest = max((standing.commit for standing in standings), key=_recency(pages))
    pages.render(
        "index.html",
        "index.html",
        groups=groups,
        commits=commits,
        newest=newest,
        failures=[_failure(pages, series) for series in analysis.failing],
        breaks=_breaks(pages, analysis.in_state(State.BREAK)),
        unjudged=Counter(analysis.unjudged.values()).most_common(),
        labels=Counter(label for one in standings for label in one.condition.labels).most_common(4),
        hardware=sorted({_hardware(pages, standing.series) for standing in standings}),
    )


def _hardware(pages: Pages, series: Series) -> str:
    return pages.points.run(series.rows[series.newest]).gpu or series.track.machine


def _recency(pages: Pages) -> Callable[[Commit], tuple[int, int]]:
    places = {commit: place for place, commit in enumerate(pages.tracks[0].line.commits)}
    return lambda commit: (places.get(commit, -1), commit.date)


def _failure(pages: Pages, series: Series) -> tuple[Standing, Commit]:
    """With the commit since which it has given no value."""
    told = np.flatnonzero(~series.aside)
    worked = np.isfinite(pages.points.table["value"][series.rows[told]])
    since = told[np.flatnonzero(worked).max(initial=-1) + 1]
    return standing_of(pages, series), series.commit(since)


def _breaks(pages: Pages, breaks: Sequence[Change]) -> list[tuple[str, list[Change]]]:
    """One entry for each event, however many cases it touched. The newest comes first."""
    events = defaultdict(list)
    for change in breaks:
        events[change.after, change.series.track, what_broke(pages.points, change)].append(change)
    ordered = sorted(events.items(), key=lambda event: -event[0][0].date)
    return [(what, changes) for (_, _, what), changes in ordered]
