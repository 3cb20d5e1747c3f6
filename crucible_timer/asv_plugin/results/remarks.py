"""What asv's tables cannot say: CPU timing and other labels, and why a case has no number."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from asv import results as asv_results
from asv.commands import show
from asv.console import log
from asv_runner.statistics import get_err

from crucible_timer.asv_plugin.results.cells import CaseCell, read_rows
from crucible_timer.asv_plugin.results.storage import bookkeeping_for
from crucible_timer.model.case import case_name
from crucible_timer.model.judgement import are_too_few
from crucible_timer.model.labels import LONGEST_NAME, Listed, labels_of
from crucible_timer.phrases import some_of
from crucible_timer.store.details import read_details

_MOST_NAMED = 3


def install() -> None:
    stock_format, stock_table = show.format_benchmark_result, asv_results._format_benchmark_result

    def format_table(result: Any, entry: Any, max_width: int | None = None) -> list[str]:
        if labels := _long_names_labels(entry):
            entry = {**entry, "param_names": ["case"], "params": [list(labels.values())]}
        return stock_table(result, entry, max_width)

    def format_benchmark_result(results: Any, entry: Any) -> tuple[str, str | None]:
        info, table = stock_format(results, entry)
        bookkeeping = bookkeeping_for(results)
        if "clock" not in entry or not bookkeeping.path:
            return info, table
        for stats in filter(None, results._stats.get(entry["name"]) or ()):
            if are_too_few(stats.get("repeat", 0)):  # --details would print their interval
                stats |= {"ci_99_a": math.nan, "ci_99_b": math.nan}
        if "_rows" not in vars(results):
            results._rows = read_rows(results, read_details(bookkeeping.path, with_samples=False))
        lines = remarks_on(entry, results._rows[entry["name"]].cells)
        return info, "\n".join(filter(None, [table, *lines]))

    show.format_benchmark_result = format_benchmark_result
    asv_results._format_benchmark_result = format_table
    asv_results.get_err = _spread


def _spread(value: float, stats: Mapping[str, Any]) -> float | None:
    """One round has none, and "±0" would pass for an exact time."""
    return None if stats.get("repeat") == 1 else get_err(value, stats)


def say(text: str) -> None:
    """Print a warning through asv's log at once, for a run that is about to wait."""
    log.warning(text)
    log.flush()
    sys.stdout.flush()


def remarks_on(entry: Any, cells: Mapping[str, CaseCell], in_full: bool = False) -> list[str]:
    """Make a line for each remark, which names its cases unless it holds for most of them."""
    cases, labels = defaultdict(list), _long_names_labels(entry)
    described = {name: cell for name, cell in cells.items() if cell.details}
    for name, cell in described.items():
        assert cell.details
        facts = cell.details.facts
        if facts.why:
            why = facts.why if in_full else facts.why.partition("\n")[0]
            texts = [f"{'failed' if cell.value is None else 'skipped'}: {why}"]
        else:
            texts = facts.labels
        for text in texts:
            cases[text].append(labels.get(name) or name.removeprefix(entry["name"]))
    return [_naming(names, len(cells)) + text for text, names in cases.items()]


def _naming(names: Sequence[str], total: int) -> str:
    if len(names) == total:
        return ""
    if len(names) > max(total / 2, _MOST_NAMED):
        return f"{len(names):,} of {total:,} cases: "
    return f"{some_of(names, _MOST_NAMED, '; ')} "


def _long_names_labels(entry: Any) -> dict[str, str]:
    """Label the cases of a script's benchmark that has long names, in the order of the results.

    It is empty for any other benchmark.
    """
    benchmark, names = entry["name"], tuple(entry.get("param_names", ()))
    cases = [
        Listed(case_name(benchmark, values), benchmark, values, names)
        for values in itertools.product(*entry["params"])
    ]
    is_long = "source" in entry and any(len(case.name) > LONGEST_NAME for case in cases)
    return labels_of(cases).by_name if is_long and entry["params"] else {}
