"""What is read from a call besides its time. Each cost has a file, and a line in PROBES."""

import importlib

from crucible_timer.model.case import Method
from crucible_timer.model.record import Record
from crucible_timer.model.result import CostKind
from crucible_timer.timing.workload import Workload

# Each defines `KIND: CostKind`, and `read(workload, method, record) -> float | None`.
PROBES: tuple[str, ...] = ("host_time", "peak_memory", "launches", "syncs")


def read_costs(
    workload: Workload, method: Method, record: Record | None = None, *, sampled: bool
) -> dict[CostKind, float]:
    """The survey reads the exact costs, with its record if it has one; each round the others."""
    probes = [importlib.import_module(f"{__name__}.{name}") for name in PROBES]
    readings = {
        probe.KIND: probe.read(workload, method, record)
        for probe in probes
        if probe.KIND.sampled == sampled
    }
    return {kind: reading for kind, reading in readings.items() if reading is not None}
