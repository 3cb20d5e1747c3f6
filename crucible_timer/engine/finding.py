"""Listing the cases of scripts, which takes a run of each at each side."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from crucible_timer.engine import worker
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.handles import EXITED_EARLY, WorkerLostError
from crucible_timer.engine.messages import Imported, Notice, Send
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.suites.scripts import Run, ScriptSuite
from crucible_timer.suites.scripts.running import Death
from crucible_timer.suites.scripts.session import Found
from crucible_timer.suites.suite import Entry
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
    entries = []
    with take_turn(engine.context(head), _log.warning):
        for name in suite.programs:
            at_head = _run(engine, suite, name, head)
            at_base = at_head if base == head else None
            if base and not at_base:
                with contextlib.suppress(BuildError):
                    at_base = _run(engine, suite, name, base)
            entries += suite.entries(name, at_head, at_base)
    return entries


def _run(engine: Engine, suite: ScriptSuite, name: str, side: Side) -> Run:
    run = Run()
    with engine.start_worker(side, functools.partial(_job, suite, name)) as asked:
        try:
            while len(run.calls) <= 2 * MAX_CASES:  # it may start again once
                match asked.receive(suite.defaults["timeout"]):
                    case _Reached(found):
                        run.calls.append(found)
                    case Imported() as imported:
                        engine.server_for(side.environment).learn(imported)
                    case [death]:
                        run.death = death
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
    return run


def _job(suite: ScriptSuite, name: str, send: Send) -> None:
    share_choices(None)
    worker.answer(lambda: suite.find_cases(name, lambda found: send(_Reached(found))), send)
