"""Takes the benchmarks with a clock out of asv's run loop, and leaves it the others untouched."""

import hashlib
import itertools
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import runner
from asv.commands import find, run
from asv.console import log
from asv.repo import get_repo
from asv.results import Results

from crucible_timer.asv_plugin.commands.proving import note_stored
from crucible_timer.asv_plugin.commands.stock import run_stock
from crucible_timer.asv_plugin.conf import config_of, engine_of
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.asv_plugin.overlay_type import OverlayType
from crucible_timer.asv_plugin.results.cells import read_rows
from crucible_timer.asv_plugin.results.recording import record
from crucible_timer.asv_plugin.results.remarks import remarks_on, say
from crucible_timer.asv_plugin.results.storage import bookkeeping_for, save_early
from crucible_timer.engine.case_state import failed_before_running
from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.measurement import Watcher
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured
from crucible_timer.phrases import counted
from crucible_timer.present.progress import show_progress
from crucible_timer.sides.side import Side
from crucible_timer.store.asv_file import cases_of
from crucible_timer.store.confirmations import append_confirmations
from crucible_timer.suites.selection import Selection
from crucible_timer.workflows.commit_run import MOST_IN_A_RUN, RunOfCommits, build_ahead, run_title

Slot = tuple[str, str]  # an environment's name and a commit


class _Job(NamedTuple):
    """What the loop of `asv run` has yet to do in one environment."""

    newest: str | None = None  # the first commit of all
    later: Iterable[str] = ()  # those after this one that lack the same benchmarks
    needs_proof: bool = False


# With --interleave-rounds, asv comes back to each commit once a round.
_interleaved: dict[Slot, tuple[RunOfCommits, bool]] = {}
# Stored with an earlier commit's run, and to be shown when asv comes to them.
_ahead: dict[Slot, tuple[Any, list[str], dict[str, Measured]]] = {}
_began: list[tuple[float, int]] = []  # when each run of commits did, and how many it had


def install() -> None:
    run.run_benchmarks, find.run_benchmarks = _run_in_history, run_benchmarks
    run.skip_benchmarks = _fail_unbuilt


def _run_in_history(benchmarks: Any, env: Any, results: Any, **options: Any) -> Any:
    """Run one commit's benchmarks for `asv run`.

    asv hands over one commit at a time, so the others are read from its loop.
    """
    loop, commit = sys._getframe(1).f_locals, results.commit_hash
    if not env.can_install_project():
        return run_benchmarks(benchmarks, env, results, **options)
    commits, skipped = loop["commit_hashes"], loop["skipped_benchmarks"]
    later = (
        other
        for other in itertools.dropwhile(lambda one: one != commit, commits)
        if other not in skipped and skipped[other, env.name] == skipped[commit, env.name]
    )
    job = _Job(commits[0], later, needs_proof=not (loop["skip_save"] or options["quick"]))
    is_one_by_one = options["run_rounds"] or loop["set_commit_hash"]
    job = job._replace(later=()) if is_one_by_one else job
    return run_benchmarks(benchmarks, env, results, job, **options)


def run_benchmarks(
    benchmarks: Any, env: Any, results: Any, job: _Job | None = None, **options: Any
) -> Any:
    conf = benchmarks._conf
    bookkeeping_for(results).tentative = quick = options.get("quick", False)
    engine, repo, commit = engine_of(conf), get_repo(conf), None
    if isinstance(env, OverlayType):
        # asv may have built this commit in another process, and then `env` does not know of it.
        env.install_project(conf, repo, commit := results.commit_hash)
    side = Side(adapt(conf, repo, env), commit)
    if cases := selection_of(benchmarks).cases(engine.config, options.get("extra_params"), quick):
        if options.get("profile"):
            log.warning("--profile leaves out benchmarks with a clock; use `asv profile` for them")
        for case in cases:
            benchmarks[case.benchmark]["timeout"] = case.timeout_s  # `asv find` reads it back
        if (slot := (env.name, results.commit_hash)) not in _ahead:
            _measure(
                side, env.can_install_project(), benchmarks, cases, results, job or _Job(), options
            )
        _show(results, benchmarks, _ahead.pop(slot, None), cases, options)
    if others := without_clock(benchmarks):
        with lock_gpu(engine.context(side), say):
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


