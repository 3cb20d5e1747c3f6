"""Where the host's time goes, by the user's Python functions."""

import cProfile
from collections import Counter
from time import perf_counter
from types import CodeType
from typing import Any

from crucible_timer.model.record import Function
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.source_lines import users_file
from crucible_timer.timing.workload import Workload

_BATCHES, _MOST_CALLS = 3, 10
_BUDGET_S = 0.06  # for all the sides of a case
_KEPT = 12


def profile_functions(workload: Workload, sides: int = 2) -> tuple[Function, ...]:
    """The user's slowest functions. Each counts its quickest batch, since noise only adds."""
    batches: list[dict[CodeType, float]] = []
    began, budget_s = perf_counter(), _BUDGET_S / max(sides, 2)
    while len(batches) < _BATCHES and (len(batches) < 2 or perf_counter() - began < budget_s):
        try:
            batches.append(_batch(workload, budget_s / _BATCHES))
        except _ProfilerInUseError:
            return ()
    seconds = {code: min(batch.get(code, 0.0) for batch in batches) for code in batches[0]}
    return tuple(
        Function(code.co_qualname, f"{users_file(code.co_filename)}:{code.co_firstlineno}", own_s)
        for code, own_s in Counter(seconds).most_common(_KEPT)
    )


class _ProfilerInUseError(Exception):
    pass


def _batch(workload: Workload, budget_s: float) -> dict[CodeType, float]:
    profiler, calls = cProfile.Profile(builtins=False), 0
    arguments = (1,) if workload.times_own_loop else ()
    began = perf_counter()
    while not calls or (calls < _MOST_CALLS and perf_counter() - began < budget_s):
        for reset in workload.resets[:1]:
            reset()
        try:
            profiler.enable()
        except ValueError:
            raise _ProfilerInUseError from None
        try:
            workload.calls[0](*arguments)
        finally:
            profiler.disable()
        runtime.drain()
        calls += 1
    return {
        entry.code: max(_own_seconds(entry), 0.0) / calls
        for entry in profiler.getstats()
        if isinstance(entry.code, CodeType) and _is_users(entry.code)
    }


def _own_seconds(entry: Any) -> float:
    """A library's time belongs to the user's function that called it."""
    return entry.totaltime - sum(
        callee.totaltime
        for callee in entry.calls or ()
        if callee.code is not entry.code and _is_users(callee.code)
    )


def _is_users(code: CodeType | str) -> bool:
    """A comprehension is part of the function that holds it."""
    if not isinstance(code, CodeType) or code.co_name.endswith(("comp>", "genexpr>")):
        return False
    return users_file(code.co_filename) is not None
