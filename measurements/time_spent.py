"""Where a command's time goes: by pass, by the step that the workers are at, and by function.

python -m measurements.time_spent check BASE HEAD --script bench.py

The workers must be able to import this module too. With RUNS_FILE set, every case's rounds and
records are pickled there, for replay.
"""

import atexit
import functools
import json
import os
import pickle
import runpy
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

_BEGAN = time.perf_counter()
_SAMPLE_EVERY_S = 0.003
_LINES_SHOWN = 45
_in_functions: Counter[str] = Counter()


def sampled(order: Callable[[Any], Any], folder: Path, visit: Any) -> Any:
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
        return order(visit)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if _name_of(order) == "leave":
            (folder / str(os.getpid())).write_text(json.dumps(_in_functions))


def _name_of(order: Any) -> str:
    return str(getattr(order, "func", order).__name__)


def _note(text: str) -> None:
    print(f"{time.perf_counter() - _BEGAN:7.2f} s  {text}", file=sys.stderr)


def _watch_the_engine(folder: Path | None) -> None:
    from crucible_timer.engine import measurement, meeting
    from measurements.time_spent import sampled  # under a name that a worker can unpickle

    steps: Counter[str] = Counter()
    give_orders, advance = meeting.give_orders, measurement.advance
    take_pass, close = measurement.Measurement._take_pass, measurement.Measurement.close

    def timed(name: str, function: Callable[[Any], None], argument: Any) -> None:
        began = time.perf_counter()
        function(argument)
        steps[name if steps else "starting"] += time.perf_counter() - began

    def timed_orders(orders: Any) -> None:
        name = "+".join(sorted(set(map(_name_of, orders.values()))))
        if folder:
            orders = {
                lane: functools.partial(sampled, one, folder) if lane.index == 0 else one
                for lane, one in orders.items()
            }
        timed(name, give_orders, orders)

    def noted_pass(self: Any, source: Any, places: Any) -> None:
        cases = len({run for place in places for run in place.runs})
        _note(f"a pass of {len(places)} workers, for {cases or 'all'} cases")
        steps.clear()
        take_pass(self, source, places)
        _note(", ".join(f"{name} {s:.2f}" for name, s in steps.most_common() if s >= 0.01))

    def keep_and_close(self: Any) -> None:
        if path := os.environ.get("RUNS_FILE"):
            runs = {name: run.results() for name, run in self.runs.items()}
            Path(path).write_bytes(pickle.dumps(runs))
        close(self)

    meeting.give_orders = timed_orders
    measurement.advance = functools.partial(timed, "going on", advance)
    measurement.Measurement._take_pass = noted_pass
    measurement.Measurement.close = keep_and_close


def _report(folder: Path) -> None:
    total: Counter[str] = Counter()
    for file in folder.iterdir():
        total.update(json.loads(file.read_text()))
    for line, seconds in total.most_common(_LINES_SHOWN):
        print(f"{seconds:7.2f} s in the base's workers under {line}", file=sys.stderr)
    _note("done")


def main() -> None:
    """With BY_FUNCTION set, the workers are sampled, which slows them a little."""
    from crucible_timer.workflows.project import Project

    scratch, select = tempfile.TemporaryDirectory(), Project.select
    folder = Path(scratch.name)

    def watch_and_select(*arguments: Any) -> Any:  # not sooner, as its imports take time
        _note("imported")
        _watch_the_engine(folder if os.environ.get("BY_FUNCTION") else None)
        return select(*arguments)

    Project.select = watch_and_select
    atexit.register(lambda: (_report(folder), scratch.cleanup()))
    runpy.run_module("crucible_timer", run_name="__main__")


if __name__ == "__main__":
    main()
