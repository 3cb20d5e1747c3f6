"""Each kernel library's helper makes a case, and gives back what the real one would."""

import subprocess
import sys
import textwrap

import pytest
import torch._inductor.runtime.benchmarking  # noqa: F401  (once, and not in each fork)
import triton.testing

from tests.scripts.folders import Calling, listed

# The libraries that are too large to install, with the parameters that the table reads, in their
# places. From TileLang 0.1.16, FlashInfer 0.7.8, DeepGEMM, CuTe DSL 4.9.1 and CuPy 14.3.
FLASHINFER = """
def bench_gpu_time%s(
    fn, dry_run_iters=None, repeat_iters=None, *, input_args=(), input_kwargs=None,
    cold_l2_cache=True,
): return "real"
"""
KINETO = """
def bench_kineto(
    fn, kernel_names, num_tests=30, suppress_kineto_output=False, trace_path=None, flush_l2=True
): return "real"
"""
STAND_INS = {
    "tilelang/profiler/__init__.py": "from tilelang.profiler.bench import do_bench",
    "tilelang/profiler/bench.py": """
        def do_bench(
            fn, warmup=25, rep=100, _n_warmup=0, _n_repeat=0, quantiles=None, backend="event",
            return_mode="mean",
        ): return "real"
    """,
    "tilelang/autotuner/tuner.py": """
        from tilelang.profiler import do_bench
        def run(fn): return do_bench(fn)
    """,
    "flashinfer/testing/__init__.py": "from .utils import *",
    "flashinfer/testing/utils.py": KINETO
    + "".join(FLASHINFER % way for way in ("", "_with_cupti", "_with_cudagraph")),
    "deep_gemm/testing/__init__.py": "from .bench import *",
    "deep_gemm/testing/bench.py": KINETO + "def bench(fn, num_warmups=5): return 'real'",
    "cutlass/testing.py": """
        class JitArguments:
            def __init__(self, *args, **kwargs): self.args, self.kwargs = args, kwargs
        def benchmark(
            callable, *, stream=None, kernel_arguments=None, workspace_generator=None,
            workspace_count=1,
        ): return "real"
    """,
    "cutlass/cute/testing.py": "from cutlass.testing import *",
    "cupy/__init__.py": "class cuda: get_device_id = lambda: 0",
    "cupyx/profiler/__init__.py": "from cupyx.profiler._time import benchmark",
    "cupyx/profiler/_time.py": """
        import cupy, numpy
        class _PerfCaseResult:
            def __init__(self, name, ts, devices):
                self.name, self.cpu_times, self.gpu_times = name, ts[0], ts[1:]
        def benchmark(func, args=(), kwargs={}, n_repeat=10000, *, name=None, devices=None): pass
    """,
}
SCRIPT = """
import numpy
from %s import *
def kernel(size=7, scale=2): calls.append(size * scale)
calls = []
got = %s
assert calls == [14, 14], calls
expected = %s
assert type(got) is type(expected) and numpy.shape(got) == numpy.shape(expected), got
assert numpy.allclose(got, expected, rtol=1e-3, atol=0), got
"""
INDUCTOR = "torch._inductor.runtime.benchmarking"
ON_A_CALL_OF_100_US = [
    ("triton.testing", "do_bench_proton(kernel, quantiles=[0.5, 0.8])", [0.1] * 2),
    ("triton.testing", "do_bench_cudagraph_proton(kernel, return_mode='all')", [0.1] * 10),
    (INDUCTOR, "benchmarker.benchmark(kernel, (2,), {'scale': 7})", 0.1),
    (INDUCTOR, "benchmarker.benchmark_cpu(kernel)", 0.1),
    (INDUCTOR, "InductorBenchmarker().benchmark_gpu(kernel, return_mode='all')", [0.1] * 10),
    (INDUCTOR, "TritonBenchmarker().benchmark_gpu(kernel, quantiles=[0.5, 0.8])", 0.1),
    ("torch._inductor.utils", "do_bench_using_profiling(kernel)", 0.1),
    ("tilelang.profiler", "do_bench(kernel, quantiles=[0.5, 0.8])", [0.1] * 2),
    ("tilelang.profiler", "do_bench(kernel, quantiles=[0.5, 0.8], backend='cupti')", 0.1),
    ("flashinfer.testing", "bench_gpu_time(kernel, 1, 3, input_args=(14, 1))", [0.1] * 3),
    ("flashinfer.testing", "bench_gpu_time_with_cupti(kernel)", [0.1] * 10),
    ("flashinfer.testing", "bench_kineto(kernel, 'gemm')", 1e-4),
    ("deep_gemm.testing", "bench_kineto(kernel, ('gemm', 'reduce'))", (1e-4, 1e-4)),
    ("deep_gemm.testing", "bench(kernel)", 1e-4),
    ("cutlass.testing", "benchmark(kernel, kernel_arguments=JitArguments(2, scale=7))", 100.0),
    ("cutlass.cute.testing", "benchmark(kernel, workspace_generator=JitArguments)", 100.0),
    ("cupyx.profiler", "benchmark(kernel, (14, 1), n_repeat=2).gpu_times.tolist()", [[1e-4] * 2]),
]


