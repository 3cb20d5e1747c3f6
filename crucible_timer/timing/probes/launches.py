"""How many kernels a call launches."""

from crucible_timer.model.case import Method
from crucible_timer.model.record import Record, StepKind
from crucible_timer.model.result import CostKind
from crucible_timer.timing.workload import Workload

KIND = CostKind("launches", "launches")


def read(workload: Workload, method: Method, record: Record | None) -> float | None:
    return record.count(StepKind.LAUNCH) if record else None
