import json
import signal

import pynvml
import pytest
from typer.testing import CliRunner

from crucible_timer.cli import build_app
from crucible_timer.errors import CrucibleError
from crucible_timer.timing.cuda import driver
from crucible_timer.timing.cuda.clock_lock import locked_clock
from crucible_timer.timing.cuda.driver import Attribute
from crucible_timer.timing.cuda.telemetry import Monitor
from crucible_timer.timing.workload import Workload
from crucible_timer.workflows import probe
from tests.timing.fakes import FLOOR_S

LOCK_THEN_UNLOCK = [("lock", "GPU-timed", 1400, 1400), ("unlock", "GPU-timed")]


def run(*arguments, **variables):
    result = CliRunner().invoke(
        build_app(), ["probe", *arguments], env=variables, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.output) if "--json" in arguments else result.output


@pytest.fixture
def h100(monkeypatch, device, nvml):
    nvml.clock = lambda: 1980 if device.log else 345
    attributes = {
        Attribute.CAPABILITY_MAJOR: 9,
        Attribute.CAPABILITY_MINOR: 0,
        Attribute.L2_BYTES: 50 << 20,
        Attribute.MEMORY_CLOCK_KHZ: 2_619_000,
        Attribute.MEMORY_BUS_BITS: 5120,
    }
    monkeypatch.setattr(driver, "has_gpu", lambda: True)
    monkeypatch.setattr(driver, "attribute", lambda _, which: attributes[which])
    monkeypatch.setattr(driver, "device_name", lambda _: "NVIDIA H100")
    monkeypatch.setattr(driver, "device_uuid", lambda _: device.uuid)
    monkeypatch.setattr(driver, "cuda_version", lambda: "13.0")
    copy = Workload([lambda: device.launch(400e-6 - FLOOR_S)])
    monkeypatch.setattr(probe, "_workloads", lambda: (copy, copy, 1_200_000_000))


def test_without_a_gpu(no_gpu):
    assert run().startswith("CPU timing only")
    found = run("--json", PROBE_LABEL="from the environment")
    assert (found["label"], found["gpu_name"]) == ("from the environment", None)
    assert run("--json", "--label", "given", PROBE_LABEL="other")["label"] == "given"


def test_a_healthy_card_is_described_and_left_alone(h100, nvml):
    assert run("--json", "--quick", PROBE_LABEL=None) == {
        "format": 1,
        "verdict": "Tier B: GPU timing with steady, unpinned clocks; results here get verdicts.",
        "label": None,
        "arch_family": "Hopper",
        "gpu_name": "NVIDIA H100",
        "clock_lock_applied": False,
        "clock_range_mhz": 0,
        "clock_cv_pct": 0,
        "l2_bytes": 50 << 20,
        "event_floor_us": 2.4,
        "bandwidth_gb_per_s": 3000,
        "peak_bandwidth_gb_per_s": 3352.3,
        "tier": "B",
        "throttle_reasons": [],
        "notes": [],
    }
    assert nvml.settings == []


def test_a_throttling_card(h100, nvml):
    nvml.reasons = 0x40
    text = run("--quick")
    assert text.startswith("Tier C")
    assert "hw_thermal_slowdown" in text


def test_a_lock_gives_tier_a_and_is_undone(h100, nvml):
    found = run("--json", "--quick", "--lock-clocks", "1400")
    assert (found["tier"], found["clock_lock_applied"]) == ("A", True)
    assert nvml.settings == LOCK_THEN_UNLOCK


@pytest.mark.parametrize(
    ("fault", "said", "settings"),
    [
        ({"may_lock": False}, "Insufficient Permissions", []),
        ({"obeys_lock": False}, "ran at 1980 MHz", LOCK_THEN_UNLOCK),
        ({"reasons": 0x2}, "already set", []),
        ({"locked_mhz": 1200}, "already set", []),
        ({"locked_mhz": 1980}, "already set", []),
        ({"locked_mhz": 1200, "boost_mhz": None}, "already set", []),
    ],
)
def test_a_lock_that_did_not_take_is_not_claimed(h100, nvml, fault, said, settings):
    vars(nvml).update(fault)
    found = run("--json", "--quick", "--lock-clocks", "1400")
    assert (found["clock_lock_applied"], nvml.settings) == (False, settings)
    assert said in found["notes"][0]


def test_a_cap_that_lets_the_card_idle_is_left_alone(h100, device, nvml):
    nvml.clock = lambda: 1200 if device.log else 345
    assert not run("--json", "--quick", "--lock-clocks", "1400")["clock_lock_applied"]
    assert nvml.settings == []


def test_a_mig_slice_is_never_locked(h100, device, nvml):
    device.uuid = "MIG-timed"
    assert "MIG slice" in run("--json", "--quick", "--lock-clocks", "1400")["notes"][0]
    assert nvml.settings == []


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, None])
def test_the_lock_is_undone_on_every_exit(nvml, ending):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    before = signal.getsignal(signal.SIGTERM)
    lock = locked_clock(Monitor(nvml, "GPU-timed"), 1400, lambda _: None, idle_mhz=345)
    with pytest.raises((SystemExit, KeyboardInterrupt, ZeroDivisionError)), lock:
        signal.getsignal(ending)(ending, None) if ending else 1 / 0
    signal.signal(signal.SIGINT, usual)
    assert (nvml.settings, signal.getsignal(signal.SIGTERM)) == (LOCK_THEN_UNLOCK, before)


def test_a_failed_unlock_says_how_to_mend_it(nvml):
    def refuse(handle):
        raise nvml.NVMLError("GPU is lost")

    nvml.nvmlDeviceResetGpuLockedClocks = refuse
    lock = locked_clock(Monitor(nvml, "GPU-timed"), 1400, lambda _: None, idle_mhz=345)
    with pytest.raises(CrucibleError, match="--reset-gpu-clocks"), lock:
        pass


def test_the_suite_cannot_reach_the_real_setters():
    assert pynvml._nvmlGetFunctionPointer.__name__ == "_refuse_setters"
    with pytest.raises(AssertionError, match="reached the real"):
        pynvml.nvmlDeviceSetGpuLockedClocks(None, 1, 1)


@pytest.mark.parametrize(
    ("capability", "family"),
    [((8, 6), "Ampere"), ((8, 9), "Ada"), ((12, 0), "Blackwell"), ((13, 0), "sm_130")],
)
def test_arch_family(capability, family):
    assert probe.arch_family(*capability) == family
