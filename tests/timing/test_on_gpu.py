"""The timer on a real GPU. The oracles are a spin of known length, and CUPTI."""

import ctypes
import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest

import crucible_timer
from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Tier
from crucible_timer.timing import sampler
from crucible_timer.timing.context import describe_context
from crucible_timer.timing.cuda import driver
from crucible_timer.timing.cuda.telemetry import _PROCESS_LIST_LIFE_S
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.sampling.plausibility import bandwidth_note
from crucible_timer.timing.sampling.tiers import combine
from crucible_timer.timing.workload import CannotTimeError, Workload
from tests.timing.timed import codes, timed, us

pytestmark = pytest.mark.gpu

SPIN_US = 100


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def reference_us():
    from measurements.timers_each import reference_s

    return lambda call: reference_s(call) * 1e6


@pytest.fixture(scope="module")
def spin(torch):
    """A kernel that lasts the given microseconds at the GPU's working clock."""
    start, end = torch.cuda.Event(True), torch.cuda.Event(True)
    torch.cuda._sleep(10**8)
    start.record()
    torch.cuda._sleep(10**8)
    end.record()
    end.synchronize()
    cycles_per_us = 10**5 / start.elapsed_time(end)
    return lambda us=SPIN_US: torch.cuda._sleep(int(us * cycles_per_us))


def near(expected_us):
    return pytest.approx(expected_us, abs=5, rel=0.05)


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_spin_reads_its_length_plus_the_floor(spin):
    one = timed(spin)
    assert us(one) - one.floor_s * 1e6 == pytest.approx(SPIN_US, abs=1.5)
    assert (len(one.samples_s), codes(one)) == (30, set())
    assert one.tier is not Tier.C
    assert one.telemetry.sm_clock_min_mhz > 500


def test_the_cupti_clock_has_no_floor(torch, reference_us):
    x = torch.ones(1 << 20, device="cuda")
    one = timed(x.neg, clock="cupti")
    assert us(one) == pytest.approx(reference_us(x.neg), abs=0.5)


@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_python_before_and_between_kernels_is_not_timed(spin, clock):
    def call():
        for _ in range(2):
            time.sleep(500e-6)
            spin(10)

    one = timed(call, clock=clock)
    assert (us(one), codes(one)) == (near(22), set())


def test_small_inputs_read_cold_unless_asked(torch):
    x = torch.ones(1 << 21, device="cuda")
    cold, warm = (timed(x.neg, clock="cupti", l2=l2) for l2 in ("flush", "warm"))
    assert us(cold) > 1.2 * us(warm)
    assert codes(warm) == {"warm_l2"}


def test_reset_restores_the_input_and_is_not_timed(torch, spin):
    x = torch.zeros(8, device="cuda")

    def reset():
        x.zero_()
        spin(300)

    assert us(timed(lambda: x.add_(1), [reset])) < 10
    assert x[0].item() == 1


@pytest.mark.parametrize("wait", ["item", "cpu", "synchronize"])
def test_a_call_that_synchronizes_is_labelled(torch, spin, wait):
    x = torch.ones(1, device="cuda")
    waits = {"item": x.item, "cpu": x.cpu, "synchronize": torch.cuda.synchronize}
    one = timed(lambda: (spin(), waits[wait]()))
    assert SPIN_US < us(one) < 4 * SPIN_US
    assert codes(one) == {"includes_host_time"}


def test_more_launches_than_the_queue_holds_do_not_hang(spin):
    assert us(timed(lambda: [spin(5) for _ in range(3000)], samples=3)) > 15_000


def test_tuning_on_the_first_calls_is_in_no_sample(torch, spin):
    calls = iter(range(10**6))

    def call():
        if next(calls) in (0, 1, 2, 25):
            spin(30_000)
            torch.cuda.synchronize()
        spin()

    one = sampler.take_round(Workload([call]), Method("cuda"))
    assert max(one.samples_s) * 1e6 == near(SPIN_US + 4)
    assert codes(one) <= {"few_samples"}  # the gate stays long after the late call


def on_side_stream(torch, spin, *, fork, join, length_us=SPIN_US, main_us=None):
    side = torch.cuda.Stream()

    def call():
        if fork:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            spin(length_us)
        if main_us is not None:
            spin(main_us)
        if join:
            torch.cuda.current_stream().wait_stream(side)

    return call


@pytest.mark.parametrize("fork", [True, False])
@pytest.mark.parametrize(("length_us", "main_us"), [(100, None), (100, 5), (2, None)])
def test_an_unjoined_stream_is_refused(torch, spin, fork, length_us, main_us):
    """Even with all its work there: here torch's profiler holds CUPTI, which would find it."""
    for _ in range(10):  # streams share the hardware's queues, each in its own way
        call = on_side_stream(
            torch, spin, fork=fork, join=False, length_us=length_us, main_us=main_us
        )
        with pytest.raises(CannotTimeError, match=r"stream \d+ of cuda:0"):
            timed(call)