def _measure(
    side: Side,
    is_a_commit: bool,
    benchmarks: Any,
    cases: Sequence[Case],
    results: Any,
    job: _Job,
    options: dict[str, Any],
) -> None:
    """Measure this commit and the next few, and store them unless rounds are still to come."""
    conf, env_name, path = benchmarks._conf, results.env_name, bookkeeping_for(results).path
    (rounds_left,) = options.get("run_rounds") or [1]
    commits, append = _interleaved.pop((env_name, results.commit_hash), None) or (
        _begin_run(conf, side, results.commit_hash, cases, job, options),
        options.get("append_samples", False),
    )
    own = {commit: _results_at(commit, results, conf) for commit in commits.commits}
    with lock_gpu(commits.context, say) as lock:
        # Not where nothing is to be saved, or where the code may change under the same commit.
        for commit in own if path and is_a_commit else ():
            if resumed := commits.resume(commit, _journal(side, commits, conf, own[commit])):
                count = counted(resumed, "case")
                log.info(f"Going on from an interrupted run's rounds of {count} at {commit[:8]}")
        title = run_title(commits.commits) if results.commit_hash else "working tree"
        log.flush()
        with show_progress(
            title, sys.stdout, _later_s(len(own), benchmarks, cases, options)
        ) as show:
            commits.take(lock, Watcher(show), held_back=rounds_left - 1)
        if rounds_left > 1:
            _interleaved[env_name, results.commit_hash] = commits, append
            return
        for commit in own:
            measured = commits.results(commit)
            touched = record(own[commit], benchmarks, measured, append)
            save_early(own[commit])
            _ahead[env_name, commit] = own[commit], touched, measured
        if path and job.needs_proof:
            append_confirmations(path.parent, commits.proofs())
            note_stored(path.parent, side.environment, cases, commits.commits)
        commits.close()


def _begin_run(
    conf: Any, side: Side, commit: str, cases: Sequence[Case], job: _Job, options: dict[str, Any]
) -> RunOfCommits:
    engine, environment, sides = engine_of(conf), side.environment, {commit: side}
    if environment.keeps_sides_apart():
        due = (one for one in job.later if (environment.spec.name, one) not in _ahead)
        ahead = build_ahead(engine, environment, list(itertools.islice(due, MOST_IN_A_RUN)))
        sides |= {one: Side(environment, one) for one in ahead}
    is_stated = options.get("append_samples") or "rounds" in (options.get("extra_params") or ())
    in_full = sides if is_stated else [job.newest or commit]
    repo = Path(getattr(get_repo(conf), "_path", conf.repo))  # --python=same opens none
    return RunOfCommits(engine, repo, sides, cases, in_full, job.needs_proof)


def _results_at(commit: str, first: Any, conf: Any) -> Any:
    """Make another commit's Results, as asv would when it came to that commit."""
    if commit == first.commit_hash:
        return first
    date, environment = (
        get_repo(conf).get_date(commit),
        (first._python, first.env_name, first.env_vars),
    )
    results = Results(first.params, first._requirements, commit, date, *environment)
    if bookkeeping_for(first).path:
        results.load_data(conf.results_dir)
    bookkeeping_for(results).tentative = bookkeeping_for(first).tentative
    return results


def _steps(cases: Sequence[Case], options: dict[str, Any]) -> int:
    """Count the steps that one visit to a commit adds to asv's percentage."""
    rounds = 1 if options.get("run_rounds") else max(case.budget.rounds for case in cases)
    return rounds * len({case.benchmark for case in cases})


def _later_s(
    commits: int, benchmarks: Any, cases: Sequence[Case], options: dict[str, Any]
) -> float:
    """Estimate the time that will follow this run of commits, going by the earlier ones."""
    _began.append((time.monotonic(), commits))
    visit_s = (_began[-1][0] - _began[0][0]) / max(sum(count for _, count in _began[:-1]), 1)
    steps = _steps(cases, options) * len(benchmarks) / len({case.benchmark for case in cases})
    return float(visit_s * max((log._total - log._count) / steps - commits, 0))


def _show(
    results: Any,
    benchmarks: Any,
    stored: tuple[Any, list[str], dict[str, Measured]] | None,
    cases: Sequence[Case],
    options: dict[str, Any],
) -> None:
    log._count += _steps(cases, options)
    if stored:
        own, touched, measured = stored
        results.errcode.update(own.errcode)
        log_results(own, benchmarks, touched, measured, options.get("show_stderr", False))


def _journal(side: Side, commits: RunOfCommits, conf: Any, results: Any) -> Journal:
    path = Path(conf.results_dir, results._filename).absolute()
    suite = [hashlib.sha256(file.read_bytes()).hexdigest() for file in engine_of(conf).sources()]
    recipe = conf.repo_subdir, conf.build_command, conf.install_command
    identity = str(path), results.commit_hash, recipe, commits.context, suite
    return Journal(side.environment.folder / "unfinished", identity)


def _fail_unbuilt(benchmarks: Any, env: Any, results: Any) -> Any:
    _ahead.pop((env.name, results.commit_hash), None)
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
