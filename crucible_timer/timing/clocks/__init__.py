"""One module a clock, under the name that a benchmark's `clock` gives."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from crucible_timer.model.case import VALUE, Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing.workload import Workload

AUTO = "auto"
CLOCKS = (*(one.name for one in pkgutil.iter_modules(__path__) if one.name != VALUE), AUTO)

# Takes this many samples of each workload, alternating ABBA. It may be called again for more.
TakeSamples = Callable[[int], list[Round]]


class Clock(Protocol):
    """What each module here defines."""

    NEEDS_GPU: bool

    def prepare(
        self, workloads: Sequence[Workload], method: Method, audits: Sequence[Audit]
    ) -> TakeSamples:
        """Warm the workloads up. It times nothing, so other processes may be at work."""


def clock_named(name: str) -> Clock:
    if name not in (*CLOCKS, VALUE) or name == AUTO:
        raise ValueError(f"clock is {name!r}, but must be one of {', '.join(CLOCKS)}")
    return importlib.import_module(f"{__name__}.{name}")


def fresh_process_for(name: str) -> Callable[[], AbstractContextManager[None]] | None:
    """The clock's `fresh_process`, if it has one. It then gets a worker a round, and no warm-up."""
    return None if name == AUTO else getattr(clock_named(name), "fresh_process", None)
