import itertools

import pytest
from pytest import approx

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit
from crucible_timer.timing.probes.kernel_time import time_kernels
from crucible_timer.timing.sampler import take_interleaved, take_round
from crucible_timer.timing.sampling.gate import LONGEST_GATE_S
from crucible_timer.timing.sampling.sample import take_sample
from crucible_timer.timing.workload import CannotTimeError, Workload
from tests.timing.fakes import FLOOR_S, US
from tests.timing.timed import codes, timed, us

FLOOR_US = FLOOR_S / US


def test_the_order_of_a_sample(device):
    sample = take_sample(
        device,
        lambda: device.launch(4 * US),
        gate_s=100 * US,
        reset=lambda: device.launch(US, "reset"),
    )
    assert " ".join(device.log) == "reset drain flush hold start kernel end query wait"
    assert (sample.seconds, sample.gate_held) == (approx(4 * US + FLOOR_S), True)


def test_the_order_of_an_ungated_sample(device):
    take_sample(device, lambda: device.launch(4 * US), gate_s=None)
    assert " ".join(device.log) == "flush drain start kernel end query wait"


def test_the_floor_is_reported_and_not_subtracted(device):
    one = timed(lambda: device.launch(10 * US), clock="auto")
    assert one.samples_s == approx([10 * US + FLOOR_S] * 30)
    assert (one.clock, one.cpu_timing, one.notes) == ("cuda", False, ())
    assert (one.floor_s, one.tick_s) == (approx(FLOOR_S), 32e-9)


def test_the_cupti_clock_reads_the_span_of_the_kernels(device):
    one = timed(lambda: [device.launch(10 * US) for _ in range(2)], clock="cupti")
    assert (us(one), one.floor_s, one.clock) == (approx(21.1, abs=0.01), 0, "cupti")


def test_the_kernels_of_a_call_that_waits_are_timed_without_the_host(device, time):
    def call():
        device.launch(10 * US, "void loss<float>(float*)")
        device.drain()
        time.spend(500 * US)
        device.launch(2 * US, "total(float*)")
        device.launch(3 * US, "total(float*)")

    seconds = time_kernels(Workload([call]), Method("cuda"), 520 * US)
    assert seconds == approx({"loss": 10 * US, "total": 5 * US}, abs=2e-9)
    device.has_profiler = False
    assert time_kernels(Workload([call]), Method("cuda"), 520 * US) == {}


def test_the_cupti_clock_does_not_fall_back_to_events(device):
    device.has_profiler = False
    with pytest.raises(CannotTimeError, match=r'CUPTI is unavailable.*clock = "cuda"'):
        timed(lambda: device.launch(US), clock="cupti")


@pytest.mark.parametrize("host_s", [200 * US, 0.1])
def test_python_before_the_kernel_is_not_timed(device, time, host_s):
    one = timed(lambda: (time.spend(host_s), device.launch(4 * US)))
    assert us(one) == approx(4 + FLOOR_US)
    assert "includes_host_time" not in codes(one)


@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_a_sample_that_outran_its_gate_is_taken_again(device, time, clock):
    stalls = itertools.cycle([0, 0, 0, 5e-3])

    def call():
        device.launch(2 * US)
        time.spend(next(stalls))
        device.launch(2 * US)

    one = timed(call, clock=clock, audited=False)
    assert (len(one.samples_s), codes(one)) == (30, set())
    assert max(one.samples_s) < 8 * US


def test_l2_is_cold_unless_asked(device):
    def call():
        device.launch(2 * US if "input" in device.cache else 4 * US)
        device.cache.add("input")

    cold, warm = timed(call), timed(call, l2="warm")
    assert (us(cold), codes(cold)) == (approx(4 + FLOOR_US), set())
    assert (us(warm), codes(warm)) == (approx(2 + FLOOR_US), {"warm_l2"})


