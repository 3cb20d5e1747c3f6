"""What is read from a call besides its time. Each probe has a file, and a line in PROBES."""

import importlib

from crucible_timer.model.case import Method
from crucible_timer.model.result import CostKind
from crucible_timer.timing.workload import Workload

# A probe is a module with a `KIND: CostKind` and a `read(workload, method) -> float | None`.
PROBES: tuple[str, ...] = ()


def read_costs(workload: Workload, method: Method, *, sampled: bool) -> dict[CostKind, float]:
    """The survey reads the exact costs, and each round the sampled ones."""
    probes = [importlib.import_module(f"{__name__}.{name}") for name in PROBES]
    readings = {p.KIND: p.read(workload, method) for p in probes if p.KIND.sampled == sampled}
    return {kind: reading for kind, reading in readings.items() if reading is not None}
