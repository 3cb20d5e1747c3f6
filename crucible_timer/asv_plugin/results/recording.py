"""Putting measured cases into asv's Results: its own columns, and the details beside them."""

import decimal
import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from asv import util
from asv.console import log
from asv.results import Results

from crucible_timer.asv_plugin.results.cells import (
    BenchmarkRow,
    CaseCell,
    names_of,
    read_rows,
    write_row,
)
from crucible_timer.asv_plugin.results.storage import bookkeeping_for, stored_rows
from crucible_timer.engine.case_state import appended
from crucible_timer.model.result import CaseResult, Measured, Status
from crucible_timer.store.details import CaseDetails
from crucible_timer.suites.suite import Entry

_DIGITS_THAT_ASV_KEEPS = 5


def record(
    results: Results,
    entries: Mapping[str, Entry],
    measured: Mapping[str, Measured],
    append: bool = False,
) -> list[str]:
    """Put the cases into the results, and return the benchmarks that were touched.

    Their other cases keep what they had.
    """
    bookkeeping = bookkeeping_for(results)
    rows = read_rows(results, {})
    stored = stored_rows(bookkeeping.path) if append and bookkeeping.path else {}
    touched = []
    for benchmark, entry in sorted(entries.items()):
        names = names_of(benchmark, entry["params"])
        cases = {name: measured[name] for name in names if name in measured}
        if not cases:
            continue
        if earlier := stored.get(benchmark):
            cases = {name: _append(name, earlier, new) for name, new in cases.items()}
        old = rows.get(benchmark)
        cells = dict(old.cells) if old and old.version == entry["version"] else {}
        for name, case in cases.items():
            cell = cells[name] = _cell(case)
            assert cell.details
            bookkeeping.details[name] = cell.details
        duration_s = sum(case.duration_s for case in cases.values())
        started_ms = round((time.time() - duration_s) * 1000)
        row = BenchmarkRow(entry["params"], entry["version"], started_ms, duration_s, None, cells)
        write_row(results, benchmark, row)
        failed = [case for case in cases.values() if case.result.status is Status.FAILED]
        timed_out = any(case.timed_out for case in failed)
        results.errcode[benchmark] = util.TIMEOUT_RETCODE if timed_out else int(bool(failed))
        results.stderr[benchmark] = ""
        touched.append(benchmark)
    return touched


def _append(name: str, earlier: BenchmarkRow, new: Measured) -> Measured:
    cell = earlier.cells.get(name)
    if not cell or not cell.samples:
        return new
    old = CaseResult(Status.OK, rounds=cell.samples, version=earlier.version)
    if cell.details:
        old = replace(old, facts=cell.details.facts, costs=cell.details.costs)
    if both := appended(Measured(old, cell.details.samples if cell.details else ()), new):
        return both
    log.warning(
        f"{name}: not appended, since the stored rounds come from another GPU, other libraries, "
        "other settings or other benchmark code"
    )
    return new


def _cell(case: Measured) -> CaseCell:
    result = case.result
    assert result.facts
    details = CaseDetails(
        *(result.version, result.value, result.facts, case.samples),
        *(result.costs, result.profile, result.answer),
    )
    rounds = list(result.rounds) or None
    if result.ci is None:
        return CaseCell(None if result.status is Status.FAILED else math.nan, None, rounds, details)
    lower_quartile, upper_quartile = np.quantile(result.rounds, [0.25, 0.75])
    stats = {
        # Outwards, or asv's rounding would narrow the interval.
        "ci_99_a": _rounded(result.ci[0], decimal.ROUND_FLOOR),
        "ci_99_b": _rounded(result.ci[1], decimal.ROUND_CEILING),
        "q_25": float(lower_quartile),
        "q_75": float(upper_quartile),
        "number": case.loops,
        "repeat": len(result.rounds),
    }
    return CaseCell(result.value, stats, rounds, details)


def _rounded(number: float, direction: str) -> float:
    return float(decimal.Context(_DIGITS_THAT_ASV_KEEPS, direction).create_decimal(repr(number)))