def test_each_copy_is_touched_first_and_reset_before_every_call(device):
    calls = [lambda n=n: device.launch(US, f"call{n}") for n in range(40)]
    resets = [lambda n=n: device.launch(50 * US, f"reset{n}") for n in range(40)]
    one = timed(calls, resets, audited=False, samples=80)
    ours = [name for name in device.log if name.startswith(("call", "reset"))]
    assert ours[::2] == [name.replace("call", "reset") for name in ours[1::2]]
    assert set(device.log[: device.log.index("start")]) >= {f"call{n}" for n in range(40)}
    assert sorted(ours[1::2][-80:]) == sorted([f"call{n}" for n in range(40)] * 2)
    assert us(one) == approx(1 + FLOOR_US)


def test_a_call_that_synchronizes_is_ungated_and_labelled(device, time):
    one = timed(lambda: (device.launch(100 * US), device.drain(), time.spend(20 * US)))
    assert (us(one), codes(one)) == (approx(127.4), {"includes_host_time"})


def test_gated_and_ungated_samples_are_never_mixed(device):
    count = itertools.count()
    one = timed(lambda: (device.launch(US), next(count) > 25 and device.drain()), audited=False)
    assert one.samples_s == approx([one.samples_s[-1]] * 30)
    assert codes(one) == {"includes_host_time"}


def test_the_gate_is_bounded(device, time):
    one = timed(lambda: (time.spend(5), device.launch(US)), audited=False)
    longest_ns = max(a.end_ns - a.start_ns for a in device.activities)
    assert longest_ns == approx(LONGEST_GATE_S * 1e9)
    assert codes(one) == {"includes_host_time", "few_samples"}


@pytest.mark.parametrize("compiling", [{0}, {1}, {0, 1}, {0, 1, 2}, {20}])
def test_compiling_is_in_no_sample(device, time, compiling):
    count = itertools.count()

    def call():
        if next(count) in compiling:
            time.spend(0.6)
            device.drain()
        device.launch(4 * US)

    one = timed(call, audited=False)
    assert max(one.samples_s) == approx(4 * US + FLOOR_S)
    assert "includes_host_time" not in codes(one)


def test_a_slow_call_is_cut_short(device):
    one = timed(lambda: device.launch(1.0), audited=False)
    assert (len(one.samples_s), codes(one)) == (3, {"few_samples"})
    assert device.log.count("kernel") == 5


def test_quick_takes_few_calls(device):
    assert len(timed(lambda: device.launch(US), audited=False, quick=True).samples_s) == 5
    assert device.log.count("kernel") == 6


def test_an_explicit_warm_up_lasts_that_long(device, time):
    timed(lambda: device.launch(0.01), audited=False, warmup_s=2.0, samples=1)
    assert time.now == approx(2, abs=0.1)


def test_samples_are_spread_over_streams_only_when_the_audit_allows(device):
    def streams(audit):
        device.activities.clear()
        take_round(Workload([lambda: device.launch(US)]), Method("cuda"), audit)
        return {a.stream for a in device.activities if a.name == "kernel"}

    assert streams(None) == streams(Audit()) == {7}
    assert streams(Audit(spare_streams=8)) == {7, *range(100, 108)}
    assert device.stream == 7


@pytest.mark.parametrize("streams", [0, 8])
def test_a_round_has_as_many_warm_ups_on_any_number_of_streams(device, streams):
    audit = Audit(spare_streams=streams, saw_work=True)
    take_round(Workload([lambda: device.launch(US)]), Method("cuda"), audit)
    assert device.log.count("kernel") == 1 + 10 + 30


def test_two_sides_alternate(device):
    sides = [Workload([lambda name=name: device.launch(US, name)]) for name in "AB"]
    take_interleaved(sides, Method("cuda", samples=4), [Audit(), Audit()])
    assert "".join(name for name in device.log if name in "AB").endswith("ABBAABBA")


def test_two_sides_use_the_same_streams(device):
    sides = [Workload([lambda: device.launch(US)])] * 2
    take_interleaved(sides, Method("cuda"), [Audit(spare_streams=8), Audit()])
    assert {a.stream for a in device.activities} == {7}


def test_the_benchmarks_own_exception_passes_through(device):
    with pytest.raises(ZeroDivisionError):
        timed(lambda: 1 / 0)


def test_an_own_loop_needs_the_host_clock(device):
    with pytest.raises(CannotTimeError, match='clock = "host"'):
        take_round(Workload([lambda loops: 1.0], times_own_loop=True), Method("cuda"))
