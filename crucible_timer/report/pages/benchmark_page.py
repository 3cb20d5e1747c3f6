"""A benchmark's page: what its charts draw, and its tables."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from crucible_timer.model.case import Benchmark
from crucible_timer.present.words import cost_words
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.analysis.findings import findings_of
from crucible_timer.report.pages.formats import coarsen, file_stem, pack
from crucible_timer.report.pages.moves import kernel_rows, shares_of_peak, step_of, word_for
from crucible_timer.report.pages.next_steps import step_for_break
from crucible_timer.report.pages.overview import by_benchmark, case_row
from crucible_timer.report.pages.shared import Pages, benchmark_url
from crucible_timer.report.results.answer_series import ANSWER
from crucible_timer.report.results.history import Series

# The page holds the last part of the history. The others are files that no new commit changes.
COMMITS_IN_A_PART = 250
_POINT_COLUMNS = ("condition", "value", "low", "high", "round_count")
_SIZE_NAME = re.compile("size|elem|numel|len|bytes|^[nmk]$", re.I)


def write_benchmark_pages(pages: Pages) -> None:
    changes = defaultdict(list)
    for change in pages.analysis.changes:
        if change.state is not State.BREAK or change.has_moved:
            changes[change.series.owner.benchmark].append(change)
    for members in by_benchmark(pages.analysis.history.series):
        cases = [series for series in members if not series.cost]
        benchmark = cases[0].benchmark
        parts = _parts(pages, members)
        urls = [f"data/parts/{file_stem(benchmark.name)}-{n}.js" for n in range(len(parts) - 1)]
        for url, part in zip(urls, parts, strict=False):
            pages.write(url, f"PARTS.push({json.dumps(part)});\n")
        pages.render(
            "benchmark.html",
            benchmark_url(benchmark.name),
            benchmark=benchmark,
            rows=[case_row(pages, series) for series in cases],
            findings=findings_of(changes[benchmark.name]),
            part_urls=urls,
            data={
                "paramNames": benchmark.param_names,
                "sizeAxis": _size_axis(benchmark, cases),
                "series": [_series_data(pages, series) for series in members],
                "lastPart": parts[-1],
            },
        )


def _parts(pages: Pages, members: Sequence[Series]) -> list[dict[str, dict[str, list[str]]]]:
    """Split a history into parts, each with the packed points and rounds by track and case."""
    count = max(int(series.places[-1]) for series in members) // COMMITS_IN_A_PART + 1
    parts: list[dict[str, dict[str, list[str]]]] = [defaultdict(dict) for _ in range(count)]
    for series in members:
        numbers = series.places // COMMITS_IN_A_PART
        for number in dict.fromkeys(numbers.tolist()):
            is_in = numbers == number
            rows = series.rows[is_in]
            table = pages.points.as_shown(rows)
            columns = [series.places[is_in], series.off_branch[is_in]]
            columns += [table[name] for name in _POINT_COLUMNS]
            packed = [pack(columns), pack(coarsen(pages.points.rounds_of(rows)))]
            parts[number][series.track.key][series.case.name] = packed
    return parts


def _series_data(pages: Pages, series: Series) -> dict[str, Any]:
    changes = pages.analysis.changes_by_series[series]
    baseline = pages.baselines.of(series)
    return {
        "name": series.case.name,
        "owner": series.owner.name,
        "params": _values(series),
        "cost": cost_words(series.cost.name) if series.cost else "",
        "unit": series.benchmark.unit,
        "direction": _direction(series),
        "isExact": series in pages.analysis.exact,
        "track": pages.tracks.index(series.track),
        "newest": series.newest,
        "lastMeasured": series.last_measured.date,
        "marks": [_mark(pages, change) for change in changes],
        "baseline": baseline and baseline.case.name,
        "speedups": [
            # Without an interval where too little stands behind it.
            [place, *(against.speedup[:1] if against.weakness else against.speedup)]
            for place, against in pages.baselines.over_time(series)
        ],
    }


def _values(series: Series) -> list[str]:
    """A script's parameters are stored with their names."""
    names = itertools.chain(series.benchmark.param_names, itertools.repeat(""))
    return [one.removeprefix(f"{next(names)}=") for one in series.case.params]


def _direction(series: Series) -> str:
    if series.cost == ANSWER:
        return "Each answer that is unlike the earlier ones gets the next number."
    return f"{'Higher' if series.higher_is_better else 'Lower'} is better."


def _mark(pages: Pages, change: Change) -> dict[str, Any]:
    step, move = change.step, step_of(change)
    mark = {
        **{"before": step.before, "after": step.after, "kind": step.kind, "state": change.state},
        "causes": change.reasons,
        "kernels": kernel_rows(change),
        "limit": shares_of_peak(change, pages.points),
        "short": move.size,
        "isOfLevels": (step.start, step.end) != (step.before, step.after),
    }
    if change.state is not State.BREAK:
        return {**mark, "verdict": change.judgement.verdict, "text": f"{word_for(change)}: {move}"}
    if not change.has_moved:
        return {**mark, "text": change.what_broke}
    text = f"{change.what_broke}: {move.size or move.values}"
    return {**mark, "text": text, "nextStep": step_for_break(change)._asdict()}


def _size_axis(benchmark: Benchmark, cases: Sequence[Series]) -> int | None:
    """An axis of positive numbers: one named like a size, or else the longest, from three up."""
    names = benchmark.param_names
    params = [_values(one) for one in cases if len(one.case.params) == len(names)]
    candidates = []
    for axis, name in enumerate(names):
        values = {some[axis] for some in params}
        is_named = bool(_SIZE_NAME.search(name))
        if len(values) >= (2 if is_named else 3) and all(map(_is_size, values)):
            candidates.append((is_named, len(values), -axis))
    return -max(candidates)[2] if candidates else None


def _is_size(text: str) -> bool:
    return bool(re.fullmatch(r"\d{1,30}(\.\d+)?(e[+-]?\d\d?)?", text, re.ASCII)) and float(text) > 0
