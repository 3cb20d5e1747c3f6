"""Importing the slow libraries once, in the server, without making it unsafe to fork."""

import contextlib
import ctypes
import gc
import importlib
import inspect
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from crucible_timer.engine.messages import Preload, Preloaded
from crucible_timer.sides.caches import OWN_FOLDERS
from crucible_timer.timing import clocks, probes, source_lines
from crucible_timer.timing.state import global_state

_INSTALLED = re.compile("/(site|dist)-packages/")
_TRUSTED = ("torch", "triton", "numpy")  # whatever their import sets, any case of theirs has
_CACHE_NO_CODE = (
    *("huggingface_hub", "transformers", "accelerate", "datasets", "diffusers", "matplotlib"),
)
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


def project_module_count() -> int:
    return sum(name.partition(".")[0] in source_lines.project_modules for name in list(sys.modules))


def library_modules() -> list[str]:
    """Those of installed packages. Never a benchmark or the project, which change."""
    ours = {__name__.partition(".")[0], *source_lines.project_modules}
    return [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ours
        and isinstance(module, ModuleType)
        # Not by getattr, which makes a lazy module import all that it has.
        and (spec := object.__getattribute__(module, "__dict__").get("__spec__"))
        and spec.name == name
        and _INSTALLED.search(spec.origin or "")
    ]


def preload(request: Preload, sees_a_side: bool) -> Preloaded:
    # Some of torch's modules ask whether there is a GPU. This way, asking does not start CUDA.
    was_set = _NVML_CHECK in os.environ
    os.environ.setdefault(_NVML_CHECK, "1")
    with _noting_cache_readers() as readers:
        for name in request.modules:
            if not _import_safely(name):
                return Preloaded(spoiler=name)
            if readers and not sees_a_side:
                return Preloaded(spoiler=name, needs_side=True)
    if request.then and not _import_suite_safely(pickle.loads(request.then)):
        return Preloaded()
    if not was_set:
        del os.environ[_NVML_CHECK]
    _fill_triton_memos()
    _do_what_each_worker_would()
    gc.freeze()
    return Preloaded(frozenset(name.partition(".")[0] for name in sys.modules), is_fit=True)


@contextlib.contextmanager
def _noting_cache_readers() -> Iterator[list[str]]:
    """A compiler that looks its cache up when it is imported would miss each build's own."""
    readers: list[str] = []
    kind, look_up = type(os.environ), type(os.environ).__getitem__

    def noting(environ: Any, name: str) -> Any:
        frames = source_lines.frames_from(sys._getframe(1)) if name in OWN_FOLDERS else ()
        importing = next((frame for frame in frames if frame.f_code.co_name == "<module>"), None)
        package = importing.f_globals["__name__"].partition(".")[0] if importing else "__main__"
        if package not in (*_TRUSTED, *_CACHE_NO_CODE, "__main__"):
            readers.append(package)
        return look_up(environ, name)

    kind.__getitem__ = noting  # type: ignore[method-assign, assignment]
    try:
        yield readers
    finally:
        kind.__getitem__ = look_up  # type: ignore[method-assign]


def _import_safely(name: str) -> bool:
    """Whether workers can still be forked, and would start as they did before."""
    if name in sys.modules:
        return True
    before = {} if name.partition(".")[0] in _TRUSTED else global_state()
    # A worker that needs the module meets the same error, and reports it for its case.
    with contextlib.suppress(Exception):
        importlib.import_module(name)
    return _is_as_before(before)


def _import_suite_safely(import_suite: Callable[[], None]) -> bool:
    """Stricter: a fork would share an open file's position, and hang on a used thread pool."""

    def files_and_threads() -> list[int]:
        return [len(list(Path("/proc/self", kind).iterdir())) for kind in ("fd", "task")]

    try:
        before, held = global_state(), files_and_threads()
        import_suite()
    except Exception:
        return False
    return files_and_threads() == held and _is_as_before(before)


def _is_as_before(before: Mapping[str, object]) -> bool:
    after = global_state() if before else {}
    is_unchanged = all(after[key] == value for key, value in before.items())
    return is_unchanged and threading.active_count() == 1 and not _cuda_has_started()


def _do_what_each_worker_would() -> None:
    # asv reads each benchmark's source, for which Python first compiles its tokenizer's patterns.
    inspect.getblock(['"" """"""\n'])
    for name in probes.PROBES:
        importlib.import_module(f"{probes.__name__}.{name}")
    clocks.clock_named("host")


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
