"""Listing the cases of scripts, which takes a run of each at each side."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from crucible_timer.engine import worker
from crucible_timer.engine.client import Server
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.handles import EXITED_EARLY, Worker, WorkerLostError
from crucible_timer.engine.messages import Imported, Notice, Send
from crucible_timer.engine.pool import MOST_OF_UNKNOWN_SIZE, most_workers
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.suites.scripts import Run, ScriptSuite
from crucible_timer.suites.scripts.running import Death
from crucible_timer.suites.scripts.session import Found
from crucible_timer.suites.suite import Entry
from crucible_timer.timing import sampler
from crucible_timer.timing.tuning import share_choices

_log = logging.getLogger(__name__)
_KEPT_OUTPUT_LINES = 8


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
    runs: dict[tuple[str, Side | None], Run] = {}
    with take_turn(context, _log.warning):
        for start in range(0, len(wanted), size):
            together = wanted[start : start + size]
            for one, run in zip(together, _run_together(engine, suite, together), strict=True):
                may_be_others_fault = len(together) > 1 and (run.death or run.lacked_memory)
                runs[one] = _run_together(engine, suite, [one])[0] if may_be_others_fault else run
    return [
        entry
        for name in suite.programs
        for entry in suite.entries(name, runs[name, head], runs.get((name, base)))
    ]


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
                case [(death, lacked_memory)]:
                    run.death, run.lacked_memory = death, lacked_memory
                    break
                case _:
                    raise WorkerLostError(EXITED_EARLY)
        else:
            raise CrucibleError(f"{name} has more than the limit of {MAX_CASES:,} cases")
    except WorkerLostError as lost:
        run.death = Death(f"it {lost}")
    if run.death and "\n" not in run.death.why.partition("SystemExit")[0]:
        printed = asked.output.take().splitlines()[-_KEPT_OUTPUT_LINES:]
        run.death = Death("\n  ".join([run.death.why, *printed]))
    asked.close()  # so that the others have its memory
    return run


def _job(suite: ScriptSuite, name: str, send: Send) -> None:
    def run() -> tuple[Death | None, bool]:
        death = suite.find_cases(name, lambda found: send(_Reached(found)))
        return death, sampler.has_lacked_memory()

    share_choices(None)
    worker.answer(run, send)
