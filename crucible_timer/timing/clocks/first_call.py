"""The `first_call` clock: the wall time of one call in a fresh process, compiling included."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing.clocks import TakeSamples
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.workload import Workload

NEEDS_GPU = False
_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH")
_OTHERS_CACHES = ("CUPY_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR")


@contextlib.contextmanager
def fresh_process() -> Iterator[None]:
    """Give the worker empty compile caches, before its imports can look them up."""
    with tempfile.TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as empty:
        os.environ.update({name: f"{empty}/{name}" for name in (*_CACHES, *_OTHERS_CACHES)})
        yield


def prepare(workloads: Sequence[Workload], method: Method, _: Sequence[Audit]) -> TakeSamples:
    return lambda _: [Round((_time_call(one),), method.clock) for one in workloads]


def _time_call(workload: Workload) -> float:
    for reset in workload.resets[:1]:
        reset()
    runtime.drain()
    began = perf_counter()
    workload.calls[0]()
    runtime.drain()
    return perf_counter() - began
