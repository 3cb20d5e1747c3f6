"""Listing the suites' benchmarks, at the first commit where they can be imported."""

import functools
import itertools
import logging
import math
from collections.abc import Sequence

from crucible_timer.engine.case_run import FixedPlan
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.engine.lane import Lane, advance
from crucible_timer.engine.programs.program_runs import ProgramRuns
from crucible_timer.engine.script_runs import say_what_is_missing
from crucible_timer.engine.side_state import SideState, source_of
from crucible_timer.engine.workers import worker
from crucible_timer.engine.workers.capacity import MOST_OF_UNKNOWN_SIZE, CrowdedError, most_workers
from crucible_timer.engine.workers.handles import WorkerLostError
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.model.program import PROGRAM_SUITE
from crucible_timer.sides.side import BuildError, Environment, Side
from crucible_timer.suites.programs.command_suite import ProgramSuite
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.scripts.script_cases import entries_of
from crucible_timer.suites.selection import Selection
from crucible_timer.suites.suite import Entry, Suite, Wanted

_log = logging.getLogger(__name__)
_DEFAULT_TIMEOUT_S = 600


def discover(
    engine: Engine,
    environments: Sequence[Environment],
    commits: Sequence[str | None],
    patterns: Sequence[str] | None = None,
) -> tuple[list[Entry], Side]:
    """Every benchmark, and the side at which they were found.

    With `patterns`, scripts are not run: each gives one entry for all its calls that match.
    """
    for name, suite in engine.suites.items():
        if isinstance(suite, ScriptSuite):
            engine.suites[name] = suite.with_newest(commits[0])
    import_failure = build_failure = None
    for environment, commit in itertools.product(environments, dict.fromkeys(commits)):
        if environment.keeps_libraries:
            engine.server_for(environment)  # it imports while the commit builds
        side = Side(environment, commit)
        try:
            entries = [
                entry for name in engine.suites for entry in _list(engine, name, side, patterns)
            ]
        except BuildError as error:
            build_failure = build_failure or str(error)
        except ImportError as error:
            import_failure = import_failure or str(error).strip()
        else:
            return _checked(entries), side
        _log.warning(f"The benchmarks cannot be listed at {(commit or 'this install')[:12]}")
    if import_failure:
        raise CrucibleError(f"the benchmarks cannot be imported: {import_failure}")
    raise CrucibleError(f"no commit could be built to list the benchmarks: {build_failure}")


def _list(engine: Engine, name: str, side: Side, patterns: Sequence[str] | None) -> list[Entry]:
    suite = engine.suites[name]
    if isinstance(suite, ProgramSuite):
        entries = [
            entry
            for source in suite.named_by_the_user()
            for entry in _program_entries(engine, suite.own_entry(source), side, patterns)
        ]
    elif not isinstance(suite, ScriptSuite):
        entries = _ask(engine, suite, side)
    elif patterns is None:
        entries = _run_scripts(engine, name, suite, side)
    else:
        entries = [_placeholder(suite, source, patterns) for source in suite.scripts]
    defaults = {"suite": name, "rounds": engine.config.settings.rounds}
    return [defaults | entry if "clock" in entry else entry for entry in entries]


def _program_entries(
    engine: Engine, own: Entry, side: Side, patterns: Sequence[str] | None
) -> list[Entry]:
    """Without `patterns`, it is run to find its kernels."""
    stand_in = own | {"calls_matching": tuple(patterns or ())}
    if patterns is not None:
        return [stand_in]
    state = SideState(engine, side)
    if state.build_error:
        raise state.build_error
    program = ProgramRuns([state], Selection.matching([stand_in]).cases(engine.config))
    with lock_gpu(state.context, _log.warning):
        cases = [run.case for run in program.take(lambda _: FixedPlan(0), lambda *_: None)]
    return [
        own | {"name": case.name, "clock": case.method.clock, "l2": case.method.l2}
        for case in cases
    ]


def _placeholder(suite: ScriptSuite, source: str, patterns: Sequence[str]) -> Entry:
    return suite.own_entry(source) | {"calls_matching": tuple(patterns)}


def _run_scripts(engine: Engine, name: str, suite: ScriptSuite, side: Side) -> list[Entry]:
    """Run them with nothing timed. A script that dies is a case itself, which fails."""
    state = SideState(engine, side)
    if state.build_error:
        raise state.build_error
    placeholders = [_placeholder(suite, source, ()) | {"suite": name} for source in suite.scripts]
    listings = {
        own: state.runs[source_of(own)]
        for own in Selection.matching(placeholders).cases(engine.config)
    }
    waiting, most = list(listings), min(most_workers([side]), MOST_OF_UNKNOWN_SIZE)
    with lock_gpu(state.context, _log.warning):
        while together := waiting[:most]:
            lanes = [
                Lane(state, 0, Wanted([own], visits=False), True, len(together)) for own in together
            ]
            try:
                advance(lanes)
            except CrowdedError as crowded:
                most = crowded.most_workers
                continue
            finally:
                for lane in lanes:
                    lane.close()
            for own, lane in zip(together, lanes, strict=True):
                listings[own].fatal_crash = lane.fatal_crash
            del waiting[:most]
    say_what_is_missing(suite, listings)
    entries = []
    for own, runs in listings.items():
        entry = suite.own_entry(own.source)
        entries += [entry | found for found in entries_of(list(runs.calls.values()))]
        whole = engine.suites.get(PROGRAM_SUITE)
        if runs.times_more and not runs.failure and isinstance(whole, ProgramSuite):
            entries += _program_entries(engine, whole.own_entry(own.source), side, None)
        if runs.failure:
            _log.warning(f"{own.source} fails: {runs.failure}")
            entries.append(entry | {"is_required": not runs.calls})
    return entries


def _ask(engine: Engine, suite: Suite, side: Side) -> list[Entry]:
    question = functools.partial(worker.list_benchmarks, suite)
    timeout_s = engine.config.asv.get("install_timeout") or _DEFAULT_TIMEOUT_S
    try:
        entries, _ = engine.ask(side, question, timeout_s)
    except WorkerLostError as lost:
        raise ImportError(f"it {lost}") from None
    if isinstance(entries, Exception):
        raise entries
    return entries


def _checked(entries: list[Entry]) -> list[Entry]:
    if sum(math.prod(map(len, entry["params"])) for entry in entries) > MAX_CASES:
        raise CrucibleError(
            f"the suite has more than the limit of {MAX_CASES:,} cases; shorten params"
        )
    for doubt in dict.fromkeys(doubt for entry in entries for doubt in entry.pop("doubts", ())):
        _log.warning(doubt)
    return entries
