"""This timer and its peers against CUPTI on one GPU: error, spread between processes, and cost.

python -m measurements.timers [--processes N] [--peer-processes N]

nvbench takes part where the `cuda-bench` package is installed.
"""

import argparse
import importlib.util
import multiprocessing
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import Any

from triton.runtime.cache import triton_key

import crucible_timer
from crucible_timer.timing.context import describe_context
from measurements.timers_each import TIMERS, Reading, audits, read_all
from measurements.workloads import CASES

_MOST_SAMPLED = ("CUPTI", "cuda clock")
_SELF_COMPARED = ("triton_add_2^12", "attention")
_TRIES = 100

Readings = dict[str, list[dict[str, Reading]]]  # for each timer, each process's readings


def in_fresh_process(job: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(job, *arguments).result()


def collect(processes: int, peer_processes: int) -> Readings:
    timers = [t for t in TIMERS if t != "nvbench" or importlib.util.find_spec("cuda.bench")]
    in_fresh_process(audits)  # fills Triton's cache
    began = perf_counter()
    known = in_fresh_process(audits)
    print(f"The audit's process took {perf_counter() - began:.1f} s.")
    readings: Readings = {timer: [] for timer in timers}
    for number in range(max(processes, peer_processes)):
        order = random.Random(number).sample(list(CASES), len(CASES))
        for timer in timers:
            if number < (processes if timer in _MOST_SAMPLED else peer_processes):
                readings[timer].append(in_fresh_process(read_all, timer, order, known))
    return readings


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name, *values in rows:
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |", flush=True)


def print_readings(readings: Readings) -> None:
    def by_case(summarize: Callable[[list[Reading]], float]) -> dict[str, list[float]]:
        return {
            name: [summarize([one[name] for one in processes]) for processes in readings.values()]
            for name in CASES
        }

    def spread_pct(found: list[Reading]) -> float:
        seconds = [one.seconds for one in found]
        return 100 * statistics.stdev(seconds) / statistics.fmean(seconds)

    timers = list(readings)
    times_us = by_case(lambda found: 1e6 * statistics.median(one.seconds for one in found))
    truth = timers.index("CUPTI")
    errors_us = [
        statistics.fmean(abs(row[column] - row[truth]) for row in times_us.values())
        for column in range(len(timers))
    ]
    costs_ms = by_case(lambda found: 1e3 * statistics.median(one.cost_s for one in found))
    for title, rows in (
        ("Reading, µs", {**times_us, "mean error": errors_us}),
        ("Spread, %", by_case(spread_pct)),
        ("Cost, ms", costs_ms),
    ):
        print_table(title, timers, ((name, *row) for name, row in rows.items()))


def compare_with_itself() -> list[tuple[str, float, float]]:
    rows = []
    for name in _SELF_COMPARED:
        call = CASES[name]()
        results = [crucible_timer.compare(call, call) for _ in range(_TRIES)]
        bias_pct = 100 * (statistics.geometric_mean(one.speedup for one in results) - 1)
        held = sum(one.speedup_ci_lo <= 1 <= one.speedup_ci_hi for one in results)
        rows.append((name, bias_pct, 100 * held / _TRIES))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=8, help="for CUPTI and the cuda clock")
    parser.add_argument("--peer-processes", type=int, default=2, help="for the other timers")
    options = parser.parse_args()
    if min(options.processes, options.peer_processes) < 2:
        parser.error("a spread needs at least 2 processes")
    context = in_fresh_process(describe_context)
    if context.gpu is None:
        parser.error("this measurement needs a CUDA GPU")
    print(f"{context.gpu}, driver {context.driver}, {dict(context.versions)}")
    triton_key()  # hashes Triton's files once, and not in every process
    print_readings(collect(options.processes, options.peer_processes))
    print_table(
        "compare(f, f)",
        ("bias, %", "intervals that hold 1, %"),
        in_fresh_process(compare_with_itself),
    )


if __name__ == "__main__":
    main()
