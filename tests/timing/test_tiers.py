import itertools
import statistics

import pytest

import crucible_timer
from crucible_timer.model.environment import Context
from crucible_timer.model.round import Round, Telemetry, Tier
from crucible_timer.timing.cuda import telemetry
from crucible_timer.timing.cuda.cycle_counter import clock_between_mhz
from crucible_timer.timing.sampling.plausibility import bandwidth_note
from crucible_timer.timing.sampling.tiers import combine
from tests.timing.fakes import US, FakeCounter
from tests.timing.timed import codes, timed

USER_SET, POWER_CAP, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 0x2, 0x4, 0x20, 0x40, 0x80


@pytest.fixture
def take(device):
    return lambda seconds=US, **settings: timed(lambda: device.launch(seconds), **settings)


@pytest.mark.parametrize(
    ("clocks_mhz", "reasons", "tier"),
    [
        ([1980], 0, "B"),
        ([1980, 1890], 0, "B"),
        ([1980, 1830], 0, "C"),
        ([1980, 1950], USER_SET, "A"),
        ([1980, 1935], USER_SET, "B"),
        ([1980], POWER_CAP | SW_THERMAL, "B"),
        ([1980], USER_SET | POWER_CAP, "A"),
        ([1980], USER_SET | HW_THERMAL, "C"),
        ([1980], POWER_BRAKE, "C"),
    ],
)
def test_the_tier_of_a_round(take, nvml, clocks_mhz, reasons, tier):
    nvml.clock, nvml.reasons = itertools.cycle(clocks_mhz).__next__, reasons
    one = take()
    assert (one.tier, len(one.samples_s)) == (tier, 30)
    assert one.telemetry.sm_clock_min_mhz == min(clocks_mhz)
    assert len(one.telemetry.throttle_reasons) == reasons.bit_count()
    assert codes(one) == ({"unsteady_clocks"} if tier == "C" else set())


def test_a_round_that_stays_disturbed_is_taken_three_times(take, device, nvml):
    nvml.reasons = HW_THERMAL
    take(audited=False)
    assert device.log.count("flush") == 3 * 30


def test_a_passing_disturbance_leaves_no_trace(take, nvml):
    nvml.clock = itertools.chain([1980, 1980, 1200], itertools.repeat(1980)).__next__
    one = take()
    assert (one.tier, one.telemetry) == (Tier.B, Telemetry(1980, 1980, 0))


def test_a_ramp_from_idle_is_waited_out(take, device, time, nvml):
    nvml.clock = lambda: 345 if time.now < 0.1 else min(round(6000 * time.now), 1980)
    one = take(audited=False)
    assert (one.tier, one.telemetry.sm_clock_min_mhz >= 1940) == (Tier.B, True)
    assert device.log.count("flush") == 30


def test_a_card_below_its_highest_clock_is_waited_for_only_once(take, time, nvml):
    nvml.clock = lambda: 1400
    take()
    first_s = time.now
    take()
    assert time.now - first_s < 0.05 < first_s < 0.3


def test_a_heavy_kernel_is_rested_until_the_power_limit_lets_go(take, device, time, nvml):
    def clock():
        since_ns = (time.now - 0.2) * 1e9
        recent = [a for a in device.activities if a.name == "kernel" and a.start_ns > since_ns]
        return 1400 if sum(a.end_ns - a.start_ns for a in recent) > 0.05e9 else 1980

    nvml.clock = clock
    assert take(5e-3).telemetry == Telemetry(1980, 1980, 0)


@pytest.mark.parametrize("has_profiler", [True, False])
@pytest.mark.parametrize("clock_by_nvml", [[1980], [1980, 1980, 1425]])
@pytest.mark.parametrize(
    ("counted", "tier"),
    [([1600, 1610], "B"), ([985, 995], "B"), ([1600, 1400], "C"), ([1950, 400], "C")],
)
def test_a_long_call_is_graded_by_its_counted_cycles(
    take, device, nvml, has_profiler, clock_by_nvml, counted, tier
):
    device.has_profiler = has_profiler
    device.cycle_counter = FakeCounter(device, itertools.cycle(counted).__next__)
    nvml.clock, nvml.reasons = itertools.cycle(clock_by_nvml).__next__, POWER_CAP
    one = take(1e-3)
    assert (one.tier, one.telemetry.throttle_reasons) == (tier, ("sw_power_cap",))
    assert one.telemetry.sm_clock_max_mhz == max(counted)


@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_counting_cycles_adds_nothing_to_a_sample(take, device, clock):
    uncounted_s = take(1e-3, clock=clock).samples_s
    device.cycle_counter = FakeCounter(device, lambda: 1600)
    assert take(1e-3, clock=clock).samples_s == pytest.approx(uncounted_s, abs=2e-9)
    last_sample = device.log[-device.log[::-1].index("flush") :]
    assert last_sample[:7] == ["hold", "stamp", "start", "kernel", "end", "query", "stamp"]


@pytest.mark.parametrize("counted", [None, 12.0, -1e6, 1e9])
def test_counters_that_stopped_or_jumped_leave_the_clock_to_nvml(take, device, counted):
    device.cycle_counter = FakeCounter(device, lambda: counted)
    assert take(1e-3).telemetry == Telemetry(1980, 1980, 0)


