"""No clock, but read like one: the number that a call returns, once in a fresh process."""

import contextlib
from collections.abc import Sequence

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing.clocks import TakeSamples
from crucible_timer.timing.workload import Workload

NEEDS_GPU = False
fresh_process = contextlib.nullcontext  # a process's peak memory would hold earlier cases' too


def prepare(workloads: Sequence[Workload], method: Method, _: Sequence[Audit]) -> TakeSamples:
    return lambda _: [Round((workload.calls[0](),), method.clock) for workload in workloads]
