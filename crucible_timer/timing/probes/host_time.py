"""How long a call that is timed on the GPU takes to return."""

from crucible_timer.model.case import Method, Thresholds
from crucible_timer.model.result import CostKind
from crucible_timer.model.round import Round
from crucible_timer.timing.workload import Workload

KIND = CostKind(
    "host_time", "seconds", sampled=True, thresholds=Thresholds(0.12, 0.15), min_difference=2e-6
)


def read(workload: Workload, method: Method, taken: Round) -> float | None:
    """The lower quartile, since the host's noise only adds."""
    return sorted(taken.host_s)[len(taken.host_s) // 4] if taken.host_s else None