def run(root, script):
    for name in STAND_INS:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        for folder in (root / name).relative_to(root).parents[:-1]:
            (root / folder / "__init__.py").touch()
    return listed(root, script, files=STAND_INS, listener=Calling)[::2]


@pytest.mark.parametrize(("module", "call", "expected"), ON_A_CALL_OF_100_US)
def test_a_helper_gives_its_own_type_unit_and_shape(tmp_path, module, call, expected):
    if "proton" in call and not hasattr(triton.testing, "do_bench_proton"):
        pytest.skip("this Triton has no such helper")
    assert run(tmp_path, SCRIPT % (module, call, expected)) == (["bench.got"], None)


def test_a_helper_that_is_told_not_to_flush_is_timed_warm(tmp_path):
    script = """
        from deep_gemm.testing import bench_kineto
        from flashinfer.testing import bench_gpu_time
        a = bench_kineto(int, "gemm", flush_l2=False)
        b = bench_gpu_time(int, cold_l2_cache=False)
    """
    assert run(tmp_path, script) == (["bench.a.warm", "bench.b.warm"], None)


def test_a_tuners_calls_are_real_and_no_cases(tmp_path):
    script = """
        import torch
        from tilelang.autotuner import tuner
        from torch._inductor.runtime.benchmarking import benchmarker
        assert tuner.run(int) == "real"
        calls = []
        inductors = {"__name__": "torch._inductor.select_algorithm", "benchmarker": benchmarker}
        choose = eval("lambda fn: benchmarker.benchmark_cpu(fn, warmup=0, rep=0)", inductors)
        choose(lambda: calls.append(1))
        assert calls
    """
    assert run(tmp_path, script) == ([], None)


ON_A_GPU = """
import importlib.util, time, torch, triton.testing
from torch._inductor.runtime.benchmarking import benchmarker

def both(helper):
    def _autotune():  # so the real helper runs
        return helper()
    real, ours = _autotune(), helper()
    assert type(real) is type(ours), (real, ours)
    return real, ours

x = torch.ones(2**26, device="cuda")  # about 0.1 ms a call, as the stand-in is
helpers = {
    "triton": lambda: triton.testing.do_bench(x.neg, 1, 2),
    "inductor": lambda: benchmarker.benchmark(torch.neg, (x,), {}, warmup=1, rep=2),
    "inductor_gpu": lambda: benchmarker.benchmark_gpu(x.neg),
}
for name, helper in helpers.items():
    real, ours = both(helper)
    assert 1 / 30 < real / ours < 30, (name, real, ours)
if importlib.util.find_spec("cupy"):
    import cupy, cupyx.profiler
    y = cupy.ones(2**26, "f")
    real, ours = both(lambda: cupyx.profiler.benchmark(y.copy, n_repeat=3))
    assert (real.name, real.gpu_times.shape) == (ours.name, ours.gpu_times.shape) and str(ours)
    assert 1 / 30 < real.gpu_times.mean() / ours.gpu_times.mean() < 30

def with_events(fn):
    start, end = torch.cuda.Event(True), torch.cuda.Event(True)
    fn()
    with torch.autocast("cuda"):
        start.record()
        fn()
        end.record()
    end.synchronize()
    return start.elapsed_time(end)

def with_a_graph(fn):
    fn()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fn()
    start = time.time()
    graph.replay()
    return time.time() - start

casts = []
events = with_events(lambda: casts.append(torch.is_autocast_enabled("cuda")) or x.neg())
assert casts == [True, True], casts
graphed = with_a_graph(x.neg)
"""


@pytest.mark.gpu
def test_real_helpers_and_a_projects_own_on_a_gpu(tmp_path):
    """In a new process, since one that has used CUDA cannot fork."""
    driver = f"""
        from pathlib import Path
        from tests.scripts.folders import Calling, listed
        timers = ["bench.with_events", "bench.with_a_graph"]
        names, _, why = listed(Path({str(tmp_path)!r}), {ON_A_GPU!r}, (), timers, None, Calling)
        assert not why, why
        assert len(names) >= 5 and {{"bench.events", "bench.graphed"}} <= set(names), names
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(driver)], check=True, timeout=120)
