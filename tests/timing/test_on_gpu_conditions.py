"""The tick, the clock's setting and uneven calls, on a real GPU. `-s` shows what was measured."""

import itertools
import statistics
import time

import pytest

from crucible_timer.timing import sampler
from crucible_timer.timing.context import describe_context, with_clock_setting
from crucible_timer.timing.cuda import driver, runtime, telemetry
from crucible_timer.timing.cuda.tick import tick_of
from tests.timing.timed import codes, timed, us

pytestmark = pytest.mark.gpu

LIGHT_CYCLES = 40_000  # about 20 µs


@pytest.fixture(scope="module")
def torch():
    import torch

    torch.ones(1, device="cuda")
    return torch


def test_the_tick_is_the_same_each_time_and_the_samples_lie_on_it(torch):
    one = timed(lambda: torch.cuda._sleep(LIGHT_CYCLES), audited=False)
    device, began = sampler.open_device(), time.perf_counter()
    ticks_ns = [round(tick_of.__wrapped__(device) * 1e9) for _ in range(50)]
    cost_ms = (time.perf_counter() - began) / len(ticks_ns) * 1e3
    samples_ns = [round(sample_s * 1e9) for sample_s in one.samples_s]
    print(f"ticks {ticks_ns} ns, {cost_ms:.1f} ms each; samples {sorted(samples_ns)} ns")
    assert set(ticks_ns) == {round(one.tick_s * 1e9)}
    if torch.cuda.get_device_capability() == (9, 0):
        assert ticks_ns[0] == 32
        assert all(sample_ns % 32 == 0 for sample_ns in samples_ns)


def test_the_clocks_setting_reads_the_same_after_rest_and_after_load(torch):
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    context, settings = describe_context(), []
    for before in (
        lambda: time.sleep(1),
        lambda: [(square @ square).shape for _ in range(200)],
    ) * 2:
        before()
        runtime.drain()
        telemetry.monitor_of.cache_clear()  # as in a new worker
        one = timed(lambda: torch.cuda._sleep(LIGHT_CYCLES), audited=False)
        settings.append(with_clock_setting(context, [one]).versions.get("SM clock"))
        print(f"{settings[-1]}: tier {one.tier}, {one.telemetry}")
    print(f"rated boost clock: {telemetry.monitor_of(context.card)._boost_clock_mhz} MHz")
    assert len(set(settings) - {None}) == 1


def test_the_timed_device_is_the_one_described(torch):
    index = runtime.timed_device_index()
    context = describe_context(index)
    print(f"cuda:{index} is {context.gpu}, {context.card}; in use: {driver.devices_in_use()}")
    assert (index, context.card) == (torch.cuda.current_device(), sampler.open_device().uuid)
    assert context.card[4:] == str(torch.cuda.get_device_properties(index).uuid)
    assert index in driver.devices_in_use()
    assert telemetry.monitor_of(context.card).sm_clock_mhz()


@pytest.mark.parametrize("heavy", ["one long kernel", "many launches", "synchronizes"])
def test_every_tenth_call_is_in_the_samples(torch, heavy):
    def heavy_call():
        launches = 200 if heavy == "many launches" else 1
        for _ in range(launches):
            torch.cuda._sleep(200 * LIGHT_CYCLES // launches)
        if heavy == "synchronizes":
            torch.cuda.synchronize()

    count = itertools.count(1)

    def call():
        return torch.cuda._sleep(LIGHT_CYCLES) if next(count) % 10 else heavy_call()

    began = time.perf_counter()
    one = timed(call, audited=False)
    is_heavy = [sample_s * 1e6 > 40 * us(one) for sample_s in one.samples_s]
    print(
        f"{heavy}: {sum(is_heavy)} of {len(is_heavy)} heavy, median {us(one):.1f} µs, mean "
        f"{statistics.fmean(one.samples_s) * 1e6:.1f} µs, {codes(one)}, {next(count)} calls "
        f"in {time.perf_counter() - began:.2f} s"
    )
    assert 10 * sum(is_heavy) == len(is_heavy)
    assert ("includes_host_time" in codes(one)) == (heavy == "synchronizes")
