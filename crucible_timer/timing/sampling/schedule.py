"""How many calls warm a case up, and how many samples follow, in what order."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from time import perf_counter

from crucible_timer.model.case import Method
from crucible_timer.model.round import Note
from crucible_timer.timing.workload import Workload

_WARMUP_BUDGET_S = 0.05
_SETTLING_CALLS = 5
_BUDGET_PER_SAMPLE_S = 1 / 30
_QUICK_SAMPLES = 5
# A cost paid on every tenth call shows, in its true share, only in whole tens of samples. So a
# round may overrun its budget to finish a ten, by up to this many times the budget.
WHOLE_SAMPLES = 10
_MOST_OVERRUN = 4

FEW_SAMPLES = Note(
    "few_samples",
    "the call is slow, so a time budget cut its samples short, and a rare cost may be missed",
)


def warm_up(workload: Workload, method: Method, drain: Callable[[], None]) -> float:
    """Touch every copy, then call until warm. Returns the shortest time that a call took."""
    copies = len(workload.calls)
    arguments = (1,) if workload.times_own_loop else ()
    shortest_s = math.inf

    def call_once(number: int) -> float:
        nonlocal shortest_s
        if workload.resets:
            workload.resets[number % copies]()
            drain()
        began = perf_counter()
        workload.calls[number % copies](*arguments)
        shortest_s = min(shortest_s, perf_counter() - began)
        drain()
        return perf_counter() - began

    previous_s = [call_once(number) for number in range(copies)][-1]
    if method.quick:
        return shortest_s
    by_count = method.warmup_s is None
    deadline = perf_counter() + (_WARMUP_BUDGET_S if method.warmup_s is None else method.warmup_s)
    for done in itertools.count(1):
        latest_s = call_once(done - 1)
        # Calls that still differ widely are compiling or tuning, and do not use up the budget.
        settled = done >= _SETTLING_CALLS or previous_s / 2 <= latest_s <= previous_s * 2
        if settled and (perf_counter() >= deadline or (by_count and done >= method.warmups)):
            break
        previous_s = latest_s
    return shortest_s


def samples_wanted(method: Method) -> int:
    return min(method.samples, _QUICK_SAMPLES) if method.quick else method.samples


def round_budget_s(method: Method) -> float:
    return samples_wanted(method) * max(_BUDGET_PER_SAMPLE_S, 4 * (method.sample_time_s or 0))


def turns(sides: int, method: Method) -> Iterator[tuple[int, int]]:
    """(sample, side) in ABBA order, until there are enough samples or the time is spent."""
    wanted = samples_wanted(method)
    fewest = 1 if method.quick else method.fewest_samples
    budget_s = sides * round_budget_s(method)
    most_overrun_s = 0 if method.quick else _MOST_OVERRUN * budget_s
    began: list[float] = []
    for number in range(wanted):
        began.append(perf_counter())
        if number >= fewest and began[-1] - began[0] > budget_s:
            left = min(-number % WHOLE_SAMPLES, wanted - number)
            typical_s = statistics.median(b - a for a, b in itertools.pairwise(began))
            if not 0 < left * typical_s <= most_overrun_s:
                return
        for side in range(sides)[:: -1 if number % 2 else 1]:
            yield number, side


def budget_notes(taken: int, method: Method) -> tuple[Note, ...]:
    return (FEW_SAMPLES,) if taken < samples_wanted(method) else ()
