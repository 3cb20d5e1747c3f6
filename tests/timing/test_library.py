import random
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

import crucible_timer
from crucible_timer import CannotTimeError, compare, measure
from tests.timing.fakes import FLOOR_S, US


@pytest.fixture
def kernel(device):
    """Makes a call that the events read as the given microseconds, give or take the noise."""
    noise = random.Random(1)
    return lambda us, spread=0.0: lambda: device.launch(us * US * noise.gauss(1, spread) - FLOOR_S)


def test_measure(device, kernel):
    timing = measure(kernel(50, 0.01))
    assert 0.049 < timing.ci95_lo_ms < timing.median_ms < timing.ci95_hi_ms < 0.051
    assert (timing.n, timing.tier.value, timing.is_performance_valid) == (30, "B", True)
    assert (timing.clock, timing.notes) == ("cuda", ())
    assert device.log.count("kernel") > 230


def test_an_interval_is_at_least_a_tick_wide(kernel):
    timing = measure(kernel(50))
    assert timing.ci95_hi_ms - timing.ci95_lo_ms == approx(32e-6)
    assert str(timing) == "50.00 µs (49.98 µs to 50.02 µs), n = 30, cuda clock, tier B"


def test_a_slow_call_still_gets_enough_samples_for_an_interval(kernel):
    timing = measure(kernel(1e6))
    assert (timing.n, timing.is_performance_valid) == (6, True)
    assert not measure(kernel(50), samples=5).is_performance_valid


def test_compare(kernel):
    result = compare(kernel(50, 0.01), kernel(100, 0.01))
    assert 1.96 < result.speedup_ci_lo < result.speedup < result.speedup_ci_hi < 2.04
    assert result.speedup == result.baseline.median_ms / result.candidate.median_ms
    assert (result.tier.value, result.is_performance_valid) == ("B", True)


def test_the_baseline_is_timed_afresh_and_drift_cancels(device, time):
    def drifting():
        device.launch(100 * US * (1 + time.now))

    first, second = (compare(drifting, drifting) for _ in range(2))
    assert second.baseline.median_ms > 1.03 * first.baseline.median_ms
    assert second.speedup == approx(1, abs=0.001)


def test_a_call_compared_with_itself_holds_one(kernel, monkeypatch):
    monkeypatch.setattr("crucible_timer.library._WARMUPS", 1)
    call = kernel(50, 0.03)
    results = [compare(call, call) for _ in range(100)]
    assert sum(one.speedup_ci_lo <= 1 <= one.speedup_ci_hi for one in results) >= 90
    assert sum(one.speedup for one in results) / 100 == approx(1, abs=0.005)


def test_tier_c_is_not_valid(kernel, nvml):
    nvml.reasons = 0x40
    result = compare(kernel(50), kernel(100))
    assert (result.tier.value, result.is_performance_valid) == ("C", False)


def test_what_the_audit_refuses_is_refused(device, kernel):
    with pytest.raises(CannotTimeError, match="no GPU work"):
        measure(lambda: None)
    with pytest.raises(CannotTimeError, match="stream 13"):
        compare(kernel(50), lambda: [device.launch(US), device.launch(50 * US, stream=13)])


def test_without_a_gpu_it_says_cpu_timing(no_gpu):
    result = compare(lambda: sum(range(100)), lambda: sum(range(10_000)))
    assert (result.speedup_ci_lo > 2, result.candidate.clock) == (True, "host")
    assert "CPU timing" in str(result)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"lambda: kernel\(x\).*given a list"):
        measure([1])
    with pytest.raises(ValueError, match="l2 is 'cold', but must be one of 'flush', 'warm'"):
        measure(list, l2="cold")
    with pytest.raises(ValueError, match="samples is 0"):
        compare(list, list, samples=0)


def test_the_public_names():
    assert all(callable(getattr(crucible_timer, name)) for name in crucible_timer.__all__)
    assert not hasattr(crucible_timer, "take_round")


def test_the_workers_side_needs_only_the_standard_library():
    code = """
import sys
before = set(sys.modules)
import crucible_timer
from crucible_timer.timing import sampler, state, workload
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.sampling import audit
from crucible_timer.timing import context
from crucible_timer.timing.sampling import plausibility
from crucible_timer.timing.sampling import tiers
from crucible_timer.model.case import Method
work, method = workload.Workload([list]), Method("host", quick=True)
sampler.take_round(work, method, audit.audit_call(work, method))
runtime.drain(), runtime.release_memory(), state.global_state(), context.describe_context()
loaded = {name.split(".")[0] for name in set(sys.modules) - before}
print(*(loaded - sys.stdlib_module_names) & {"torch", "numpy", "scipy", "asv", "triton", "typer"})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []


class TestTheFixture:
    def test_faster(self, crucible, kernel):
        assert crucible.assert_faster(kernel(50), kernel(100), by=1.9).speedup == approx(2)
        with pytest.raises(AssertionError, match=r"not shown to be over 2\.1× as fast"):
            crucible.assert_faster(kernel(50), kernel(100), by=2.1)
        with pytest.raises(AssertionError):
            crucible.assert_faster(kernel(99), kernel(100))

    def test_not_slower(self, crucible, kernel):
        crucible.assert_not_slower(kernel(101), kernel(100))
        crucible.assert_not_slower(kernel(105), kernel(100), tolerance=0.1)
        with pytest.raises(AssertionError, match="slower by more than 2%"):
            crucible.assert_not_slower(kernel(105), kernel(100))

    def test_tier_c_skips(self, crucible, kernel, nvml):
        nvml.reasons = 0x80
        with pytest.raises(pytest.skip.Exception, match="tier C"):
            crucible.assert_faster(kernel(100), kernel(50))

    def test_a_gpu_clock_without_a_gpu_skips(self, crucible, no_gpu):
        with pytest.raises(pytest.skip.Exception, match="needs a GPU"):
            crucible.assert_faster(list, list, clock="cuda")

    def test_a_bound_in_the_wrong_unit_is_refused(self, crucible):
        with pytest.raises(ValueError, match="speedup of 1 or more"):
            crucible.assert_faster(list, list, by=0.1)
        with pytest.raises(ValueError, match="fraction"):
            crucible.assert_not_slower(list, list, tolerance=5)


def test_the_plugin_loads_nothing_heavy_and_its_marker_skips(tmp_path, monkeypatch):
    (tmp_path / "test_user.py").write_text("""
import sys, pytest

def test_plain():
    assert not {"torch", "numpy", "crucible_timer.library"} & set(sys.modules)

@pytest.mark.gpu
def test_marked():
    assert False
""")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "crucible_timer.pytest_plugin", "-rs"]
    done = subprocess.run(
        [*command, "--strict-markers"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 passed, 1 skipped" in done.stdout
    assert "needs a CUDA GPU" in done.stdout


def test_numpy_may_count_the_samples(kernel):
    assert compare(kernel(50), kernel(50), samples=np.int64(7)).candidate.n == 7


def test_a_function_whose_call_runs_nothing_is_refused():
    async def coroutine():
        pass

    def generator():
        yield

    for lazy in (coroutine, generator):
        with pytest.raises(TypeError, match="runs none of its body"):
            measure(lazy, clock="host")
