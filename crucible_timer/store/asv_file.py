"""asv's own results file, in format 1 or 2, checked and brought into one shape."""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES, read_json, read_text
from crucible_timer.model.case import CaseName, case_name
from crucible_timer.model.codec import decode
from crucible_timer.store.documents import naming_damage

NEWEST_FORMAT = 2
_LAST_DATE_MS = 253_402_300_799_000  # the end of the year 9999

Axes = tuple[tuple[str, ...], ...]


class StoredRow(NamedTuple):
    """One benchmark. Each column has an entry for each case, as it was stored."""

    benchmark: str
    axes: Axes
    version: str | None
    started_at: float
    values: Sequence[Any]
    lows: Sequence[Any]
    highs: Sequence[Any]
    samples: Sequence[Any]


@dataclass(frozen=True)
class AsvFile:
    commit: str
    date: int  # of the commit, in milliseconds since 1970
    machine: str
    env_name: str
    params: dict[str, str]  # of the machine and the environment
    rows: list[StoredRow]


@dataclass(frozen=True)
class _Document:
    commit_hash: str
    date: float
    results: dict[str, Any]
    params: dict[str, Any] | None = None
    env_name: str | None = None
    python: str | float = ""
    result_columns: tuple[str, ...] = ()  # format 2
    benchmark_version: dict[str, Any] | None = None  # format 1, as is the next
    started_at: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-fA-F]{4,64}", self.commit_hash):
            raise ValueError("commit_hash is no hash")
        if not 0 <= self.date <= _LAST_DATE_MS:
            raise ValueError("date is out of range")


@functools.lru_cache(maxsize=4096)
def cases_of(benchmark: str, axes: Axes) -> tuple[CaseName, ...]:
    """The cases of a benchmark, in the order of a row's columns."""
    combinations = itertools.product(*axes)
    return tuple(CaseName(case_name(benchmark, one), benchmark, one) for one in combinations)


def read_asv_file(path: Path) -> AsvFile:
    try:  # five times quicker than Python's reader, which alone takes the NaN of a skipped case
        document = msgspec.json.decode(read_text(path))
    except (ValueError, RecursionError):
        document = read_json(path)
    if not isinstance(document, dict) or not {"commit_hash", "results"} <= document.keys():
        raise CrucibleError(f"{path}: not an asv results file; move it out of the results folder")
    stored_format = document.get("version", NEWEST_FORMAT if "result_columns" in document else 1)
    if stored_format not in (1, NEWEST_FORMAT):
        raise CrucibleError(
            f"{path}: is in asv's format {stored_format!r:.20}, and this crucible-timer reads "
            f"formats 1 and {NEWEST_FORMAT}; upgrade crucible-timer"
        )
    with naming_damage(path, "delete it and measure that commit again"):
        return _parse(decode(document, _Document), path, stored_format)


def _parse(document: _Document, path: Path, stored_format: int) -> AsvFile:
    params = {key: str(value) for key, value in (document.params or {}).items() if value}
    rows, room = [], MAX_CASES
    for name, stored in document.results.items():
        if stored_format == 1:
            columns = _columns_of_format_1(document, name, stored)
        else:
            columns = dict(zip(document.result_columns, decode(stored, list[Any]), strict=False))
        rows.append(_row(name, columns, room))
        room -= len(rows[-1].values)
    return AsvFile(
        commit=document.commit_hash.lower(),
        date=int(document.date),
        machine=params.get("machine", path.parent.name),
        env_name=document.env_name or f"py{document.python}",
        params=params,
        rows=rows,
    )


def _columns_of_format_1(document: _Document, name: str, stored: Any) -> dict[str, Any]:
    entry = stored if isinstance(stored, dict) else {"result": stored}
    result, stats = entry["result"], entry.get("stats")
    stats = [stats] if isinstance(stats, dict) else stats or ()
    stats = decode(stats, list[dict[str, Any] | None])
    intervals = [(one or {}).get("ci_99") or (None, None) for one in stats]
    return {
        "result": result if result is None or isinstance(result, list) else [result],
        "params": entry.get("params"),
        "version": (document.benchmark_version or {}).get(name),
        "started_at": (document.started_at or {}).get(name),
        "stats_ci_99_a": [interval[0] for interval in intervals] or None,
        "stats_ci_99_b": [interval[1] for interval in intervals] or None,
    }


def _row(name: str, columns: dict[str, Any], room: int) -> StoredRow:
    axes = tuple([tuple(map(str, axis)) for axis in columns.get("params") or ()])
    count = math.prod(map(len, axes))
    if max([count, *map(len, axes)]) > room:
        raise ValueError(f"more than the limit of {MAX_CASES:,} cases")
    filled = []
    for key in ("result", "stats_ci_99_a", "stats_ci_99_b", "samples"):
        column = columns.get(key)
        if column is None or count == 0:
            column = [None] * count
        elif not isinstance(column, list) or len(column) != count:
            raise ValueError(f"{key} of {name!r:.80} does not fit its {count} cases")
        filled.append(column)
    version, started_at = columns.get("version"), columns.get("started_at")
    is_dated = isinstance(started_at, int | float) and 0 <= started_at <= _LAST_DATE_MS
    return StoredRow(
        name,
        axes,
        None if version is None else str(version),
        started_at if is_dated else 0,  # type: ignore[arg-type]
        *filled,
    )
