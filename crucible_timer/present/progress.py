"""Showing what is being measured, with a count and the time left: a bar, or else plain lines."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TextIO

from crucible_timer.model.progress import Progress
from crucible_timer.phrases import counted, printable

_SECONDS_BETWEEN_LINES = 5


@contextlib.contextmanager
def show_progress(
    title: str, stream: TextIO, later_s: float = 0.0
) -> Iterator[Callable[[Progress], None]]:
    """Give a function that shows progress. `later_s` is the time that later work will take."""
    describe = _Describer(title, later_s)
    if not stream.isatty():
        printed_at = 0.0

        def print_line(progress: Progress) -> None:
            nonlocal printed_at
            text = describe(progress)
            if not progress.cases_done or time.monotonic() > printed_at + _SECONDS_BETWEEN_LINES:
                printed_at = time.monotonic()
                print(text, file=stream, flush=True)

        yield print_line
        return

    from rich import progress as rich
    from rich.console import Console

    text = rich.TextColumn("{task.description}", markup=False)
    columns = rich.BarColumn(bar_width=16), rich.TimeElapsedColumn(), text
    # Seldom, since drawing takes a core from whatever is being timed.
    options = {"console": Console(file=stream), "transient": True, "refresh_per_second": 2}
    with rich.Progress(*columns, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task(title, total=None)
        yield lambda now: bar.update(
            task, description=describe(now), completed=now.cases_done, total=now.cases or 1e9
        )


class _Describer:
    """Words a measurement's progress, with an estimate of the time left."""

    def __init__(self, title: str, later_s: float) -> None:
        self._title, self._later_s = title, later_s
        self._began = self._source_began = self._first_case_at = time.monotonic()

    def __call__(self, progress: Progress) -> str:
        now, done = time.monotonic(), progress.cases_done
        if not done and progress.passes == 1:
            self._source_began = now
        if done <= 1:  # the time until then went on starting
            self._first_case_at = now
        source = printable(progress.source)
        if progress.sources > 1:
            source += f" ({progress.sources_done + 1} of {progress.sources})"
        count = counted(done, progress.noun)
        if progress.cases:
            count = f"{done:,} of {counted(progress.cases, progress.noun)}"
        parts = [
            f"{self._title}: {source}",
            f"pass {progress.passes}",
            count if done else "starting",
        ]
        left_s = self._seconds_left(progress, now)
        return ", ".join([*parts, f"about {_duration(left_s)} left"] if left_s else parts)

    def _seconds_left(self, progress: Progress, now: float) -> float:
        """Estimate the time left from the cases and the scripts so far."""
        left_s, done = self._later_s, progress.cases_done
        if progress.cases and done > 1:
            left_s += (now - self._first_case_at) / (done - 1) * (progress.cases - done)
        if progress.sources_done:
            each_s = (self._source_began - self._began) / progress.sources_done
            left_s += each_s * (progress.sources - progress.sources_done - 1)
            left_s += 0 if progress.cases else max(each_s - (now - self._source_began), 0)
        return left_s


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
        """Count the time since the last lap towards this stage."""
        began, self._last = self._last, time.monotonic()
        self._seconds[stage] += self._last - began

    def __str__(self) -> str:
        stages = [f"{s:.1f} s on {stage}" for stage, s in self._seconds.items() if s >= 0.05]
        return f"It took {sum(self._seconds.values()):.1f} s: {', '.join(stages)}"
