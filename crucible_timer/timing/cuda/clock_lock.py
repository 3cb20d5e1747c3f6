"""Pins the GPU's SM clock for a while. The only code that changes a setting of the GPU."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crucible_timer.errors import CrucibleError
from crucible_timer.timing.cuda.telemetry import PINNED_RANGE_MHZ, Monitor

_READBACKS = 10
_READBACK_LOAD_S = 0.02
_ENDING_SIGNALS = [
    getattr(signal, n) for n in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, n)
]


@contextmanager
def locked_clock(
    monitor: Monitor, clock_mhz: int, keep_busy: Callable[[float], None], idle_mhz: int | None
) -> Iterator[str | None]:
    """Yields None with the clock locked, or else the reason why it is not.

    `idle_mhz` is the clock from before this process had a context on the GPU.
    """
    if obstacle := _why_leave_alone(monitor, keep_busy, idle_mhz):
        yield obstacle
        return
    with _signals_as_exits():
        refusal = None
        try:
            refusal = _lock(monitor, clock_mhz)
            mismatch = refusal or _read_back(monitor, clock_mhz, keep_busy)
            if not mismatch:
                yield None
        finally:
            if not refusal:
                _unlock(monitor)
    if mismatch:
        yield mismatch


def _why_leave_alone(
    monitor: Monitor, keep_busy: Callable[[float], None], idle_mhz: int | None
) -> str | None:
    """NVML cannot read a lock back, so ours must not replace one that may be there."""
    if monitor.is_slice:
        return "this is a MIG slice, and a lock would also bind the GPU's other slices"
    keep_busy(_READBACK_LOAD_S)
    monitor.wait_out_ramp(keep_busy)
    busy = monitor.read()
    if busy is None or idle_mhz is None:
        return "NVML cannot read this GPU's clock"
    if monitor.pinned_mhz([busy]) != 0 or idle_mhz >= busy.sm_clock_mhz - PINNED_RANGE_MHZ:
        return (
            f"the GPU ran at {idle_mhz} MHz at rest and {busy.sm_clock_mhz} MHz under load, so "
            "it is in use or its clocks are already set, and unlocking would undo that setting"
        )
    return None


def _lock(monitor: Monitor, clock_mhz: int) -> str | None:
    try:
        monitor.nvml.nvmlDeviceSetGpuLockedClocks(monitor.handle, clock_mhz, clock_mhz)
    except monitor.nvml.NVMLError as error:
        return f"NVML refused ({error}); locking needs root and a GPU that supports it"
    return None


def _read_back(monitor: Monitor, clock_mhz: int, keep_busy: Callable[[float], None]) -> str | None:
    for _ in range(_READBACKS):
        keep_busy(_READBACK_LOAD_S)
        found_mhz = monitor.sm_clock_mhz()
        if found_mhz and abs(found_mhz - clock_mhz) <= PINNED_RANGE_MHZ:
            return None
    return (
        f"the GPU ran at {found_mhz} MHz when locked to {clock_mhz}; "
        "`nvidia-smi -q -d SUPPORTED_CLOCKS` lists what it can hold"
    )


def _unlock(monitor: Monitor) -> None:
    try:
        monitor.nvml.nvmlDeviceResetGpuLockedClocks(monitor.handle)
    except monitor.nvml.NVMLError as error:
        raise CrucibleError(
            f"the GPU's clock may still be locked ({error}). Run `nvidia-smi --reset-gpu-clocks`"
        ) from error


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """By default these signals end Python without running any `finally`."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    previous = {number: signal.signal(number, leave) for number in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
