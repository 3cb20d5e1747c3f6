"""Showing the commit, the round and the time left: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TextIO

from crucible_timer.engine.rounds import ShowRound


@dataclass
class Pace:
    """The mean time from one round to the next. Kept across commits, it counts their builds too."""

    first_began: float = 0.0
    taken: int = 0
    latest: tuple[int, int] | None = None

    def begin_rounds(self, done: int, total: int) -> float | None:
        """A pool takes several rounds between two calls."""
        if self.latest is None:
            self.first_began = time.monotonic()
        else:
            was_done, was_total = self.latest
            self.taken += (done if done > was_done else was_total) - was_done
        self.latest = done, total
        return (time.monotonic() - self.first_began) / self.taken if self.taken else None


@contextlib.contextmanager
def show_progress(
    title: str,
    later_rounds: float = 0,
    stream: TextIO | None = None,
    pace: Pace | None = None,
    settled: Callable[[], tuple[int, int]] | None = None,
) -> Iterator[ShowRound]:
    """`later_rounds` are those of the commits still to come, which count towards the time left.

    Where the rounds needed are not known ahead, `settled` gives how many cases of how many have
    their verdict. The bar then follows that, and so never goes back.
    """
    stream = stream or sys.stdout
    pace = pace or Pace()

    def describe(done: int, total: int) -> str:
        text = f"{title}: round {done + 1}/{total}"
        if settled:
            return "{}, {:,} of {:,} cases settled".format(text, *settled())
        if (round_s := pace.begin_rounds(done, total)) is None:
            return text
        return f"{text}, about {_duration(round_s * (total - done + later_rounds))} left"

    if not stream.isatty():
        yield lambda done, total: print(describe(done, total), file=stream, flush=True)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(bar_width=24), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(file=stream), transient=True) as bar:
        task = bar.add_task(f"{title}: surveying the cases", total=None)

        def update(done: int, total: int) -> None:
            completed, of = settled() if settled else (done, total)
            text = describe(done, total)
            bar.update(task, description=text, completed=completed, total=of, refresh=True)

        yield update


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
