import gc
import itertools
import math

import pytest
from pytest import approx

from crucible_timer.model.case import Method
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks.host import prepare_on_host
from crucible_timer.timing.workload import CannotTimeError, NoGpuError, Workload
from tests.timing.fakes import US
from tests.timing.timed import codes, timed, us


def own_loop(call, resets=(), **settings):
    workload = Workload([call], resets, times_own_loop=True)
    return sampler.take_round(workload, Method("host", **settings))


@pytest.mark.parametrize(("sample_time_s", "least_s"), [(None, 2e-3), (0.05, 0.05)])
def test_the_loop_is_calibrated_to_the_sample_time(time, sample_time_s, least_s):
    one = timed(lambda: time.spend(30 * US), clock="host", sample_time_s=sample_time_s)
    assert one.samples_s == approx([30 * US] * 30)
    assert least_s <= one.loops * 30 * US < 1.5 * least_s
    assert (one.clock, one.cpu_timing, one.notes) == ("host", False, ())


def test_a_hiccup_does_not_end_the_calibration(time):
    count = itertools.count()
    one = timed(lambda: time.spend(0.01 if next(count) == 11 else 10 * US), clock="host")
    assert one.loops >= 200


def test_a_given_loop_count_is_kept(time):
    assert timed(lambda: time.spend(US), clock="host", loops=7).loops == 7


def test_quick_is_far_shorter(time):
    timed(lambda: time.spend(10 * US), clock="host", quick=True)
    assert time.now < 5e-3


def test_a_slow_call_is_cut_short(time):
    one = timed(lambda: time.spend(1), clock="host")
    assert (one.samples_s, codes(one)) == ((1, 1, 1), {"few_samples"})
    assert time.now <= 6


def test_reset_comes_untimed_before_every_call_of_its_copy(time):
    log = []

    def step(name, seconds):
        return lambda: (log.append(name), time.spend(seconds))

    calls, resets = [step(n, 100 * US) for n in "ab"], [step(n, 300 * US) for n in "AB"]
    one = timed(calls, resets, clock="host")
    assert (us(one), one.loops > 1) == (approx(100), True)
    assert "".join(log[::2]).lower() == "".join(log[1::2])
    assert log.count("a") == approx(log.count("b"), abs=2)


def test_a_costly_reset_limits_the_loop(time):
    one = timed(lambda: time.spend(US), [lambda: time.spend(0.01)], clock="host")
    assert (us(one), time.now < 2) == (approx(1), True)


def test_copies_rotate_even_with_one_call_a_sample(time):
    log = []
    timed([lambda n=n: (log.append(n), time.spend(US)) for n in range(3)], clock="host", loops=1)
    assert log[-30:] == [0, 1, 2] * 10


@pytest.mark.parametrize(("kernel_s", "expected"), [(US, set()), (50 * US, {"gpu_backlog"})])
def test_the_queue_is_drained_outside_the_timed_part(device, kernel_s, expected):
    workload = Workload([lambda: device.launch(kernel_s)])
    (one,) = prepare_on_host([workload], Method("host", loops=100), device.drain)(30)
    assert (us(one), codes(one)) == (approx(5), expected)
    assert device.log[-101:] == ["kernel"] * 100 + ["drain"]


def test_the_collector_is_paused_in_samples_and_restored_after_an_error():
    enabled = []

    def call():
        enabled.append(gc.isenabled())
        assert len(enabled) < 50, "enough"

    with pytest.raises(AssertionError, match="enough"):
        timed(call, clock="host")
    assert (enabled[-1], gc.isenabled()) == (False, True)


def test_launches_timed_after_the_profiler_are_labelled(time, monkeypatch):
    monkeypatch.setattr(sampler, "profiler_has_run", lambda: True)
    assert codes(timed(lambda: time.spend(30 * US), clock="host")) == {"after_profiler"}


def test_the_real_clock_states_its_loop_overhead():
    one = timed(lambda: sum(range(5000)), clock="host", samples=5)
    assert 0 < one.tick_s < one.floor_s + 1e-9 < min(one.samples_s)


class TestOwnLoop:
    def test_the_returned_seconds_are_divided_by_the_loops(self, time):
        one = own_loop(lambda loops: loops * 8e-9)
        assert (one.samples_s, one.notes) == (approx([8e-9] * 30), ())
        assert one.loops * 8e-9 >= 2e-3

    def test_a_slow_untimed_start_does_not_stop_the_calibration(self, time):
        one = own_loop(lambda loops: (time.spend(0.5), loops * US)[1])
        assert one.loops >= 2000

    def test_a_coarse_clock_gets_a_longer_loop(self):
        assert us(own_loop(lambda loops: loops // 1000 * 1e-3)) == approx(1, rel=0.35)

    @pytest.mark.parametrize("works", [True, False])
    def test_a_time_that_ignores_loops_is_that_of_one_loop(self, time, works):
        one = own_loop(lambda loops: (time.spend(works * loops * US), US)[1])
        assert (us(one), one.loops, codes(one)) == (approx(1), 1, {"loops_ignored"})

    @pytest.mark.parametrize("returned", [None, "1", True, -1.0, math.nan, math.inf, 10**400, 0])
    def test_anything_but_seconds_is_refused(self, returned):
        with pytest.raises(CannotTimeError, match="return the seconds"):
            own_loop(lambda loops: returned)


class TestWithoutAGpu:
    def test_auto_is_labelled_as_cpu_timing(self, no_gpu):
        assert sampler.resolve_clock("auto") == ("host", True)
        one = timed(list, clock="auto", quick=True)
        assert (one.clock, one.cpu_timing) == ("host", True)

    @pytest.mark.parametrize("clock", ["cuda", "cupti"])
    def test_the_gpu_clocks_say_why_not(self, no_gpu, clock):
        with pytest.raises(NoGpuError, match=f"the {clock} clock needs a GPU"):
            timed(list, clock=clock)
