"""What is read from a call besides its time. Each cost has a file, and a line in PROBES."""

import importlib

from crucible_timer.model.case import Method
from crucible_timer.model.record import Record
from crucible_timer.model.result import CostKind
from crucible_timer.model.round import Round
from crucible_timer.timing.workload import Workload

# Each defines `KIND: CostKind`, and `read(workload, method, seen) -> float | None`. What it has
# seen is the round if its kind is sampled, and otherwise the survey's record or None.
PROBES: tuple[str, ...] = ("host_time", "kernel_time", "peak_memory", "launches", "syncs")


def read_costs(
    workload: Workload, method: Method, seen: Record | Round | None
) -> dict[CostKind, float]:
    probes = [importlib.import_module(f"{__name__}.{name}") for name in PROBES]
    readings = {
        probe.KIND: probe.read(workload, method, seen)
        for probe in probes
        if probe.KIND.sampled == isinstance(seen, Round)
    }
    return {kind: reading for kind, reading in readings.items() if reading is not None}
