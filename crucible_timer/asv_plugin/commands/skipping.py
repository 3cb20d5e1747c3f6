"""What counts as measured, for NEW and --skip-existing.

A quick run does not, nor a case that -b left out, nor what an interrupted NEW had still to do.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv.commands import run
from asv.repo import get_repo
from asv.results import Results, iter_results

from crucible_timer.asv_plugin.results.cells import BenchmarkRow, names_of
from crucible_timer.asv_plugin.results.storage import (
    bookkeeping_for,
    finish_interrupted_saves,
    stored_rows,
)
from crucible_timer.store.details import read_details
from crucible_timer.store.unfinished import note_unfinished, unfinished_commits


def install() -> None:
    stock_existing = run.iter_results_for_machine_and_hash

    def existing_results(results_dir: str, machine: str, commit: str) -> Iterator[Any]:
        finish_interrupted_saves(Path(results_dir, machine))
        for results in stock_existing(results_dir, machine, commit):
            path = bookkeeping_for(results).path
            rows = stored_rows(path, with_samples=False) if path else {}
            if any(_has_results(row, list(row.cells), any) for row in rows.values()):
                results.get_result_keys = functools.partial(_complete_benchmarks, results, rows)
                yield results

    run.iter_results_for_machine_and_hash = existing_results
    run.Run.run = staticmethod(functools.partial(_run, run.Run.run))


def _run(stock_run: Any, conf: Any, range_spec: Any = None, **options: Any) -> Any:
    if range_spec != "NEW" or options.get("dry_run") or options.get("quick"):
        return stock_run(conf, range_spec, **options)
    results_dir = Path(conf.results_dir)
    unfinished = unfinished_commits(results_dir)
    if unfinished:
        options |= {"skip_successful": True, "skip_failed": True}
    measured = {
        results.commit_hash for results in iter_results(conf.results_dir) if _is_full(results)
    }
    measured -= unfinished
    repo = get_repo(conf)
    if options.get("pull", True):
        repo.pull()
    planned = repo.get_new_branch_commits(conf.branches, measured)
    note_unfinished(results_dir, planned)
    stock_hashes, run.get_existing_hashes = run.get_existing_hashes, lambda _: list(measured)
    try:
        status = stock_run(conf, range_spec, **options)
    finally:
        run.get_existing_hashes = stock_hashes
    note_unfinished(results_dir, (), ended=planned)
    return status


def _is_full(results: Any) -> bool:
    counts = [stats.get("repeat") for row in results._stats.values() for stats in row or ()]
    path = bookkeeping_for(results).path
    if 1 not in counts or not path:  # which spares reading the details of a long history
        return True
    details = read_details(path, with_samples=False).values()
    return not details or not all(case.facts.sampling.quick for case in details)


def _complete_benchmarks(results: Any, rows: dict[str, BenchmarkRow], benchmarks: Any) -> set[str]:
    complete = set()
    for benchmark in Results.get_result_keys(results, benchmarks):
        names = names_of(benchmark, benchmarks[benchmark]["params"])
        chosen = benchmarks.benchmark_selection.get(benchmark) or [0]
        if _has_results(rows[benchmark], [names[index] for index in chosen], all):
            complete.add(benchmark)
    return complete


def _has_results(row: BenchmarkRow, names: list[str], how_many: Any) -> bool:
    described = {name: cell.details for name, cell in row.cells.items() if cell.details}
    return not described or how_many(
        name in described and not described[name].facts.sampling.quick for name in names
    )
