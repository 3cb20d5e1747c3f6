"""Importing the slow libraries once, in the server, without making it unsafe to fork."""

import contextlib
import ctypes
import gc
import importlib
import os
import re
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from crucible_timer.engine.messages import Preloaded

# Never a benchmark or the project: those may start CUDA, and they change with the commit.
LIBRARIES = ("torch", "triton", "numpy", "sympy", "networkx", "cuda", "pynvml")
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_CUDA_SUCCESS = 0
# On a process's first call, Triton hashes its own files and runs `file`, and keeps the answers.
_TRITON_MEMOS = (
    ("triton.runtime.cache", "triton_key"),
    ("triton.compiler.compiler", "triton_key"),
    ("triton.runtime.build", "platform_key"),
)


def guess_preloads(sources: Iterable[Path], default_clock: str | None) -> tuple[str, ...]:
    """From the suite's text, as nothing is imported yet. Workers report whatever this misses."""
    text = b"\n".join(path.read_bytes() for path in sources)
    uses_gpu_clock = default_clock not in (None, "host") or re.search(
        rb"""clock\b[^\n]*['"](cuda|cupti|auto)['"]""", text
    )
    modules = ["torch"] if uses_gpu_clock or b"torch" in text else []
    return (*modules, "triton") if b"triton" in text else tuple(modules)


def library_modules() -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] in LIBRARIES]


def preload(modules: Iterable[str]) -> Preloaded:
    # Some of torch's modules ask whether there is a GPU. This way, asking does not start CUDA.
    was_set = _NVML_CHECK in os.environ
    os.environ.setdefault(_NVML_CHECK, "1")
    for name in modules:
        # A worker that needs the module meets the same error, and reports it for its case.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    if not was_set:
        del os.environ[_NVML_CHECK]
    _fill_triton_memos()
    gc.freeze()
    return Preloaded(
        frozenset(name.partition(".")[0] for name in sys.modules),
        safe_to_fork=threading.active_count() == 1 and not _cuda_has_started(),
    )


def _fill_triton_memos() -> None:
    for home, name in _TRITON_MEMOS:
        if memoized := getattr(sys.modules.get(home), name, None):
            with contextlib.suppress(Exception):
                memoized()


def _cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _CUDA_SUCCESS
