"""Cards unlike the usual one: a coarse tick, pinned clocks, a slice, a second card, AMD."""

import ctypes
import random
import sys
from types import SimpleNamespace

import pytest
from pytest import approx

from crucible_timer import judge
from crucible_timer.model.environment import Context
from crucible_timer.model.result import Metadata, Sampling
from crucible_timer.model.round import Round
from crucible_timer.stats.interval import summarize_round
from crucible_timer.stats.likeness import environment_changes
from crucible_timer.timing import sampler
from crucible_timer.timing.context import describe_context, with_clock_setting
from crucible_timer.timing.cuda import driver, runtime, telemetry
from crucible_timer.timing.cuda.tick import common_step_ns
from crucible_timer.timing.workload import CannotTimeError, NoGpuError
from crucible_timer.workflows.probe import run_probe
from tests.timing.fakes import FLOOR_S, US
from tests.timing.timed import codes, timed


class TestTheTick:
    @pytest.mark.parametrize("tick_ns", [32, 160, 1000, 1024, 2048])
    def test_it_is_measured(self, device, tick_ns):
        device.tick_s = tick_ns / 1e9
        one = timed(lambda: device.launch(3 * US))
        assert one.tick_s == approx(device.tick_s)
        assert codes(one) == ({"coarse_tick"} if tick_ns > 32 else set())

    def test_a_few_stray_readings_do_not_hide_a_coarse_one(self):
        assert common_step_ns([2048, 3072, 3040, 4096, 4384, 5120, 5120, 6400]) == 1024

    def test_a_doubt_is_settled_upwards(self):
        assert common_step_ns([512 * number for number in range(4, 12)]) == 1024

    def test_a_fine_one_is_not_taken_for_coarse_by_chance(self):
        draw = random.Random(0).randrange
        steps = {common_step_ns([32 * draw(75, 200) for _ in range(24)]) for _ in range(500)}
        assert steps == {32}

    @pytest.mark.parametrize("base_us", [3.95, 4.95, 5.9, 12, 15])
    def test_eight_percent_is_never_the_same(self, device, base_us):
        device.tick_s = 1024e-9

        def rounds(us):
            return [
                timed(lambda: device.launch(us * US - FLOOR_S), audited=False) for _ in range(8)
            ]

        base, head = rounds(base_us), rounds(1.08 * base_us)
        values = ([summarize_round(one.samples_s) for one in side] for side in (base, head))
        assert judge(*values, tick=head[0].tick_s).verdict.value in ("slower", "inconclusive")


class TestPinnedClocks:
    @pytest.fixture
    def facts(self, device, nvml):
        def of_a_new_process(**state):
            vars(nvml).update(state)
            telemetry.monitor_of.cache_clear()
            one = timed(lambda: device.launch(US), audited=False)
            return Metadata(with_clock_setting(Context(), [one]), Sampling("cuda"), tier=one.tier)

        return of_a_new_process

    def test_a_lock_is_seen_without_the_retired_flag(self, facts):
        free, low, high = facts(), facts(locked_mhz=1200), facts(locked_mhz=1410)
        assert (free.tier, low.tier) == ("B", "A")
        assert environment_changes(free, low) == ["SM clock unpinned → 1200 MHz"]
        assert environment_changes(low, high) == ["SM clock 1200 MHz → 1410 MHz"]
        assert environment_changes(Metadata(Context(), Sampling("cuda")), low) == []

    def test_a_card_that_starts_idle_is_unpinned(self, facts, time):
        found = facts(clock=lambda: 345 if time.now < 0.1 else 1980)
        assert found.context.versions == {"SM clock": "unpinned"}

    @pytest.mark.parametrize(
        ("state", "versions"),
        [
            ({"reasons": 0x4}, {}),
            ({"reasons": 0x200}, {}),
            ({"boost_mhz": None}, {"SM clock": "unpinned"}),
        ],
    )
    def test_a_clock_that_is_low_for_another_reason_is_no_lock(self, facts, state, versions):
        found = facts(clock=lambda: 1700, **state)
        assert (found.context.versions, found.tier) == (versions, "B")

    def test_one_odd_round_does_not_decide(self):
        rounds = [Round((1.0,), "cuda", pinned_mhz=mhz) for mhz in (1095, None, 0, 0)]
        assert with_clock_setting(Context(), rounds).versions == {"SM clock": "unpinned"}

    def test_the_newer_reasons_are_named(self, device, nvml):
        nvml.reasons = 0x600
        one = timed(lambda: device.launch(US))
        assert one.telemetry.throttle_reasons == ("board_limit", "reliability")


