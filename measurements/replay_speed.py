"""What the statistics cost: one interval, and the steps of 200 histories of 2,000 commits."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.steps import find_steps, find_steps_in_columns
from crucible_timer.stats.interval import estimate
from measurements.replay_rounds import RECORDINGS, load

HISTORIES, COMMITS, STEPS = 200, 2_000, 5


def cpu_seconds(work: Callable[[], object]) -> float:
    """The least of three, and of CPU time, so that a busy machine counts for little."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    recording, generator = load(RECORDINGS[0]), np.random.default_rng(0)
    cases = list(recording.cases.values())
    for count in (8, 24):
        drawn = generator.choice(cases[0], (1_000, count)).tolist()
        seconds = cpu_seconds(lambda: [estimate(rounds) for rounds in drawn])  # noqa: B023
        print(f"an interval of {count} rounds: {seconds / len(drawn) * 1e6:.0f} µs")

    distinct = []
    for rounds in cases:
        factors = np.ones(COMMITS)
        factors[generator.choice(COMMITS, STEPS)] = generator.choice([0.9, 1.1], STEPS)
        rows = generator.choice(rounds, (COMMITS, 8)) * np.cumprod(factors)[:, None]
        # Each result has facts of its own, as when they are read from files.
        distinct.append(
            [replace(recording.result(row), facts=copy.deepcopy(recording.facts)) for row in rows]
        )
    histories = [distinct[index % len(distinct)] for index in range(HISTORIES)]
    columns = [Columns.of(history) for history in histories]
    about = f"{HISTORIES} histories of {COMMITS:,} commits with {STEPS} steps each"
    seconds = cpu_seconds(lambda: [find_steps_in_columns(one, Thresholds()) for one in columns])
    print(f"{about}, from columns: {seconds:.2f} s")
    seconds = cpu_seconds(lambda: [find_steps(one, Thresholds()) for one in histories])
    print(f"{about}, from results: {seconds:.2f} s")


if __name__ == "__main__":
    main()
