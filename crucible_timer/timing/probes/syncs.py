"""How often a call makes the host wait for the GPU."""

from crucible_timer.model.case import Method
from crucible_timer.model.record import Record, StepKind
from crucible_timer.model.result import CostKind
from crucible_timer.timing.workload import Workload

KIND = CostKind("syncs", "syncs")


def read(workload: Workload, method: Method, record: Record | None) -> float | None:
    return record.count(StepKind.SYNC) if record else None