def test_a_short_calls_cycles_are_not_counted(take, device):
    device.cycle_counter = FakeCounter(device, lambda: 1600)
    assert take(400 * US).telemetry == Telemetry(1980, 1980, 0)
    assert "stamp" not in device.log


def test_each_side_of_a_comparison_may_have_a_steady_clock_of_its_own(device):
    def clock():
        kernels = [name for name in device.log if name in ("heavy", "light")]
        return 1500 if kernels[-1] == "heavy" else 1980

    device.cycle_counter = FakeCounter(device, clock)
    compared = crucible_timer.compare(
        lambda: device.launch(1e-3, "heavy"), lambda: device.launch(2e-3, "light")
    )
    assert (compared.tier, compared.speedup) == ("B", pytest.approx(2, rel=0.01))


@pytest.mark.parametrize("slow_part", ["the other side", "the host"])
def test_a_swing_is_seen_in_a_round_that_is_cut_short(device, time, nvml, slow_part):
    device.cycle_counter = FakeCounter(device, lambda: 1300)
    nvml.clock = lambda: 1980 - 200 * (device.log.count("light") % 5)

    def light():
        time.spend(0.15 * (slow_part == "the host"))
        device.launch(200 * US, "light")

    other = light if slow_part == "the host" else lambda: device.launch(0.15)
    candidate = crucible_timer.compare(light, other).candidate
    assert (candidate.n, candidate.tier) == (10, "C")


def test_the_counted_clock_ignores_multiprocessors_that_missed_a_stamp():
    first = [(0, 0), (500, 9000), (100, 9000), (7000, 9000), (0, 10), (900, 9000)]
    last = [(0, 0), (2100, 10000), (1700, 10000), (8600, 10000), (19000, 10000), (10, 8000)]
    assert clock_between_mhz(first, last) == 1600
    assert clock_between_mhz([(0, 0)], [(1600, 1000)]) is None


def test_telemetry_is_the_timed_cards(take, device):
    assert take().telemetry.sm_clock_max_mhz == 1980
    device.uuid, device.index = "GPU-idle", 1
    one = take()
    assert (one.telemetry.sm_clock_max_mhz, codes(one)) == (345, {"other_card"})


@pytest.mark.parametrize("fault", ["no library", "unknown GPU", "unsupported"])
def test_no_telemetry_is_tier_b(take, device, nvml, monkeypatch, fault):
    def unsupported():
        raise nvml.NVMLError

    if fault == "no library":
        monkeypatch.setattr(telemetry, "started_nvml", lambda: None)
    elif fault == "unknown GPU":
        device.uuid = "GPU-other"
    else:
        nvml.clock = unsupported
    one = take()
    assert (one.tier, one.telemetry, one.notes) == (Tier.B, None, ())


def test_another_process_is_said(take, nvml):
    nvml.processes = 2
    assert codes(take()) == {"shared_card"}


def at(clock_mhz, tier="B", cv_pct=0.0, reasons=()):
    clocks = Telemetry(clock_mhz, clock_mhz, cv_pct, reasons)
    return Round((1.0,), "cuda", tier=Tier(tier), telemetry=clocks)


@pytest.mark.parametrize(
    ("rounds", "tier"),
    [
        ([], "B"),
        ([Round((1.0,), "host")], "B"),
        ([at(1400, "A"), at(1410, "A")], "A"),
        ([at(1400, "A"), at(1440, "A")], "B"),
        ([at(1400, "A"), at(1400)], "B"),
        ([at(1980), at(1700)], "C"),
        ([at(1980), at(1980, "C", 3.5)], "C"),
        ([at(1980)] * 7 + [at(1980, "C", 3.5)], "B"),
        ([at(1980)] * 6 + [at(1980, "C", 3.5)] * 2, "C"),
        ([at(1980)] * 7 + [at(1980, "C", 0, ("hw_thermal_slowdown",))], "C"),
    ],
)
def test_the_tier_of_many_rounds(rounds, tier):
    assert combine(rounds)[0] == tier


def test_telemetry_is_pooled():
    _, pooled = combine([at(990, reasons=("sw_power_cap",)), at(1010)])
    assert pooled == Telemetry(990, 1010, 1.0, ("sw_power_cap",))


def test_a_dip_within_a_round_is_not_counted_again_between_rounds(take, nvml):
    steady = take(5e-3)
    clocks_mhz = [1980] * 9 + [1790]
    nvml.clock = itertools.cycle(clocks_mhz).__next__
    tier, pooled = combine([steady, take(5e-3)])
    every_reading = [1980] * 10 + clocks_mhz
    assert tier is Tier.B
    assert pooled.sm_clock_cv_pct == pytest.approx(
        100 * statistics.pstdev(every_reading) / statistics.fmean(every_reading), abs=0.02
    )


def test_an_impossible_bandwidth_names_its_likely_cause():
    card = Context(peak_bytes_per_s=3e12)
    assert bandwidth_note(1e-3, 2.9e9, card, "flush") is None
    assert bandwidth_note(1e-3, 6e9, Context(), "flush") is None
    assert bandwidth_note(1e-3, None, card, "flush") is None
    cold, warm = (bandwidth_note(1e-3, 6e9, card, l2).text for l2 in ("flush", "warm"))
    assert cold.startswith("6,000 GB/s is more than the GPU's 3,000 GB/s")
    assert ("bytes_moved" in cold, "from the cache" in warm) == (True, True)
