"""A call that is heavy every tenth time: a tenth of the samples must be heavy, at any phase."""

import itertools
import statistics

import pytest
from pytest import approx

from tests.timing.fakes import US
from tests.timing.timed import codes, timed

every_phase = pytest.mark.parametrize("phase", range(10))


def uneven(light, heavy, phase):
    count = itertools.count(phase)
    return lambda: light() if next(count) % 10 else heavy()


def heavy_share(one):
    return statistics.fmean(sample > 2 * min(one.samples_s) for sample in one.samples_s)


@every_phase
@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_a_call_that_takes_longer_to_queue_is_kept(device, clock, phase):
    def launches(count):
        return lambda: [device.launch(4 * US) for _ in range(count)]

    one = timed(uneven(launches(1), launches(100), phase), clock=clock)
    assert (heavy_share(one), len(one.samples_s), codes(one)) == (approx(0.1), 30, set())


@every_phase
def test_a_call_that_synchronizes_is_kept_and_labelled(device, phase):
    def heavy():
        device.launch(200 * US)
        device.drain()

    one = timed(uneven(lambda: device.launch(4 * US), heavy, phase))
    assert (heavy_share(one), codes(one)) == (approx(0.1), {"includes_host_time"})


@every_phase
@pytest.mark.parametrize("clock", ["cuda", "host"])
def test_the_time_budget_ends_a_round_on_a_whole_ten(device, time, clock, phase):
    work = time.spend if clock == "host" else device.launch
    one = timed(uneven(lambda: work(0.15), lambda: work(2.0), phase), clock=clock)
    assert (heavy_share(one), codes(one)) == (approx(0.1), {"few_samples"})


@every_phase
@pytest.mark.parametrize("light_s", [10 * US, 700 * US, 2500 * US])
def test_the_host_clocks_mean_is_the_true_one(time, light_s, phase):
    call = uneven(lambda: time.spend(light_s), lambda: time.spend(11 * light_s), phase)
    assert statistics.fmean(timed(call, clock="host").samples_s) == approx(2 * light_s)


def test_a_stall_of_the_host_does_not_cost_the_gate(device, time):
    count = itertools.count()

    def call():
        time.spend({15: 1e-3, 25: 5e-3}.get(next(count), 0))
        device.launch(4 * US)

    one = timed(call, audited=False)
    assert (heavy_share(one), len(one.samples_s), codes(one)) == (0, 30, set())
