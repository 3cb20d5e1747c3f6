"""The way into the timer: choose the clock, then take a round with it."""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing.clocks import AUTO, TakeSamples, clock_named
from crucible_timer.timing.cuda import driver
from crucible_timer.timing.device import Device
from crucible_timer.timing.workload import CannotTimeError, NoGpuError, Workload

_NO_CARD = "no usable CUDA GPU was found"
_ROCM = "torch runs on an AMD GPU here (ROCm), which the GPU clocks do not support"
_AMD_DRIVER = Path("/dev/kfd")


def why_no_gpu() -> str | None:
    """Why the GPU clocks cannot run, or None. It imports torch only where a driver is installed."""
    if not (driver.is_installed() or _AMD_DRIVER.exists() or sys.modules.get("torch")):
        return _NO_CARD
    try:
        # Before the driver starts, or else a process that has profiled crashes at exit.
        torch = importlib.import_module("torch")
    except ImportError:
        return "torch is not installed in this environment"
    if getattr(getattr(torch, "version", None), "hip", None) and torch.cuda.is_available():
        return _ROCM
    if not driver.has_gpu():
        return _NO_CARD
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use this GPU: install a build for its driver"
    return None


def resolve_clock(clock: str) -> tuple[str, bool]:
    """The clock that will be used, and whether that is the host's for want of a GPU."""
    if clock == AUTO:
        if (obstacle := why_no_gpu()) == _ROCM:
            raise CannotTimeError(
                f"{_ROCM}, and the host clock would time only a kernel's launch. To use it anyway, "
                'set clock = "host" and end the call with torch.cuda.synchronize()'
            )
        return ("host", True) if obstacle else ("cuda", False)
    if clock_named(clock).NEEDS_GPU and (obstacle := why_no_gpu()):
        raise NoGpuError(f"the {clock} clock needs a GPU, and {obstacle}")
    return clock, False


def is_on_gpu(workload: Workload, method: Method) -> bool:
    return clock_named(clock_for(workload, method)[0]).NEEDS_GPU


def clock_for(workload: Workload, method: Method) -> tuple[str, bool]:
    clock, cpu_timing = resolve_clock(method.clock)
    if workload.times_own_loop and clock != "host":
        raise CannotTimeError('a benchmark that times its own `loops` needs clock = "host"')
    return clock, cpu_timing


def open_device() -> Device:
    from crucible_timer.timing.cuda.torch_device import current_device

    return current_device()


def take_round(workload: Workload, method: Method, audit: Audit | None = None) -> Round:
    return take_interleaved([workload], method, [audit or Audit()])[0]


def take_interleaved(
    workloads: Sequence[Workload], method: Method, audits: Sequence[Audit]
) -> list[Round]:
    """One round of each workload, all with as many samples, which alternate ABBA."""
    return prepare(workloads, method, audits)(method.samples)


def prepare(workloads: Sequence[Workload], method: Method, audits: Sequence[Audit]) -> TakeSamples:
    clock, cpu_timing = clock_for(workloads[0], method)
    take = clock_named(clock).prepare(workloads, replace(method, clock=clock), audits)
    return lambda count: [replace(one, cpu_timing=cpu_timing) for one in take(count)]


def profiler_has_run() -> bool:
    """Whether CUPTI has been attached, which slows the host's launches from then on."""
    trace = sys.modules.get(f"{__package__}.cuda.trace")
    return trace is not None and trace.has_run