@pytest.mark.parametrize("fork", [True, False])
@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_a_joined_stream_is_timed_in_full(torch, spin, fork, clock):
    for _ in range(10):
        one = timed(on_side_stream(torch, spin, fork=fork, join=True, main_us=5), clock=clock)
        assert SPIN_US <= us(one) < SPIN_US + 20
        assert codes(one) == set()


def test_an_older_driver_times_an_unforked_stream_ungated(torch, spin, monkeypatch):
    monkeypatch.setattr(sampler.open_device(), "can_hold_all_streams", False)
    one = timed(on_side_stream(torch, spin, fork=False, join=True))
    assert (us(one) >= SPIN_US, codes(one)) == (True, {"includes_host_time"})


def test_without_cupti_the_host_still_finds_the_worst(torch, spin):
    stray = on_side_stream(torch, spin, fork=True, join=False, length_us=1000, main_us=5)
    with torch.autograd.profiler.profile():
        assert codes(timed(spin)) == {"not_audited"}
        with pytest.raises(CannotTimeError, match="another stream"):
            timed(stray)
        with pytest.raises(CannotTimeError, match="no GPU work"):
            timed(lambda: None)


@pytest.mark.parametrize("clock", ["cuda", "cupti"])
def test_no_gpu_work_is_refused_with_and_without_the_audit(torch, clock):
    call = torch.ones(100).sum
    with pytest.raises(CannotTimeError, match="no GPU work"):
        timed(call, clock=clock)
    with pytest.raises(CannotTimeError, match="no GPU work"):
        sampler.take_round(Workload([call]), Method(clock))


def test_only_an_impossible_bandwidth_draws_a_warning(torch):
    x = torch.ones(1 << 27, device="cuda")
    seconds, context = us(timed(x.neg)) / 1e6, describe_context()
    assert bandwidth_note(seconds, 2 * x.nbytes, context, "flush") is None
    assert bandwidth_note(seconds, 4 * x.nbytes, context, "flush")


@pytest.mark.parametrize("side", [4096, 8192, 16384, 32768])
def test_heavy_matmuls_get_a_verdict(torch, side):
    a = torch.randn(side, side, device="cuda", dtype=torch.float16)
    tier, clocks = combine([timed(lambda: a @ a) for _ in range(2)])
    assert tier is not Tier.C, clocks


def test_counted_cycles_give_the_clock_of_a_spin_and_of_an_idle_card(torch):
    cycles = 10**7
    one = timed(lambda: torch.cuda._sleep(cycles))
    assert one.sm_clock_mean_mhz == pytest.approx(cycles / us(one), rel=0.01)
    counter = sampler.open_device().cycle_counter
    counter.start()
    time.sleep(0.01)
    counter.stop()
    assert counter.clock_mhz() == pytest.approx(cycles / us(one), rel=0.02)


