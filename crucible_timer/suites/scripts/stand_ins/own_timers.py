"""Standing in for a project's own timing helpers, which the config names in `timers`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from crucible_timer.suites.scripts.naming import simple_text
from crucible_timer.suites.scripts.session import Session
from crucible_timer.suites.scripts.stand_ins.helpers import replace, replacement_for
from crucible_timer.suites.scripts.stand_ins.timer_run import TimerRun
from crucible_timer.timing.on_import import on_import

found: set[str] = set()  # the timers that this process has met


def install(session: Session, timers: Sequence[str]) -> None:
    """Replace each timer when its module is imported.

    Which words of a name are the module's shows only as they are imported.
    """

    def change(timer: str, rest: list[str], module: Any) -> None:
        first = vars(module).get(rest[0])
        if callable(first) and (len(rest) == 1 or hasattr(first, rest[1])):
            found.add(timer)
            replace(session, ".".join(rest), functools.partial(_time, session, {}), module)

    for timer in timers:
        words = timer.split(".")
        for length in range(max(len(words) - 2, 1), len(words)):
            on_import(".".join(words[:length]), functools.partial(change, timer, words[length:]))


def decorators_in(
    script: PurePosixPath, session: Session, timers: Sequence[str]
) -> dict[str, Callable[[Any], Any]]:
    """Make decorators for the timers that the script may define itself, by their names in it."""

    def decorate(timer: str, helper: Any) -> Any:
        found.add(timer)
        return replacement_for(session, helper, functools.partial(_time, session, {}))

    parts = script.with_suffix("").parts
    modules = [".".join(parts[start:]) for start in range(len(parts))]
    return {
        timer.removeprefix(f"{module}."): functools.partial(decorate, timer)
        for timer in timers
        for module in (*modules, "__main__")
        if timer.startswith(f"{module}.")
    }


def _time(
    session: Session, results: dict[str, Any], helper: Any, bound: inspect.BoundArguments
) -> Any:
    if session.own_timer:  # which has called this one
        return helper(*bound.args, **bound.kwargs)
    run = TimerRun(session, helper, bound)
    result = run.take_cases()
    if run.seconds is None:  # it left the timing to a helper that we know
        return result
    if not session.is_thorough:
        return 1e3 * run.seconds
    # A number did not do, and only the helper knows what will.
    key = repr([(name, simple_text(value) or type(value)) for name, value in run.given.items()][1:])
    if key in results:
        return results[key]
    with session.inside():
        result = helper(*bound.args, **bound.kwargs)
    if _holds_only_times(result):
        results[key] = result
    return result


def _holds_only_times(result: object) -> bool:
    parts = list(result.values()) if isinstance(result, dict) else result
    return isinstance(parts, list | tuple) and all(isinstance(part, float) for part in parts)
