"""Takes the benchmarks with a clock out of asv's run loop, and leaves it the others untouched."""

import hashlib
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asv import runner
from asv.commands import find, run
from asv.console import log
from asv.repo import get_repo

from crucible_timer.asv_plugin.conf import config_of, engine_of
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.asv_plugin.overlay import OverlayType
from crucible_timer.asv_plugin.recording import record
from crucible_timer.asv_plugin.remarks import remarks_on, say
from crucible_timer.asv_plugin.rows import read_rows
from crucible_timer.asv_plugin.stock import run_stock
from crucible_timer.asv_plugin.storage import bookkeeping_for, save_early
from crucible_timer.engine.case_run import FixedPlan
from crucible_timer.engine.case_state import failed_before_running
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.measurement import Measurement, Watcher
from crucible_timer.engine.turns import Turn, take_turn
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured
from crucible_timer.phrases import counted
from crucible_timer.present.progress import show_progress
from crucible_timer.sides.side import Side
from crucible_timer.store.asv_file import cases_of
from crucible_timer.suites.selection import Selection

# With --interleave-rounds, asv comes back to each commit once a round.
_interleaved: dict[tuple[str, str], tuple[Measurement, bool]] = {}
_began: list[float] = []  # when each visit to a commit did


def install() -> None:
    run.run_benchmarks = find.run_benchmarks = run_benchmarks
    run.skip_benchmarks = _fail_unbuilt


def run_benchmarks(benchmarks: Any, env: Any, results: Any, **options: Any) -> Any:
    conf = benchmarks._conf
    bookkeeping_for(results).tentative = quick = options.get("quick", False)
    engine, repo, commit = engine_of(conf), get_repo(conf), None
    if isinstance(env, OverlayType):
        # asv may have built this commit in another process, and then `env` does not know of it.
        env.install_project(conf, repo, commit := results.commit_hash)
    side = Side(adapt(conf, repo, env), commit)
    if cases := selection_of(benchmarks).cases(engine.config, options.get("extra_params"), quick):
        _run_clocked(side, env.can_install_project(), benchmarks, cases, results, options)
    if others := without_clock(benchmarks):
        with take_turn(engine.context(side), say):
            run_stock(others, env, results, options)
    return results


def selection_of(benchmarks: Any) -> Selection:
    chosen = []
    for name, entry in sorted(benchmarks.items()):
        cases = cases_of(name, tuple(map(tuple, entry["params"])))
        chosen += [cases[index] for index in benchmarks.benchmark_selection.get(name) or [0]]
    return Selection(benchmarks, chosen)


def without_clock(benchmarks: Any) -> Any:
    return benchmarks.filter_out({name for name, entry in benchmarks.items() if "clock" in entry})


def _run_clocked(
    side: Side,
    is_a_commit: bool,
    benchmarks: Any,
    cases: Sequence[Case],
    results: Any,
    options: dict[str, Any],
) -> None:
    if options.get("profile"):
        log.warning("--profile leaves out benchmarks with a clock; use `asv profile` for them")
    for case in cases:
        benchmarks[case.benchmark]["timeout"] = case.timeout_s  # `asv find` reads it back
    (rounds_left,) = options.get("run_rounds") or [1]
    key = side.environment.spec.name, results.commit_hash
    measurement, append = _interleaved.pop(key, None) or (
        Measurement(engine_of(benchmarks._conf), [side], cases, to_store=True),
        options.get("append_samples", False),
    )
    with take_turn(measurement.sides[0].context, say) as turn:
        # Not where nothing is to be saved, or where the code may change under the same commit.
        keeps_journal = bookkeeping_for(results).path and is_a_commit
        journal = _journal(measurement, benchmarks._conf, results) if keeps_journal else None
        if journal and (resumed := measurement.resume(journal)):
            log.info(f"Going on from an interrupted run's rounds of {counted(resumed, 'case')}")
        title = f"commit {results.commit_hash[:8]}" if results.commit_hash else "working tree"
        _take_rounds(measurement, turn, title, rounds_left - 1, len(benchmarks))
        if rounds_left > 1:
            _interleaved[key] = measurement, append
            return
        measured = measurement.results()
        touched = record(results, benchmarks, measured, append)
        save_early(results)
        measurement.close()
    log_results(results, benchmarks, touched, measured, options.get("show_stderr", False))


def _take_rounds(
    measurement: Measurement, turn: Turn, title: str, held_back: int, benchmarks: int
) -> None:
    runs = measurement.runs.values()
    due = max(run.case.budget.rounds - held_back - len(run.states[0].timed) for run in runs)
    # asv's percentage counts a step for each round of each benchmark.
    steps = max(due, 1) * len({run.case.benchmark for run in runs})
    count_after = log._count + steps
    _began.append(time.monotonic())
    visit_s = (_began[-1] - _began[0]) / max(len(_began) - 1, 1)
    later_s = visit_s * max(log._total - count_after, 0) / (max(due, 1) * benchmarks)
    log.flush()
    with show_progress(title, sys.stdout, later_s) as show:
        measurement.take(
            lambda case: FixedPlan(case.budget.rounds - held_back), turn, Watcher(show)
        )
    log._count = count_after


def _journal(measurement: Measurement, conf: Any, results: Any) -> Journal:
    side, path = measurement.sides[0], Path(conf.results_dir, results._filename).absolute()
    suite = [hashlib.sha256(file.read_bytes()).hexdigest() for file in engine_of(conf).sources()]
    recipe = conf.repo_subdir, conf.build_command, conf.install_command
    identity = str(path), results.commit_hash, recipe, side.context, suite
    return Journal(side.side.environment.folder / "unfinished", identity)


def _fail_unbuilt(benchmarks: Any, env: Any, results: Any) -> Any:
    why = getattr(env, "build_failure", None) or "the build failed; asv's output shows why"
    cases = selection_of(benchmarks).cases(config_of(benchmarks._conf))
    measured = {case.name: failed_before_running(case, why) for case in cases}
    bookkeeping_for(results).tentative = True  # a commit that once built is not at fault now
    record(results, benchmarks, measured)
    return runner.skip_benchmarks(without_clock(benchmarks), env, results=results)


def log_results(
    results: Any,
    benchmarks: Any,
    names: Sequence[str],
    measured: Mapping[str, Measured],
    show_stderr: bool = False,
) -> None:
    rows = read_rows(results, bookkeeping_for(results).details)
    with log.indent():
        for name in names:
            log.info(name, reserve_space=True)
            runner.log_benchmark_result(results, benchmarks[name])
            cells = rows[name].cells
            lines = remarks_on(benchmarks[name], cells, in_full=show_stderr)
            for case in cells if show_stderr else ():
                if case in measured and (output := measured[case].output):
                    lines.append(f"{case} printed:\n{output}")
            with log.indent():
                for line in lines:
                    log.warning(line)
