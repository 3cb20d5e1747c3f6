"""No clock, but read like one: the number that a call returns, once in a fresh process."""

import contextlib
from collections.abc import Sequence

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing.workload import Workload

NEEDS_GPU = False
fresh_process = contextlib.nullcontext  # a process's peak memory would hold earlier cases' too


def take_rounds(workloads: Sequence[Workload], method: Method, _: Sequence[Audit]) -> list[Round]:
    return [Round((workload.calls[0](),), method.clock) for workload in workloads]
