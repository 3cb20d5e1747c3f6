"""Showing the commit, the round and the time left: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from crucible_timer.engine.rounds import ShowRound


@dataclass
class Pace:
    """The mean time from one round to the next. Kept across commits, it counts their builds too."""

    first_began: float = 0.0
    begun: int = 0

    def begin_round(self) -> float | None:
        if not self.begun:
            self.first_began = time.monotonic()
        self.begun += 1
        return (time.monotonic() - self.first_began) / (self.begun - 1) if self.begun > 1 else None


@contextlib.contextmanager
def show_progress(
    title: str, later_rounds: float = 0, stream: TextIO | None = None, pace: Pace | None = None
) -> Iterator[ShowRound]:
    """`later_rounds` are those of the commits still to come, which count towards the time left."""
    stream = stream or sys.stdout
    pace = pace or Pace()

    def describe(done: int, total: int) -> str:
        text = f"{title}: round {done + 1}/{total}"
        if (round_s := pace.begin_round()) is None:
            return text
        return f"{text}, about {_duration(round_s * (total - done + later_rounds))} left"

    if not stream.isatty():
        yield lambda done, total: print(describe(done, total), file=stream, flush=True)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(bar_width=24), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(file=stream), transient=True) as bar:
        task = bar.add_task(f"{title}: checking and auditing", total=None)
        yield lambda done, total: bar.update(
            task, description=describe(done, total), completed=done, total=total, refresh=True
        )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6_000 else f"{seconds / 3_600:.1f} h"


class Stopwatch:
    """Where a command's time went."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._seconds: dict[str, float] = defaultdict(float)

    def lap(self, stage: str) -> None:
        """The time since the last lap went on this."""
        began, self._last = self._last, time.monotonic()
        self._seconds[stage] += self._last - began

    def __str__(self) -> str:
        stages = [f"{s:.1f} s on {stage}" for stage, s in self._seconds.items() if s >= 0.05]
        return f"It took {sum(self._seconds.values()):.1f} s: {', '.join(stages)}"
