"""A simulated GPU, NVML and host clock. Time is virtual, so nothing depends on the machine."""

import random
from collections import defaultdict
from contextlib import contextmanager

from crucible_timer.timing.device import Activity, NoProfilerError

US = 1e-6
EMPTY_PAIR_S = 1.3 * US
LAUNCH_GAP_S = 1.1 * US
FLOOR_S = EMPTY_PAIR_S + LAUNCH_GAP_S


class VirtualTime:
    def __init__(self):
        self.now = 0.0

    def read(self):
        return self.now

    def spend(self, seconds):
        self.now += seconds


class FakeTrace:
    def __init__(self, device):
        self._device = device
        self._work = []

    @property
    def calls(self):
        return len(self._work)

    def run(self, call):
        first = len(self._device.activities)
        call()
        self._work.append(self._device.activities[first:])

    def work_of(self, number):
        return self._work[number]


class FakeCounter:
    """`clock` is called for each count."""

    def __init__(self, device, clock):
        self._device = device
        self._clock = clock

    def start(self):
        self._device.launch(US, "stamp")

    stop = start

    def clock_mhz(self):
        self._device.drain()
        return self._clock()


class FakeDevice:
    """Each stream runs its queue in order, beside the others. `log` holds every operation."""

    index = 0
    uuid = "GPU-timed"

    def __init__(self, time):
        self.time = time
        self.can_hold_all_streams = True
        self.has_profiler = True
        self.cycle_counter = None
        self.tick_s = None
        self._phases = random.Random(0)
        self.stream = 7
        self.reserved = 0
        self.cache = set()
        self.log = []
        self.activities = []
        self._free_at = defaultdict(float)
        self._all_held_until = 0.0

    def _next_start(self, stream=None, card=0):
        held_until = self._all_held_until if card == 0 else 0
        return max(self._free_at[card, stream or self.stream], self.time.now, held_until)

    def launch(self, seconds, name="kernel", stream=None, card=0):
        self.log.append(name)
        self.time.spend(5 * US)
        stream = stream or self.stream
        start = self._next_start(stream, card) + LAUNCH_GAP_S
        self._free_at[card, stream] = end = start + seconds
        self.activities.append(Activity(name, card, stream, round(start * 1e9), round(end * 1e9)))

    def fork(self, stream):
        self._free_at[0, stream] = max(self._next_start(stream), self._next_start())

    def join(self, stream, card=0):
        self._free_at[0, self.stream] = max(self._next_start(), self._free_at[card, stream])

    def drain(self):
        self.log.append("drain")
        self.time.now = max([self.time.now, *self._free_at.values()])

    def flush_l2(self):
        self.cache.clear()
        self.launch(40 * US, "flush")

    def hold(self, seconds):
        self.launch(seconds, "hold")

    def record_start(self):
        self.log.append("start")
        self._start = self._next_start()

    def hold_all_streams(self):
        self.log.append("hold all")
        self._all_held_until = self._start

    def record_end(self):
        self.log.append("end")
        self._end = self._next_start() + EMPTY_PAIR_S

    def start_has_fired(self):
        self.log.append("query")
        return self._start <= self.time.now

    def elapsed_s(self):
        self.log.append("wait")
        self.time.now = max(self.time.now, self._end)
        seconds = self._end - self._start
        if self.tick_s:  # the start event falls anywhere between two ticks
            return int(seconds / self.tick_s + self._phases.random()) * self.tick_s
        return seconds

    @contextmanager
    def on_spare_stream(self, number):
        previous, self.stream = self.stream, 100 + number
        try:
            yield
        finally:
            self.stream = previous

    def stream_of(self, call):
        first = len(self.activities)
        call()
        streams = {one.stream for one in self.activities[first:]}
        return streams.pop() if len(streams) == 1 else None

    def on_stream(self, stream):
        return self.on_spare_stream(stream - 100)

    def reserved_bytes(self):
        return self.reserved

    @contextmanager
    def tracing(self):
        if not self.has_profiler:
            raise NoProfilerError("CUPTI recorded nothing")
        yield FakeTrace(self)
        self.drain()


class FakeNvml:
    """Two GPUs, of which the timed one comes second. `clock` is called for each reading."""

    class NVMLError(Exception):
        pass

    def __init__(self):
        self.clock = lambda: 1980
        self.boost_mhz = 1980
        self.reasons = 0
        self.processes = 1
        self.locked_mhz = None
        self.may_lock = True
        self.obeys_lock = True
        self.settings = []

    def nvmlDeviceGetHandleByUUID(self, uuid):
        if uuid not in ("GPU-idle", "GPU-timed", "MIG-timed"):
            raise self.NVMLError("Not Found")
        return uuid

    def nvmlDeviceGetMaxClockInfo(self, handle, kind):
        return 1980

    def nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self, handle):
        return handle.replace("MIG", "GPU")

    def nvmlDeviceGetMaxCustomerBoostClock(self, handle, kind):
        if self.boost_mhz is None:
            raise self.NVMLError("Not Supported")
        return self.boost_mhz

    def nvmlDeviceGetClockInfo(self, handle, kind):
        if handle.startswith("MIG"):
            raise self.NVMLError("Invalid Argument")
        if handle == "GPU-idle":
            return 345
        return self.locked_mhz if self.locked_mhz and self.obeys_lock else self.clock()

    def nvmlDeviceGetCurrentClocksEventReasons(self, handle):
        return self.reasons

    def nvmlDeviceGetComputeRunningProcesses(self, handle):
        return [object()] * self.processes

    def nvmlDeviceSetGpuLockedClocks(self, handle, lowest, highest):
        if not self.may_lock:
            raise self.NVMLError("Insufficient Permissions")
        self.settings.append(("lock", handle, lowest, highest))
        self.locked_mhz = highest

    def nvmlDeviceResetGpuLockedClocks(self, handle):
        self.settings.append(("unlock", handle))
        self.locked_mhz = None
