"""Each timer's reading of each workload, in a process that has not used CUDA before."""

import importlib
import itertools
import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import torch
import triton.testing

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit
from crucible_timer.stats.interval import summarize_round
from crucible_timer.timing import sampler
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.workload import Workload
from measurements.workloads import CASES, Call

NVBENCH_TIMEOUT_S = 0.25  # its default of 15 s would be used up by most small kernels
_REFERENCE_SAMPLES = 30


class Reading(NamedTuple):
    seconds: float
    cost_s: float


def _ready(name: str) -> Call:
    """Compiled and loaded, so that no timer is charged for that."""
    runtime.release_memory()
    call = CASES[name]()
    call()
    torch.cuda.synchronize()
    return call


def audits() -> dict[str, Audit]:
    return {name: audit_call(Workload([_ready(name)]), Method("cuda")) for name in CASES}


def reference_s(call: Call) -> float:
    """CUPTI's span of the call's kernels on a cold L2. Shares no code with the timer."""
    cold = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
    for _ in range(10):
        call()
    with torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True) as run:
        for _ in range(_REFERENCE_SAMPLES):
            cold.sum()
            torch.cuda._sleep(3_000_000)
            call()
            torch.cuda._sleep(10)
            torch.cuda.synchronize()
    kernels = sorted(
        (event.start_ns(), event.start_ns() + event.duration_ns(), "spin_kernel" in event.name())
        for event in run.kineto_results.events()
        if event.device_type() == torch.autograd.DeviceType.CUDA
    )
    between_spins = [
        list(group) for is_spin, group in itertools.groupby(kernels, lambda k: k[2]) if not is_spin
    ]
    calls = between_spins[-1::-2][:_REFERENCE_SAMPLES]  # the others are the flushes
    return statistics.median(one[-1][1] - one[0][0] for one in calls) / 1e9


def _ours_s(call: Call, clock: str, audit: Audit) -> float:
    return summarize_round(sampler.take_round(Workload([call]), Method(clock), audit).samples_s)


def _torch_timer_s(call: Call) -> float:
    return torch.utils.benchmark.Timer("call()", globals={"call": call}).blocked_autorange().median


_CALL_TIMERS: dict[str, Callable[[Call, Audit], float]] = {
    "CUPTI": lambda call, _: reference_s(call),
    "cuda clock": lambda call, audit: _ours_s(call, "cuda", audit),
    "cupti clock": lambda call, audit: _ours_s(call, "cupti", audit),
    "do_bench": lambda call, _: triton.testing.do_bench(call, return_mode="median") / 1e3,
    "torch Timer": lambda call, _: _torch_timer_s(call),
}
TIMERS = (*_CALL_TIMERS, "nvbench")


def read_all(timer: str, order: Sequence[str], known: Mapping[str, Audit]) -> dict[str, Reading]:
    if timer == "nvbench":
        return _read_by_nvbench(order)
    if timer == "torch Timer":
        importlib.import_module("torch.utils.benchmark")  # starts CUDA, so not before the fork
    readings = {}
    for name in order:
        call = _ready(name)
        began = perf_counter()
        seconds = _CALL_TIMERS[timer](call, known[name])
        readings[name] = Reading(seconds, perf_counter() - began)
        del call
    return readings


def _read_by_nvbench(order: Sequence[str]) -> dict[str, Reading]:
    from cuda import bench
    from cuda.bench.results import BenchmarkResult

    costs_s = {}

    def workload(state: Any) -> None:
        name = state.get_string("name")
        stream = torch.cuda.ExternalStream(state.get_stream().addressof())
        with torch.cuda.stream(stream):
            call = _ready(name)
            began = perf_counter()
            state.exec(lambda _: call(), batched=False)
            costs_s[name] = perf_counter() - began

    bench.register(workload).add_string_axis("name", list(order)).set_timeout(NVBENCH_TIMEOUT_S)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "nvbench.json")
        bench.run_all_benchmarks(["nvbench", "--quiet", "-d", "0", "--jsonbin", str(output)])
        (states,) = BenchmarkResult.from_json(output).values()
    medians_s = {state.point["name"]: state.center(statistics.median) for state in states}
    return {name: Reading(medians_s[name], costs_s[name]) for name in order}