@pytest.fixture
def three_devices(monkeypatch):
    """The driver's view of two cards and a slice. This process has contexts on the last two."""

    def put(target, value):
        if isinstance(value, bytes):
            ctypes.memmove(target, value, len(value))
        else:
            target._obj.value = value
        return 0

    library = SimpleNamespace(
        cuInit=lambda _: 0,
        cuDriverGetVersion=lambda out: put(out, 13000),
        cuDeviceGetCount=lambda out: put(out, 3),
        cuDeviceGet=put,
        cuDeviceGetName=lambda out, _, index: put(out, b"card %d" % index),
        cuDeviceGetAttribute=lambda out, _, index: put(out, 8 * (index + 1)),
        cuDeviceGetUuid=lambda out, index: put(out, bytes([index] * 16)),
        cuDeviceGetUuid_v2=lambda out, index: put(out, bytes([(0, 1, 9)[index]] * 16)),
        cuDevicePrimaryCtxGetState=lambda index, _, out: put(out, int(index > 0)),
    )
    monkeypatch.setattr(driver, "library", lambda: library)


class TestOtherDevices:
    def test_any_can_be_described(self, three_devices, nvml):
        first, second, mig = (describe_context(index) for index in range(3))
        assert (second.gpu, second.card[:12]) == ("card 1", "GPU-01010101")
        assert second.peak_bytes_per_s == 4 * first.peak_bytes_per_s
        assert mig.card.startswith("MIG-09090909")

    def test_a_slice_has_its_cards_telemetry(self, device):
        device.uuid = "MIG-timed"
        assert timed(lambda: device.launch(US)).telemetry.sm_clock_max_mhz == 1980

    def test_the_current_one_is_timed_and_all_in_use_are_drained(self, three_devices, monkeypatch):
        drained = []
        cuda = SimpleNamespace(is_initialized=lambda: False, synchronize=drained.append)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
        assert runtime.timed_device_index() == 0
        cuda.is_initialized, cuda.current_device = lambda: True, lambda: 2
        runtime.drain()
        assert (runtime.timed_device_index(), drained) == (2, [1, 2])

    @pytest.mark.parametrize("has_profiler", [True, False])
    @pytest.mark.parametrize("cards", [[1], [0, 1]])
    def test_work_on_another_is_refused(self, device, has_profiler, cards):
        device.has_profiler = has_profiler
        with pytest.raises(CannotTimeError, match=r"cuda:1|another stream"):
            timed(lambda: [device.launch((1 + 500 * card) * US, card=card) for card in cards])


def test_on_rocm_the_host_clock_must_be_asked_for(no_gpu, monkeypatch):
    cuda = SimpleNamespace(is_available=lambda: True)
    torch = SimpleNamespace(version=SimpleNamespace(hip="6.4"), cuda=cuda)
    monkeypatch.setitem(sys.modules, "torch", torch)
    with pytest.raises(CannotTimeError, match=r'ROCm.*clock = "host"'):
        sampler.resolve_clock("auto")
    with pytest.raises(NoGpuError, match="ROCm"):
        sampler.resolve_clock("cuda")
    assert sampler.resolve_clock("host") == ("host", False)
    assert run_probe(None, True, None).verdict.startswith("No GPU timing: torch runs on an AMD")
    cuda.is_available = lambda: False
    assert sampler.resolve_clock("auto") == ("host", True)
