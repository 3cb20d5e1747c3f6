import itertools

import pytest
from pytest import approx

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit
from crucible_timer.timing.device import Activity, NoProfilerError, split_at_markers
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.workload import CannotTimeError, Workload
from tests.timing.fakes import US
from tests.timing.timed import codes, timed, us

SIDE = 13


def audit_of(call, clock="cuda"):
    return audit_call(Workload([call]), Method(clock))


def side_work(device, *, fork, join, main=True, seconds=200 * US, card=0):
    def call():
        if fork:
            device.fork(SIDE)
        device.launch(seconds, "side_kernel", SIDE, card)
        if main:
            device.launch(5 * US)
        if join:
            device.join(SIDE, card)

    return call


@pytest.mark.parametrize("new_driver", [True, False])
@pytest.mark.parametrize("fork", [True, False])
def test_an_unjoined_stream_is_refused_by_name(device, fork, new_driver):
    device.can_hold_all_streams = new_driver
    with pytest.raises(CannotTimeError, match=r"side_kernel runs on stream 13.*wait_stream"):
        audit_of(side_work(device, fork=fork, join=False))


@pytest.mark.parametrize("new_driver", [True, False])
@pytest.mark.parametrize("micros", [1, 200])
@pytest.mark.parametrize("fork", [True, False])
def test_work_that_is_all_on_one_other_stream_is_timed_there(device, fork, micros, new_driver):
    device.can_hold_all_streams = new_driver
    one = timed(side_work(device, fork=fork, join=False, main=False, seconds=micros * US))
    assert (us(one), codes(one), device.stream) == (approx(micros + 2.4), set(), 7)


def test_a_call_that_takes_a_new_stream_each_time_is_refused(device):
    streams = itertools.count(SIDE)
    with pytest.raises(CannotTimeError, match="never joined"):
        audit_of(lambda: device.launch(US, stream=next(streams)))


@pytest.mark.parametrize("clock", ["cuda", "cupti"])
@pytest.mark.parametrize("main", [True, False])
@pytest.mark.parametrize("fork", [True, False])
def test_a_joined_stream_is_timed_in_full(device, fork, main, clock):
    one = timed(side_work(device, fork=fork, join=True, main=main), clock=clock)
    assert (us(one), codes(one)) == (approx(201.3, abs=1.4), set())


def test_a_stall_during_the_audit_does_not_hide_an_unforked_stream(device, time):
    tracing, stalls = device.tracing, []

    def slow_start():
        stalls.append(0.02)
        return tracing()

    device.tracing = slow_start
    work = side_work(device, fork=False, join=True)
    assert audit_of(lambda: (time.spend(stalls.pop() if stalls else 0), work())).hold_all_streams


@pytest.mark.parametrize("card", [0, 1])
def test_joined_work_that_cannot_be_held_is_timed_ungated(device, card):
    device.can_hold_all_streams = card == 1
    one = timed(side_work(device, fork=False, join=True, card=card))
    assert (us(one), codes(one)) == (approx(207.4), {"includes_host_time"})


@pytest.mark.parametrize("main", [True, False])
def test_work_on_another_card_is_refused_by_name(device, main):
    with pytest.raises(CannotTimeError, match="cuda:1"):
        audit_of(side_work(device, fork=False, join=False, main=main, card=1))


def test_a_call_that_leaves_another_stream_current_is_refused(device):
    def call():
        device.stream += 1
        device.launch(US)

    with pytest.raises(CannotTimeError, match="Switch back"):
        audit_of(call)


@pytest.mark.parametrize("audited", [True, False])
@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_a_memoised_result_is_no_gpu_work(device, clock, audited):
    results = []
    with pytest.raises(CannotTimeError, match="no GPU work"):
        timed(lambda: results or results.append(device.launch(US)), clock=clock, audited=audited)


def test_an_empty_kernel_is_work(device):
    assert us(timed(lambda: device.launch(0), audited=False)) == approx(2.4)


def test_only_short_small_calls_that_follow_the_stream_are_spread(device):
    def hungry():
        device.reserved += 1 << 30
        device.launch(US)

    def choosy():
        assert device.stream == 7
        device.launch(US)

    def tiny_with_a_workspace():
        device.reserved += (100 << 20) * (device.stream != 7) * (not device.reserved)
        device.launch(US)

    assert audit_of(lambda: device.launch(US)).spare_streams == 30
    assert audit_of(lambda: device.launch(20 * US)).spare_streams == 8
    assert audit_of(tiny_with_a_workspace).spare_streams == 8
    for call in (lambda: device.launch(US, stream=7), lambda: device.launch(4e-4), hungry, choosy):
        assert audit_of(call) == Audit(saw_work=True)
    assert audit_of(lambda: device.launch(0.01)) == Audit(saw_work=True, is_long=True)


class TestWithoutCupti:
    @pytest.fixture(autouse=True)
    def _no_profiler(self, device):
        device.has_profiler = False

    def test_the_result_says_so(self, device):
        one = timed(side_work(device, fork=True, join=True))
        assert (us(one), codes(one)) == (approx(202.4), {"not_audited"})

    def test_a_call_that_synchronizes_passes(self, device):
        one = timed(lambda: (device.launch(US), device.drain()))
        assert codes(one) == {"not_audited", "includes_host_time"}

    def test_long_stray_work_is_still_refused(self, device):
        with pytest.raises(CannotTimeError, match="another stream"):
            audit_of(side_work(device, fork=True, join=False))

    def test_no_work_is_still_refused(self):
        with pytest.raises(CannotTimeError, match="no GPU work"):
            audit_of(lambda: None)


def test_the_host_clock_makes_no_call():
    assert audit_of(lambda: 1 / 0, "host") == Audit()


def test_a_trace_is_split_by_stream_and_not_by_name():
    mark, work, flush = (Activity("spin", 0, stream, 0, 1) for stream in (20, 7, 8))
    launched = [mark, flush, mark, work, work, mark, flush, mark, mark, flush]
    assert split_at_markers(launched, 2) == [[work, work], []]
    for damaged in ([], launched[:-2]):
        with pytest.raises(NoProfilerError):
            split_at_markers(damaged, 2)


def test_a_call_known_to_wait_for_the_card_is_not_gated_again_in_each_round(device):
    waiting = Workload([lambda: (device.launch(US), device.drain())])
    assert audit_call(waiting, Method("cuda"), waits=True).escapes_gate
    # It may only have been too slow under the profiler.
    assert not audit_call(waiting, Method("cuda")).escapes_gate
    held = Workload([lambda: device.launch(US)])
    assert not audit_call(held, Method("cuda"), waits=True).escapes_gate
