"""asv's Results, seen as one row a benchmark and one cell a case, so that two can be merged."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from crucible_timer.model.case import case_name
from crucible_timer.store.details import CaseDetails


class CaseCell(NamedTuple):
    value: Any = math.nan  # asv's way to say "skipped"; None says "failed"
    stats: dict[str, Any] | None = None
    samples: list[float] | None = None
    details: CaseDetails | None = None

    @property
    def has_value(self) -> bool:
        return self.value is not None and self.value == self.value

    @property
    def is_full_result(self) -> bool:
        if not self.has_value:
            return False
        if self.details:
            return not self.details.facts.sampling.quick
        return (self.stats or {}).get("repeat") != 1


@dataclass(frozen=True)
class BenchmarkRow:
    params: list[list[str]]
    version: str | None
    started_at: int | None = None
    duration: float | None = None
    profile: str | None = None
    cells: dict[str, CaseCell] = field(default_factory=dict)  # by the case's name


def names_of(benchmark: str, params: list[list[str]]) -> list[str]:
    return [case_name(benchmark, values) for values in itertools.product(*params)]


def read_rows(results: Any, details: dict[str, CaseDetails]) -> dict[str, BenchmarkRow]:
    rows = {}
    for benchmark in results.get_all_result_keys():
        params = results.get_result_params(benchmark) or []
        version = results.benchmark_version.get(benchmark)
        columns = (results._results, results._stats, results._samples)
        values = [column.get(benchmark) or itertools.repeat(None) for column in columns]
        cells = {}
        for name, value, stats, samples in zip(names_of(benchmark, params), *values, strict=False):
            entry = details.get(name)
            applies = entry and (entry.version, entry.value) == (version, _or_none(value))
            cells[name] = CaseCell(value, stats or None, samples, entry if applies else None)
        rows[benchmark] = BenchmarkRow(
            params,
            version,
            results.started_at.get(benchmark),
            results.duration.get(benchmark),
            results._profiles.get(benchmark),
            cells,
        )
    return rows


def write_row(results: Any, benchmark: str, row: BenchmarkRow) -> None:
    cells = [row.cells.get(name, CaseCell()) for name in names_of(benchmark, row.params)]
    results._results[benchmark] = [cell.value for cell in cells]
    results._stats[benchmark] = [cell.stats for cell in cells]
    results._samples[benchmark] = [cell.samples for cell in cells]
    results._benchmark_params[benchmark] = row.params
    results._benchmark_version[benchmark] = row.version
    results._started_at[benchmark] = row.started_at
    results._duration[benchmark] = row.duration
    results._profiles[benchmark] = row.profile


def merge(
    base: dict[str, BenchmarkRow],
    ours: dict[str, BenchmarkRow],
    theirs: dict[str, BenchmarkRow],
    *,
    tentative: bool,
) -> dict[str, BenchmarkRow]:
    """Apply our changes since `base` to `theirs`, which another run has saved meanwhile."""

    def may_replace(cell: CaseCell | None) -> bool:
        return not (tentative and cell and cell.is_full_result)

    merged = {name: row for name, row in theirs.items() if name in ours or name not in base}
    for benchmark, row in ours.items():
        before, other = base.get(benchmark), theirs.get(benchmark)
        if before and _same_row(before, row):
            continue
        if other and other.version == row.version:
            known = before.cells if before and before.version == row.version else {}
            merged[benchmark] = _merge_cells(known, row, other, may_replace)
        # With no stats, as a track_ value has none, a quick run is as good as any.
        elif not other or all(may_replace(cell) or not cell.stats for cell in other.cells.values()):
            merged[benchmark] = row
    return merged


def _merge_cells(
    known: dict[str, CaseCell],
    ours: BenchmarkRow,
    theirs: BenchmarkRow,
    may_replace: Callable[[CaseCell | None], bool],
) -> BenchmarkRow:
    changed = {
        name: cell
        for name, cell in ours.cells.items()
        if name not in theirs.cells
        or (
            not _same(cell, known.get(name, CaseCell()))
            and may_replace(theirs.cells[name])
            # The same code has run before, so a failure or a skip now is not the commit's.
            and (cell.has_value or not theirs.cells[name].is_full_result)
        )
    }
    # A quick run must not drop full results by bringing a shorter list of parameters.
    dropped = [cell for name, cell in theirs.cells.items() if name not in ours.cells]
    shape = ours if changed and all(map(may_replace, dropped)) else theirs
    return replace(shape, cells={n: changed.get(n) or theirs.cells[n] for n in shape.cells})


def _same_row(one: BenchmarkRow, other: BenchmarkRow) -> bool:
    return (one.version, one.started_at, list(one.cells)) == (
        other.version,
        other.started_at,
        list(other.cells),
    ) and all(map(_same, one.cells.values(), other.cells.values()))


def _same(one: CaseCell, other: CaseCell) -> bool:
    # By repr, under which NaN equals itself.
    return repr(one[:3]) == repr(other[:3]) and one.details is other.details


def _or_none(value: Any) -> Any:
    return value if value == value else None
