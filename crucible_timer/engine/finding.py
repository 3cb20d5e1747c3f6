"""Listing the cases of scripts, which takes a run of each at each side."""

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crucible_timer.engine import worker
from crucible_timer.engine.client import Server
from crucible_timer.engine.deaths import (
    RUNS_TO_CLEAR_THE_HEAD,
    blamed,
    deaths_unlike,
    run_the_same_code,
)
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.handles import EXITED_EARLY, Worker, WorkerLostError
from crucible_timer.engine.messages import Imported, Notice, Send
from crucible_timer.engine.pool import MOST_OF_UNKNOWN_SIZE, most_workers, sounds_contended
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.suites.scripts import Run, ScriptSuite, own_timers
from crucible_timer.suites.scripts.running import Death
from crucible_timer.suites.scripts.session import Found
from crucible_timer.suites.suite import Entry
from crucible_timer.timing import sampler
from crucible_timer.timing.tuning import share_choices

_log = logging.getLogger(__name__)
_KEPT_OUTPUT_LINES = 8
_MOST_TRIES = 3


@dataclass(frozen=True)
class _Reached(Notice):
    """Sent at once, so that a crash does not lose it."""

    found: Found


def find_cases(
    engine: Engine, suite: ScriptSuite, head: Side, base: Side | None
) -> Sequence[Entry]:
    """The base is asked too, since a case that only it has is gone."""
    sides = [head]
    context = engine.context(head)
    if base and base != head:
        with contextlib.suppress(BuildError):
            base.install()
            sides.insert(0, base)
    size = min(most_workers(sides), MOST_OF_UNKNOWN_SIZE)
    wanted = [(name, side) for side in sides for name in suite.programs]
    tries: dict[tuple[str, Side], list[Run]] = {}
    with take_turn(context, _log.warning):
        for start in range(0, len(wanted), size):
            together = wanted[start : start + size]
            for one, run in zip(together, _run_together(engine, suite, together), strict=True):
                tries[one] = _until_through(engine, suite, one, run, len(together) > 1)
        engine.got_through |= {(side, name) for (name, side), t in tries.items() if not t[-1].death}
        entries = [
            entry
            for name in suite.programs
            for entry in _entries(engine, suite, name, {s: tries[name, s] for s in sides}, size)
        ]
    suite.say_what_is_missing({name: tries[name, head][-1] for name in suite.programs})
    return entries


def _until_through(
    engine: Engine, suite: ScriptSuite, wanted: tuple[str, Side], first: Run, had_company: bool
) -> list[Run]:
    """The runs of one script at one side, but for one that the others may have spoilt."""
    is_spoilt = first.lacked_memory or (first.death and sounds_contended(first.death.why))
    runs = _run_together(engine, suite, [wanted]) if had_company and is_spoilt else [first]
    while runs[-1].death and not runs[-1].timed_out and len(runs) < _MOST_TRIES:
        runs += _run_together(engine, suite, [wanted])
    return runs


def _entries(
    engine: Engine, suite: ScriptSuite, name: str, tries: Mapping[Side, list[Run]], size: int
) -> list[Entry]:
    """`tries` holds one script's runs at each side, the head last."""
    *bases, head = tries
    run, base_run = tries[head][-1], tries[bases[0]][-1] if bases else None
    run.death = run.death or _unexcused(engine, suite, name, tries, size)
    if base_run:
        suite.leave_out_unpaired(run, base_run)
    own_case = head, suite.programs[name].title
    if run.death:
        engine.deaths[own_case] = run.death.why
    else:
        engine.deaths.pop(own_case, None)
        if deaths := _deaths_in(tries[head]):
            _log.warning(f"{name} dies now and then, and was run again: {deaths[0]}")
    return suite.entries(name, run, base_run)


def _unexcused(
    engine: Engine, suite: ScriptSuite, name: str, tries: Mapping[Side, list[Run]], size: int
) -> Death | None:
    """A death of the head's that the base does not show, in more runs either."""
    *bases, head = tries
    deaths = _deaths_in(tries[head])
    if not (deaths and bases) or run_the_same_code(engine.config, base := bases[0], head):
        return None
    if tries[base][-1].death:
        return Death(blamed(deaths[0], was_base_tried=False))
    deaths, runs_left = deaths_unlike(deaths, _deaths_in(tries[base])), RUNS_TO_CLEAR_THE_HEAD
    while deaths and runs_left:
        more = _run_together(engine, suite, [(name, base)] * min(size, runs_left))
        deaths, runs_left = deaths_unlike(deaths, _deaths_in(more)), runs_left - len(more)
    return Death(blamed(deaths[0], was_base_tried=True)) if deaths else None


def _deaths_in(runs: Sequence[Run]) -> list[str]:
    return [run.death.why for run in runs if run.death]


def _run_together(
    engine: Engine, suite: ScriptSuite, wanted: Sequence[tuple[str, Side]]
) -> list[Run]:
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(engine.start_worker(side, functools.partial(_job, suite, name)))
            for name, side in wanted
        ]
        return [
            _listen(asked, engine.server_for(side.environment), name, suite.defaults["timeout"])
            for asked, (name, side) in zip(workers, wanted, strict=True)
        ]


def _listen(asked: Worker, server: Server, name: str, timeout_s: float) -> Run:
    run = Run()
    try:
        while len(run.calls) <= 2 * MAX_CASES:  # it may start again once
            match asked.receive(timeout_s):
                case _Reached(found):
                    run.calls.append(found)
                case Imported() as imported:
                    server.learn(imported)
                case [(death, lacked_memory, timers)]:
                    run.death, run.lacked_memory, run.timers = death, lacked_memory, timers
                    break
                case _:
                    raise WorkerLostError(EXITED_EARLY)
        else:
            raise CrucibleError(f"{name} has more than the limit of {MAX_CASES:,} cases")
    except WorkerLostError as lost:
        run.death, run.timed_out = Death(f"it {lost}"), lost.timed_out
    if run.death and "\n" not in run.death.why.partition("SystemExit")[0]:
        printed = asked.output.take().splitlines()[-_KEPT_OUTPUT_LINES:]
        run.death = Death("\n  ".join([run.death.why, *printed]))
    asked.close()  # so that the others have its memory
    return run


def _job(suite: ScriptSuite, name: str, send: Send) -> None:
    def run() -> tuple[Death | None, bool, frozenset[str]]:
        death = suite.find_cases(name, lambda found: send(_Reached(found)))
        return death, sampler.has_lacked_memory(), frozenset(own_timers.found)

    share_choices(None)
    worker.answer(run, send)
