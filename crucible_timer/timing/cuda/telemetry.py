"""Reads a GPU's clocks through NVML. Where NVML is missing or refuses, there are no readings."""

import functools
import importlib
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

USER_SET = "clocks_set_by_user"
PINNED_RANGE_MHZ = 30
our_processes = 1  # the size of the pool that this worker is in; the others are idle

_GRAPHICS_CLOCK = 0
_SM_CLOCK = 1
_NEARLY = 0.98
_REASONS = {
    0x02: USER_SET,  # retired, so its absence shows nothing
    0x04: "sw_power_cap",
    0x08: "hw_slowdown",
    0x10: "sync_boost",
    0x20: "sw_thermal_slowdown",
    0x40: "hw_thermal_slowdown",
    0x80: "hw_power_brake_slowdown",
    0x100: "display_clock_setting",
    0x200: "board_limit",
    0x400: "reliability",
}
_SLOWEST_CARD_MHZ = 100
_FASTEST_CARD_MHZ = 5000
_RAMP_STEP_S = 0.01
_RAMP_STEADY_STEPS = 20
_RAMP_MOST_STEPS = 100
_PROCESS_LIST_LIFE_S = 5.0


class Reading(NamedTuple):
    sm_clock_mhz: int
    reasons: frozenset[str] = frozenset()


@functools.cache
def started_nvml() -> Any:
    """The pynvml module, or None."""
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError:
        return None
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return None
    return nvml


def _ask(nvml: Any, function: str, *arguments: object) -> Any:
    """None where this NVML lacks the function or the GPU does not support it."""
    if not hasattr(nvml, function):
        return None
    try:
        return getattr(nvml, function)(*arguments)
    except nvml.NVMLError:
        return None


def driver_version() -> str | None:
    version = _ask(started_nvml(), "nvmlSystemGetDriverVersion")
    return version.decode() if isinstance(version, bytes) else version


class Monitor:
    """One GPU, found by its UUID because NVML's numbering ignores CUDA_VISIBLE_DEVICES."""

    def __init__(self, nvml: Any, uuid: str) -> None:
        self.handle = self._own_handle = _ask(nvml, "nvmlDeviceGetHandleByUUID", uuid)
        self.is_slice = uuid.startswith("MIG-")
        if self.is_slice and self.handle is not None:  # its clocks are the whole GPU's
            self.handle = _ask(nvml, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self.handle)
        self.nvml: Any = None if self.handle is None else nvml
        self._working_clock_mhz = self._ask("nvmlDeviceGetMaxClockInfo", _SM_CLOCK)
        self._boost_clock_mhz = self._ask("nvmlDeviceGetMaxCustomerBoostClock", _GRAPHICS_CLOCK)
        self._is_held_back = False  # by heat or power, even under a light load
        self._others = 0
        self._others_expire = 0.0

    def _ask(self, function: str, *arguments: object) -> Any:
        return _ask(self.nvml, function, self.handle, *arguments)

    def sm_clock_mhz(self) -> int | None:
        return self._ask("nvmlDeviceGetClockInfo", _SM_CLOCK) or None

    def read(self, counted_mhz: float | None = None) -> Reading | None:
        """Read the GPU's state.

        A clock from counted cycles replaces NVML's, unless the counters stopped or jumped.
        """
        if (clock_mhz := self.sm_clock_mhz()) is None:
            return None
        if counted_mhz and _SLOWEST_CARD_MHZ < counted_mhz < _FASTEST_CARD_MHZ:
            clock_mhz = round(counted_mhz)
        return Reading(clock_mhz, self._reasons())

    def _reasons(self) -> frozenset[str]:
        mask = self._ask("nvmlDeviceGetCurrentClocksEventReasons")
        if mask is None:  # its name before driver 535
            mask = self._ask("nvmlDeviceGetCurrentClocksThrottleReasons") or 0
        return frozenset(name for bit, name in _REASONS.items() if mask & bit)

    def pinned_mhz(self, readings: Sequence[Reading]) -> int | None:
        """The pinned clock, given readings after `wait_out_ramp`: 0 if free, None if unknown.

        NVML cannot be asked. But a free GPU reaches its rated boost clock under a light load.
        Cards with no such rating boost as far as their temperature lets them, which shows nothing.
        """
        working_mhz = self._working_clock_mhz
        if not (readings and working_mhz):
            return None
        if max(one.sm_clock_mhz for one in readings) > working_mhz + PINNED_RANGE_MHZ:
            return 0
        is_flagged = all(USER_SET in one.reasons for one in readings)
        if not is_flagged and working_mhz >= _NEARLY * (self._boost_clock_mhz or 0):
            return 0
        return None if self._is_held_back else working_mhz

    def other_processes(self) -> int:
        """How many other processes use the GPU.

        Counted, not matched by id: in a container NVML gives the host's process ids.
        """
        if perf_counter() >= self._others_expire:
            processes = _ask(self.nvml, "nvmlDeviceGetComputeRunningProcesses", self._own_handle)
            self._others = max(len(processes or ()) - our_processes, 0)
            self._others_expire = perf_counter() + _PROCESS_LIST_LIFE_S
        return self._others

    def wait_out_ramp(self, keep_busy: Callable[[float], None]) -> None:
        """Load the GPU lightly until its clock is back at its working level, or stops rising."""
        highest_mhz = steady_steps = 0
        for _ in range(_RAMP_MOST_STEPS):
            clock_mhz = self.sm_clock_mhz()
            if clock_mhz is None or clock_mhz >= _NEARLY * (self._working_clock_mhz or 1e9):
                return
            steady_steps = 0 if clock_mhz > highest_mhz else steady_steps + 1
            highest_mhz = max(highest_mhz, clock_mhz)
            if steady_steps == _RAMP_STEADY_STEPS:
                break
            keep_busy(_RAMP_STEP_S)
        self._working_clock_mhz = highest_mhz
        self._is_held_back = bool(self._reasons() - {USER_SET})


@functools.cache
def monitor_of(uuid: str) -> Monitor:
    return Monitor(started_nvml(), uuid)
