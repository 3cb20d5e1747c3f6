"""Importing the slow libraries once, in a server, without making it unsafe to fork."""

import contextlib
import ctypes
import gc
import importlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from crucible_timer.timing import clocks, probes, source_lines
from crucible_timer.timing.state import users_variables

# These are slow to import, and what their import does is the same for every commit.
_SHARED = (
    *("torch", "triton", "numpy", "scipy", "sympy", "pandas", "matplotlib", "einops"),
    *("sklearn", "transformers", "accelerate", "peft", "diffusers", "pytest", "_pytest"),
)
_SIGNS = {"torch": b"torch", "triton": b"triton", "numpy": b"numpy|crucible_timer"}
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_OURS = re.compile(r"PWD|TMPDIR|CRUCIBLE_\w+|PYTEST_\w+|PY_IGNORE_IMPORTMISMATCH")
_CUDA_SUCCESS = 0
_HARMLESS_THREADS = ("jemalloc", "cuda0")  # the second is NVML's
# On a process's first call, Triton hashes its own files and runs `file`, and keeps the answers.
_TRITON_MEMOS = (
    ("triton.runtime.cache", "triton_key"),
    ("triton.compiler.compiler", "triton_key"),
    ("triton.runtime.build", "platform_key"),
)


def guess_libraries(sources: Iterable[Path], default_clock: str | None) -> tuple[str, ...]:
    """The libraries that the suite's text names. Workers report whatever this misses."""
    text = b"\n".join(path.read_bytes() for path in sources)
    uses_gpu_clock = default_clock not in (None, "host") or re.search(
        rb"""clock\b[^\n]*['"](cuda|cupti|auto)['"]""", text
    )
    named = [name for name, sign in _SIGNS.items() if re.search(sign, text)]
    return tuple(dict.fromkeys(["torch", *named] if uses_gpu_clock else named))


def shared_modules(names: Iterable[str]) -> tuple[str, ...]:
    """Those of these imported modules that a server may import for every commit."""
    packages = set(_SHARED) - source_lines.project_modules
    return tuple(name for name in names if name.partition(".")[0] in packages)


def variables_that_matter() -> dict[str, str]:
    """The environment, less what is set for every script and says nothing to a library."""
    return {name: value for name, value in users_variables().items() if not _OURS.fullmatch(name)}


def preload(modules: Iterable[str]) -> None:
    with leaving_cuda_unstarted(), without_collections():
        for name in modules:
            # A worker that needs the module meets the same error, and reports it for its case.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        do_what_each_worker_would()
    gc.enable()


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """What is imported stays, so a search of it for garbage only takes time."""
    usual = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.freeze()
        if not gc.get_threshold()[0]:
            gc.set_threshold(*usual)


@contextlib.contextmanager
def leaving_cuda_unstarted() -> Iterator[None]:
    """Let modules ask torch whether there is a GPU without starting CUDA."""
    was_set = _NVML_CHECK in os.environ
    os.environ.setdefault(_NVML_CHECK, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_NVML_CHECK, None)


def do_what_each_worker_would() -> None:
    # asv reads each benchmark's source, for which Python first compiles its tokenizer's patterns.
    inspect.getblock(['"" """"""\n'])
    for name in probes.PROBES:
        importlib.import_module(f"{probes.__name__}.{name}")
    clocks.clock_named("host")
    for home, name in _TRITON_MEMOS:
        if memoized := getattr(sys.modules.get(home), name, None):
            with contextlib.suppress(Exception):
                memoized()


def can_fork() -> bool:
    """Whether this process has started neither CUDA nor a thread of Python's."""
    if threading.active_count() > 1:
        return False
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return True
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_SUCCESS


def files_being_read() -> set[str]:
    """The files that are open for reading, whose positions forks would share."""
    links = Path("/proc/self/fd").iterdir()
    return {one.name for one in links if one.is_file() and not one.lstat().st_mode & 0o200}


def has_thread_pool() -> bool:
    """Whether OpenMP has threads, for which a fork would wait for ever."""
    if not (pid := os.fork()):  # OpenBLAS ends its own threads before a fork
        os._exit(0)
    os.waitpid(pid, 0)
    names = ((one / "comm").read_text() for one in Path("/proc/self/task").iterdir())
    return sum(not name.startswith(_HARMLESS_THREADS) for name in names) > 1
