"""A benchmark's page: what its charts draw, and its tables."""

import functools
from typing import Any

from crucible_timer.present.numbers import format_change, format_change_interval
from crucible_timer.present.words import verdict_word
from crucible_timer.report.changes import Change, State
from crucible_timer.report.formats import pack
from crucible_timer.report.history import Series
from crucible_timer.report.overview import by_benchmark, standing_of, what_broke
from crucible_timer.report.pages import Pages, benchmark_url
from crucible_timer.report.scaling import sample_bands, scaling_charts

_POINT_COLUMNS = ("run", "condition", "value", "low", "high", "round_count")


def write_benchmark_pages(pages: Pages) -> None:
    bands_of = functools.lru_cache(maxsize=32)(sample_bands)
    for cases in by_benchmark(pages.analysis.history.series):
        benchmark, members = cases[0].benchmark, set(cases)
        scaling = {
            number: scaling_charts(pages.points, on_track, bands_of)
            for number, track in enumerate(pages.tracks)
            if (on_track := [series for series in cases if series.track is track])
        }
        changes = [
            change
            for change in pages.analysis.changes
            if change.series in members and change.state is not State.BREAK
        ]
        pages.render(
            "benchmark.html",
            benchmark_url(benchmark.name),
            benchmark=benchmark,
            standings=[standing_of(pages, series) for series in cases],
            changes=changes,
            data={
                "unit": benchmark.unit,
                "series": [_series_data(pages, series) for series in cases],
                "scaling": scaling,
            },
        )


def _series_data(pages: Pages, series: Series) -> dict[str, Any]:
    table = pages.points.table[series.rows]
    changes = pages.analysis.changes_by_series[series]
    baseline = pages.baselines.of(series)
    return {
        "name": series.case.name,
        "params": ", ".join(series.case.params),
        "track": pages.tracks.index(series.track),
        "newest": series.newest,
        "points": pack([series.places, series.aside, *(table[name] for name in _POINT_COLUMNS)]),
        "rounds": pack(pages.points.rounds_of(series.rows)),
        "marks": [_mark(pages, change) for change in changes],
        "baseline": baseline and ", ".join(baseline.case.params),
        "speedups": [
            # Without an interval where too little stands behind it.
            [place, *(against.speedup[:1] if against.weakness else against.speedup)]
            for place, against in pages.baselines.over_time(series, list(changes))
        ],
    }


def _mark(pages: Pages, change: Change) -> dict[str, Any]:
    step, judgement = change.step, change.judgement
    mark = {"before": step.before, "after": step.after, "kind": step.kind, "state": change.state}
    if change.state is State.BREAK:
        return {**mark, "text": what_broke(pages.points, change)}
    word = verdict_word(judgement.verdict, change.series.benchmark.unit)
    text = word if judgement.verdict.is_change else change.state.value
    if judgement.ratio:
        text += f" {format_change_interval(judgement.ratio, judgement.ratio_ci)}"
    short = format_change(judgement.ratio) if judgement.ratio else ""
    return {**mark, "verdict": judgement.verdict, "text": text, "short": short}
