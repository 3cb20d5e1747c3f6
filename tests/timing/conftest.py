import pytest

from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import host
from crucible_timer.timing.cuda import driver, telemetry
from crucible_timer.timing.sampling import audit, gpu_round, sample, schedule
from tests.timing.fakes import FakeDevice, FakeNvml, VirtualTime


@pytest.fixture
def time(monkeypatch):
    virtual = VirtualTime()
    for module in (audit, gpu_round, host, sample, schedule, telemetry):
        monkeypatch.setattr(module, "perf_counter", virtual.read)
    monkeypatch.setattr(gpu_round, "sleep", virtual.spend)
    monkeypatch.setattr(sampler, "profiler_has_run", lambda: False)
    yield virtual
    host._loop_overhead_s.cache_clear()


@pytest.fixture
def nvml(monkeypatch):
    fake = FakeNvml()
    monkeypatch.setattr(telemetry, "started_nvml", lambda: fake)
    telemetry.monitor_of.cache_clear()
    yield fake
    telemetry.monitor_of.cache_clear()


@pytest.fixture
def device(monkeypatch, time, nvml):
    fake = FakeDevice(time)
    monkeypatch.setattr(sampler, "why_no_gpu", lambda: None)
    monkeypatch.setattr(sampler, "open_device", lambda: fake)
    return fake


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(driver, "library", lambda: None)
