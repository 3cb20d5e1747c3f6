"""Where a command's time goes: by pass, by the step that the workers are at, and by function.

python -m measurements.time_spent check BASE HEAD --script bench.py
python -m measurements.time_spent asv run RANGE

The workers must be able to import this module too. With RUNS_FILE set, every case's rounds and
records are pickled there, for replay.
"""

import atexit
import functools
import os
import pickle
import runpy
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

_BEGAN = time.perf_counter()
_SAMPLE_EVERY_S, _SLOW_STEP_S = 0.001, 0.8
_LINES_SHOWN = 150
_in_functions: Counter[Any] = Counter()


def sampled(order: Callable[[Any], Any], visit: Any) -> Any:
    """In a worker: carry the order out, and add up the time under each of our lines."""
    last = time.perf_counter()

    def take_sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        lines = set()
        while frame and frame.f_code is not sampled.__code__:
            if "crucible_timer" in (file := frame.f_code.co_filename):
                lines.add(f"{Path(file).stem}:{frame.f_lineno} {frame.f_code.co_name}")
            frame = frame.f_back
        last, before = time.perf_counter(), last
        _in_functions.update(dict.fromkeys(lines, last - before))

    signal.signal(signal.SIGALRM, take_sample)
    signal.setitimer(signal.ITIMER_REAL, _SAMPLE_EVERY_S, _SAMPLE_EVERY_S)
    try:
        reply = order(visit)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if _name_of(order) == "leave":  # whose reply nobody needs
        reply = dict(_in_functions)
        _in_functions.clear()
    return reply


def _name_of(order: Any) -> str:
    return str(getattr(order, "func", order).__name__)


def _note(text: str) -> None:
    print(f"{time.perf_counter() - _BEGAN:7.2f} s  {text}", file=sys.stderr)


def _watch_the_engine(by_function: bool) -> None:
    from crucible_timer.engine import lane, measurement, meeting
    from measurements.time_spent import sampled  # under a name that a worker can unpickle

    steps: dict[str, float] = {}
    take_pass, close = measurement.Measurement._take_pass, measurement.Measurement.close

    def timed(name: str, function: Callable[[Any], None], argument: Any) -> None:
        began = time.perf_counter()
        function(argument)
        if time.perf_counter() - began > _SLOW_STEP_S:
            _note(f"  {name} took {time.perf_counter() - began:.1f} s")
        name = name if steps else "starting"
        steps[name] = steps.get(name, 0) + time.perf_counter() - began

    def timed_orders(orders: Any) -> None:
        name = "+".join(sorted(set(map(_name_of, orders.values()))))
        watched = list(orders) if by_function else []
        orders = orders | {one: functools.partial(sampled, orders[one]) for one in watched}
        timed(name, lane.give_orders, orders)
        for one in watched if name == "leave" else ():
            _in_functions.update(one.reply or {})

    def noted_pass(self: Any, source: Any, places: Any) -> None:
        cases = len({run for place in places for run in place.runs})
        _note(f"a pass of {len(places)} workers, for {cases or 'all'} cases")
        steps.clear()
        take_pass(self, source, places)
        _note(", ".join(f"{name} {s:.2f}" for name, s in steps.items() if s >= 0.01))

    def keep_and_close(self: Any) -> None:
        if path := os.environ.get("RUNS_FILE"):
            runs = {name: run.results() for name, run in self.runs.items()}
            Path(path).write_bytes(pickle.dumps(runs))
        close(self)

    patch.object(meeting, "give_orders", timed_orders).start()
    patch.object(measurement, "advance", functools.partial(timed, "going on", lane.advance)).start()
    patch.multiple(measurement.Measurement, _take_pass=noted_pass, close=keep_and_close).start()


def _report() -> None:
    for line, seconds in _in_functions.most_common(_LINES_SHOWN):
        print(f"{seconds:7.2f} s in the workers under {line}", file=sys.stderr)
    _note("done")


def main() -> None:
    """With BY_FUNCTION set, the workers are sampled, which disturbs their times."""
    from crucible_timer.workflows.projects.project import Project

    select = Project.select

    def watch_and_select(*arguments: Any) -> Any:  # not sooner, as its imports take time
        _note("imported")
        _watch_the_engine(bool(os.environ.get("BY_FUNCTION")))
        return select(*arguments)

    atexit.register(_report)
    if sys.argv[1] == "asv":
        _watch_the_engine(bool(os.environ.get("BY_FUNCTION")))
        runpy.run_module(sys.argv.pop(1), run_name="__main__")
        return
    with patch.object(Project, "select", watch_and_select):
        runpy.run_module("crucible_timer", run_name="__main__")


if __name__ == "__main__":
    main()
