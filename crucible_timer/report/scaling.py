"""A benchmark's newest results against its size axis."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.result import CaseResult, Facts
from crucible_timer.report.history import Series
from crucible_timer.report.points import Points
from crucible_timer.store.details import read_details

Bands = Mapping[str, tuple[float, float]]

_SIZE_NAME = re.compile("size|elem|numel|len|bytes|^[nmk]$", re.I)
_RATES: tuple[tuple[str, float, Callable[[Facts], float | None]], ...] = (
    ("GB/s", 1e9, lambda facts: facts.bytes_moved),
    ("TFLOP/s", 1e12, lambda facts: facts.flops),
)


def sample_bands(results_file: Path) -> Bands:
    """The 20% and 80% points of each case's raw samples, where they can be read."""
    bands = {}
    with contextlib.suppress(CrucibleError, TypeError, ValueError, OverflowError):
        for name, details in read_details(results_file).items():
            samples = np.array([one for some in details.samples for one in some], dtype=float)
            if len(samples) and np.isfinite(samples).all():
                low, high = np.quantile(samples, [0.2, 0.8]).tolist()
                bands[name] = (low, high)
    return bands


def scaling_charts(
    points: Points, cases: Sequence[Series], bands_of: Callable[[Path], Bands]
) -> list[dict[str, Any]]:
    """For one benchmark on one track: a chart for each rate it states, or else of its value."""
    place = max(series.places[series.newest] for series in cases)
    newest = {
        series: series.rows[series.newest]
        for series in cases
        if series.places[series.newest] == place
        and len(series.case.params) == len(series.benchmark.param_names)
    }
    results = {series: points.result(row) for series, row in newest.items()}
    results = {series: result for series, result in results.items() if result.value is not None}
    axis = _size_axis(list(results))
    if axis is None:
        return []
    bands = {}
    for series, result in results.items():
        has_samples = points.condition(newest[series]).has_details
        of_samples = bands_of(points.run(newest[series]).path) if has_samples else {}
        bands[series] = of_samples.get(series.case.name) or _band_of_rounds(result)

    charts = []
    for unit, scale, work_of in _RATES:
        rates = {
            series: [work / scale / seconds for seconds in (result.value, *bands[series][::-1])]
            for series, result in results.items()
            if result.facts and (work := work_of(result.facts)) and result.value
            if min(bands[series], default=1) > 0
        }
        if rates:
            contexts = [result.facts.context for result in results.values() if result.facts]
            peak = contexts[0].peak_bytes_per_s if unit == "GB/s" else None
            charts.append({**_chart(rates, axis), "unit": unit, "limit": peak and peak / scale})
    if not charts:
        levels = {series: [result.value, *bands[series]] for series, result in results.items()}
        charts.append({**_chart(levels, axis), "unit": cases[0].benchmark.unit, "limit": None})
    labels = sorted({label for one in results for label in points.condition(newest[one]).labels})
    return [{**chart, "place": int(place), "labels": labels} for chart in charts]


def _chart(levels: Mapping[Series, Sequence[float | None]], axis: int) -> dict[str, Any]:
    """A line for each combination of the other parameters, of rows: size, value, low, high."""
    lines = defaultdict(list)
    for series, level in levels.items():
        params = series.case.params
        name = ", ".join(value.strip("'") for value in params[:axis] + params[axis + 1 :])
        lines[name].append([float(params[axis]), *level])
    return {
        "axis": next(iter(levels)).benchmark.param_names[axis],
        "lines": [{"name": name, "rows": sorted(rows)} for name, rows in lines.items()],
    }


def _band_of_rounds(result: CaseResult) -> tuple[float, ...]:
    return tuple(np.quantile(result.rounds, [0.2, 0.8]).tolist()) if result.rounds else ()


def _size_axis(cases: Sequence[Series]) -> int | None:
    """An axis of positive numbers: one named like a size, or else the longest, from three up."""
    candidates = []
    for axis, name in enumerate(cases[0].benchmark.param_names if cases else ()):
        values = {series.case.params[axis] for series in cases}
        is_named = bool(_SIZE_NAME.search(name))
        if len(values) >= (2 if is_named else 3) and all(map(_is_size, values)):
            candidates.append((is_named, len(values), -axis))
    return -max(candidates)[2] if candidates else None


def _is_size(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
