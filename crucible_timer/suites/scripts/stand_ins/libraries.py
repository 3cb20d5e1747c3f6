"""The kernel libraries' timing helpers, in one table. A new one is one row."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from crucible_timer.suites.scripts.session import Call

# The arguments of a helper's call, by the names of its parameters, with their defaults.
Given = Mapping[str, Any]

STAND_IN_SAMPLES = 10


class Helper(NamedTuple):
    module: str  # that defines it
    names: tuple[str, ...]  # functions, or Class.method. Those that a version lacks are left out
    call: Callable[[Given], Call]  # what it was asked to time
    result: Callable[[float, Given], Any]  # what it returns for a call of so many seconds


def with_gradients_reset(function: Callable[[], Any], given: Given) -> Call:
    tensors = list(() if given.get("grad_to_none") is None else given["grad_to_none"])

    def drop_gradients() -> None:
        for tensor in tensors:
            tensor.grad = None

    return Call(function, [drop_gradients] if tensors else [], {"grad_to_none": tensors})


def _calls(
    function: str, arguments: str = "", options: str = "", flush: str = ""
) -> Callable[[Given], Call]:
    """Make a row's `call` from the names of the helper's parameters.

    `flush` is the one that, if False, leaves the L2 cache warm.
    """

    def call(given: Given) -> Call:
        whole = _bound(given[function], given.get(arguments), given.get(options))
        settings = {"l2": "warm"} if given.get(flush) is False else {}
        return replace(with_gradients_reset(whole, given), options=settings)

    return call


def _bound(function: Any, arguments: Any, options: Any) -> Callable[[], Any]:
    if not (arguments or options):
        return function
    return functools.partial(function, *(arguments or ()), **(options or {}))


def _cute_call(given: Given) -> Call:
    """Make the call for CuTe's `benchmark`.

    One workspace is enough, since we flush the L2 cache ourselves.
    """
    generate = given["workspace_generator"]
    workspace = generate() if generate else given["kernel_arguments"]
    if workspace is None:
        raise ValueError("benchmark needs kernel_arguments or a workspace_generator")
    function = _bound(given["callable"], workspace.args, workspace.kwargs)
    return Call(function, inputs={"references": getattr(workspace, "references", [])})


def _triton_ms(seconds: float, given: Given) -> float | list[float]:
    ms = 1e3 * seconds
    if (quantiles := given.get("quantiles")) is not None:
        return ms if len(quantiles) == 1 else [ms] * len(quantiles)
    return [ms] * STAND_IN_SAMPLES if given.get("return_mode") == "all" else ms


def _inductor_ms(seconds: float, given: Given) -> float | list[float]:
    """Give inductor's result, which of quantiles is only the first."""
    return 1e3 * seconds if "quantiles" in given else _triton_ms(seconds, given)


def _tilelang_ms(seconds: float, given: Given) -> float | list[float]:
    """Give TileLang's result, which under a profiler has no quantiles."""
    is_profiled = given.get("backend") in ("cupti", "msprof")
    return 1e3 * seconds if is_profiled else _triton_ms(seconds, given)


def _each_repeats_ms(seconds: float, given: Given) -> list[float]:
    return [1e3 * seconds] * (given.get("repeat_iters") or STAND_IN_SAMPLES)


def _each_kernels_seconds(seconds: float, given: Given) -> float | tuple[float, ...]:
    """Give `bench_kineto`'s result, in which each kernel gets the whole call's time."""
    names = given.get("kernel_names")
    return (seconds,) * len(names) if isinstance(names, tuple) else seconds


def _microseconds(seconds: float, _: Given) -> float:
    return 1e6 * seconds


def _cupy_result(seconds: float, given: Given) -> Any:
    """Give CuPy's result, whose times have a row for the host and one for each device."""
    devices = given["devices"] or (sys.modules["cupy"].cuda.get_device_id(),)
    times = sys.modules["numpy"].full((1 + len(devices), given["n_repeat"]), seconds)
    name = given["name"] or given["func"].__name__
    return sys.modules["cupyx.profiler._time"]._PerfCaseResult(name, times, devices)


_TRITON = ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton")
_INDUCTOR = (
    "Benchmarker.benchmark_cpu",
    "Benchmarker.benchmark_gpu_with_cuda_graph",
    *(f"{kind}Benchmarker.benchmark_gpu" for kind in ("Triton", "Inductor", "TorchProfiler")),
)
_FLASHINFER = tuple(
    f"bench_gpu_time{way}" for way in ("", "_with_cuda_event", "_with_cupti", "_with_cudagraph")
)
HELPERS = (
    Helper("triton.testing", _TRITON, _calls("fn"), _triton_ms),
    Helper("torch._inductor.runtime.benchmarking", _INDUCTOR, _calls("_callable"), _inductor_ms),
    Helper(
        "torch._inductor.runtime.benchmarking",
        ("Benchmarker.benchmark",),
        _calls("fn", "fn_args", "fn_kwargs"),
        _inductor_ms,
    ),
    Helper("torch._inductor.utils", ("do_bench_using_profiling",), _calls("fn"), _inductor_ms),
    Helper("tilelang.profiler.bench", ("do_bench",), _calls("fn"), _tilelang_ms),
    Helper(
        "flashinfer.testing.utils",
        _FLASHINFER,
        _calls("fn", "input_args", "input_kwargs", flush="cold_l2_cache"),
        _each_repeats_ms,
    ),
    Helper(
        "flashinfer.testing.utils",
        ("bench_kineto",),
        _calls("fn", flush="flush_l2"),
        _each_kernels_seconds,
    ),
    Helper(
        "deep_gemm.testing.bench",
        ("bench_kineto", "bench"),
        _calls("fn", flush="flush_l2"),
        _each_kernels_seconds,
    ),
    Helper("cutlass.testing", ("benchmark",), _cute_call, _microseconds),
    Helper("cutlass.cute.testing", ("benchmark",), _cute_call, _microseconds),
    Helper("cupyx.profiler._time", ("benchmark",), _calls("func", "args", "kwargs"), _cupy_result),
)