def test_another_process_on_the_card_is_named(spin):
    holder = (
        "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuInit(0); "
        "cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder], **pipes) as other:
        other.stdout.readline()
        time.sleep(_PROCESS_LIST_LIFE_S)
        one = timed(spin)
        other.communicate(b"\n")
    time.sleep(_PROCESS_LIST_LIFE_S)
    assert (codes(one), codes(timed(spin))) == ({"shared_card"}, set())


def test_lines_pinned_in_l2_are_flushed_too(torch):
    cuda = pytest.importorskip("cuda.bindings.driver")
    x = torch.ones(1 << 22, device="cuda")
    limit = cuda.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE
    _, limit_before = cuda.cuCtxGetLimit(limit)
    stream = torch.cuda.ExternalStream(driver.create_stream())
    workload, method = Workload([x.sum]), Method("cupti")
    policy = cuda.CUstreamAttrValue()
    window = policy.accessPolicyWindow
    window.base_ptr, window.num_bytes, window.hitRatio = x.data_ptr(), x.nbytes, 1.0
    window.hitProp = cuda.CUaccessProperty.CU_ACCESS_PROPERTY_PERSISTING
    window.missProp = cuda.CUaccessProperty.CU_ACCESS_PROPERTY_STREAMING
    attribute = cuda.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
    torch.cuda.synchronize()
    try:
        assert cuda.cuCtxSetLimit(limit, x.nbytes) == (0,)
        with torch.cuda.stream(stream):
            cold = sampler.take_round(workload, method)
            assert cuda.cuStreamSetAttribute(stream.cuda_stream, attribute, policy) == (0,)
            pinned = sampler.take_round(workload, method)
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(driver, "release_persisting_lines", lambda: None)
                left_pinned = sampler.take_round(workload, method)
    finally:
        cuda.cuCtxResetPersistingL2Cache()
        cuda.cuCtxSetLimit(limit, limit_before)
    assert abs(us(pinned) - us(cold)) < (us(cold) - us(left_pinned)) / 2


def test_a_slow_call_is_cut_short(spin):
    calls = []
    workload = Workload([lambda: calls.append(spin(400_000))])
    one = sampler.take_round(workload, Method("cuda"))
    assert (us(one), codes(one)) == (near(400_000), {"few_samples"})
    assert len(calls) <= 6


def test_an_illegal_address_raises_cudas_message_and_state_is_stable():
    assert "illegal memory access" in python("""
import ctypes, torch
from crucible_timer.timing import sampler, state
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.sampling import audit
from crucible_timer.model.case import Method
from crucible_timer.timing.workload import Workload
before = state.global_state()
assert not torch.cuda.is_initialized()
x = torch.ones(64, 64, device="cuda")
for clock in ("cuda", "cupti", "host"):
    work, method = Workload([lambda: x @ x]), Method(clock, samples=3)
    sampler.take_round(work, method, audit.audit_call(work, method))
after = state.global_state()
assert after == before, {k: (before[k], after[k]) for k in after if after[k] != before[k]}
storage = torch._C._construct_storage_from_data_pointer(1 << 20, x.device, 1024)
wild = x.new_empty(0).set_(storage)
try:
    sampler.take_round(Workload([wild.neg_]), Method("cuda"))
except RuntimeError:
    try:
        runtime.drain()
    except RuntimeError as error:
        print(error)
""")


def test_a_graph_replay_is_timed_in_full(torch, spin):
    branched = on_side_stream(torch, spin, fork=True, join=True, main_us=20)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        spin(50)
        branched()
    for clock in ("cuda", "cupti"):
        one = timed(graph.replay, clock=clock)
        assert (us(one), codes(one)) == (near(SPIN_US + 55), set())


def ordinary_calls(torch):
    x = torch.randn(2048, 2048, device="cuda", requires_grad=True)
    data, copy = x.detach(), torch.empty_like(x)
    pinned = torch.ones(1 << 20).pin_memory()
    loss = (x @ x).sum()
    images = torch.randn(16, 64, 56, 56, device="cuda")
    conv = torch.nn.Conv2d(64, 64, 3, device="cuda")
    compiled = torch.compile(lambda t: (t.sin() + 1).sum(0))
    graphed = torch.compile(lambda t: (t.cos() + 1).sum(0), mode="reduce-overhead")
    return {
        "forward and backward": lambda: torch.autograd.grad((x * x).sum(), x),
        "backward alone": lambda: loss.backward(retain_graph=True),
        "convolution": lambda: conv(images),
        "copy": lambda: copy.copy_(data),
        "upload": lambda: pinned.to("cuda", non_blocking=True),
        "compiled": lambda: compiled(data),
        "compiled to a graph": lambda: graphed(data),
    }


@pytest.mark.parametrize(
    "name",
    [
        "forward and backward",
        "backward alone",
        "convolution",
        "copy",
        "upload",
        "compiled",
        "compiled to a graph",
    ],
)
def test_ordinary_torch_code_passes_and_is_timed_in_full(torch, reference_us, name):
    call = ordinary_calls(torch)[name]
    one = timed(call)
    assert codes(one) == set()
    # Handing over to the copy engine and back adds to the floor.
    slack_us = 25 if name == "upload" else 8
    assert us(one) == pytest.approx(reference_us(call), abs=slack_us, rel=0.1)


def test_a_raw_launch_on_the_default_stream_stays_there(torch):
    x = torch.empty(1 << 26, dtype=torch.uint8, device="cuda")
    fill = ctypes.CDLL("libcuda.so.1").cuMemsetD8Async
    arguments = ctypes.c_uint64(x.data_ptr()), 1, ctypes.c_size_t(x.nbytes), None
    audit = audit_call(Workload([lambda: fill(*arguments)]), Method("cuda"))
    assert audit == Audit(saw_work=True)
    assert audit_call(Workload([x.zero_]), Method("cuda")) == replace(audit, spare_streams=8)


def test_the_card_is_named_as_torch_sees_it_and_can_be_hidden(torch):
    context = describe_context()
    assert context.gpu == torch.cuda.get_device_name(0)
    assert context.card == f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    assert context.driver
    code = (
        "import sys; from crucible_timer.timing.context import describe_context as d; "
        "print(d().card, 'torch' in sys.modules)"
    )
    assert python(code, CUDA_VISIBLE_DEVICES=context.card) == f"{context.card} False"
    assert python(code, CUDA_VISIBLE_DEVICES="") == "None False"


def test_the_host_clock_says_when_the_gpu_falls_behind(spin):
    timed(spin, clock="cupti", samples=1)
    assert codes(timed(spin, clock="host", samples=5)) == {"gpu_backlog", "after_profiler"}
    assert codes(timed(lambda: spin(0), clock="host", samples=5)) == {"after_profiler"}


def test_compare_sees_five_percent(spin, crucible):
    result = crucible.assert_faster(lambda: spin(100), lambda: spin(105))
    assert result.speedup == pytest.approx(1.049, abs=0.005)
    assert crucible_timer.measure(spin).median_ms * 1e3 == near(SPIN_US)


def test_the_probe_measures_the_card():
    code = (
        "import sys; sys.argv[1:] = ['probe', '--quick', '--json']; import crucible_timer.cli as c"
    )
    found = json.loads(python(f"{code}; c.main()"))
    assert 0.6 < found["bandwidth_gb_per_s"] / found["peak_bandwidth_gb_per_s"] < 1
    assert 0.5 < found["event_floor_us"] < 10
    assert (found["tier"] in "AB", found["clock_lock_applied"]) == (True, False)
