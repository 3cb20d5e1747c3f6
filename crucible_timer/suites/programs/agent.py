"""Inside each Python of a program: it watches the GPU's work, and leaves a report as it ends."""

import atexit
import contextlib
import fcntl
import functools
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crucible_timer.model.program import ProgramRun
from crucible_timer.suites.programs.convolutions import watch_cudnn
from crucible_timer.timing.on_import import on_import

if TYPE_CHECKING:
    from crucible_timer.timing.cuda.launch_log import LaunchLog

VARIABLE = "CRUCIBLE_RUN"
# The files of a run's folder. Each process has its own of the last two.
GATE, WAITING, REFUSAL, REPORT, UNFINISHED = "gate", "waiting", "refusal", ".report", ".unfinished"

_OTHER_GPU_LIBRARIES = ("cupy", "jaxlib", "warp", "numba.cuda", "pycuda")
# What these launch is no work of the program's.
_TUNERS = (
    ("triton.runtime.autotuner", "Autotuner._bench"),
    ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.bench"),
    ("torch._inductor.compile_fx", "compile_fx"),
)


def start() -> None:
    _Agent(**json.loads(os.environ[VARIABLE])).install()


class _Agent:
    def __init__(
        self, folder: str, root: str, surveys: bool, provides: list[str], script: Any = None
    ) -> None:
        self._folder, self._root, self._surveys = folder, root, surveys
        self._provides, self._script = frozenset(provides), script
        self._begin()

    def install(self) -> None:
        on_import("torch", self._watch_torch)
        on_import("numpy.random", lambda module: _timing("generators").seed_numpy(module))
        for name in _OTHER_GPU_LIBRARIES:
            on_import(name, lambda _: self._attach())
        for name, path in _TUNERS:
            on_import(name, functools.partial(_wrap, path, self._unrecorded))
        on_import("triton.runtime.autotuner", lambda _: _timing("tuning").share_choices(self._wait))
        os.register_at_fork(after_in_child=self._begin)
        atexit.register(self._report)
        _wrap("_exit", self._after(self._report), os)  # as a forked child ends
        if self._script:
            from crucible_timer.suites.programs.stray_calls import time_stray_calls

            title, timers = self._script
            has_waited = functools.partial(os.access, f"{self._folder}/{WAITING}", os.F_OK)
            time_stray_calls(title, timers, self._root, self._note_call, has_waited)

    def _begin(self) -> None:
        self._run, self._name = (
            ProgramRun(),
            f"{self._folder}/{time.monotonic_ns():020}-{os.getpid()}",
        )
        self._log: LaunchLog | None = None
        self._has_attached = self._has_reported = False

    def _watch_torch(self, torch: Any) -> None:
        torch.manual_seed(0)
        _wrap("_C._cuda_init", self._after(self._attach), torch)
        _wrap("_C._cuda_resetPeakMemoryStats", self._after(self._note_memory), torch)
        watch_cudnn(torch, self._unrecorded)
        give_way = functools.partial(self._detach, "what follows its own use of torch's profiler")
        _wrap("autograd.profiler.profile._prepare_trace", self._after(give_way), torch)

    def _attach(self) -> None:
        """Start to record launches.

        This comes as late as it can, since a fork cannot use CUDA once the driver has started.
        """
        if self._has_attached or not _timing("cuda.driver").is_installed():
            return
        self._has_attached = True
        _timing("source_lines").project_modules = self._provides
        try:
            self._log = _timing("cuda.launch_log").LaunchLog(self._run, self._surveys)
        except Exception as error:
            self._run.gaps.add(f"all launches, since {error}")
        self._promise_report()
        self._wait()

    def _promise_report(self) -> None:
        open(self._name + UNFINISHED, "wb").close()
        with contextlib.suppress(ValueError):  # not in the main thread
            if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # as a pool ends its workers
                signal.signal(signal.SIGTERM, self._terminate)

    def _wait(self) -> None:
        """Wait until no other run is at work."""
        with contextlib.suppress(FileExistsError), open(f"{self._folder}/{WAITING}", "xb"):
            pass
        with open(f"{self._folder}/{GATE}", "rb") as gate:
            fcntl.flock(gate, fcntl.LOCK_SH)

    def _detach(self, gap: str = "") -> None:
        log, self._log, self._has_attached = self._log, None, True
        self._run.gaps.update([gap] if gap else [])
        try:
            if log:
                log.close()
                self._note_memory()
        except Exception as error:
            self._refuse(f"it ends with an error on the GPU: {error}")

    def _note_memory(self) -> None:
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            for index in _timing("cuda.driver").devices_in_use():
                found = torch.cuda.memory_stats(index)
                peak = found.get("requested_bytes.all.peak") or found.get(
                    "allocated_bytes.all.peak"
                )
                self._run.gpu_bytes = max(self._run.gpu_bytes, peak or 0)

    def _note_call(self, name: str, seconds: float) -> None:
        if not self._run.calls_s:
            self._promise_report()
        self._run.calls_s[name] = self._run.calls_s.get(name, 0.0) + seconds

    def _report(self) -> None:
        if self._has_reported:
            return
        self._has_reported = True
        self._detach()
        with contextlib.suppress(OSError):  # the run may be over, and its folder gone
            self._vet_imports()
            with open("/proc/self/status", encoding="utf-8", errors="replace") as status:
                self._run.host_bytes = 1024 * int(status.read().partition("VmHWM:")[2].split()[0])
            with open(self._name + UNFINISHED, "wb") as file:
                pickle.dump(self._run, file)
            os.rename(self._name + UNFINISHED, self._name + REPORT)

    def _terminate(self, number: int, _: object) -> None:
        self._report()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _vet_imports(self) -> None:
        """Refuse the run if it imported another copy of the project.

        The guard prevents that only in the side's own Python.
        """
        if "CRUCIBLE_OVERLAY_TARGET" not in os.environ or "_crucible_overlay" in sys.modules:
            return
        for name in self._provides - {"crucible_timer"}:
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and not os.path.abspath(file).startswith(self._root + os.sep):
                self._refuse(
                    f"{sys.executable} imports {file}, which is not this commit's. Write plain "
                    "`python` in the command, and run crucible-timer from that environment"
                )

    def _refuse(self, why: str) -> None:
        with contextlib.suppress(OSError), open(f"{self._folder}/{REFUSAL}", "wb") as file:
            file.write(why.encode(errors="replace"))

    def _unrecorded(self) -> contextlib.AbstractContextManager[None]:
        return self._log.paused() if self._log else contextlib.nullcontext()

    @staticmethod
    def _after(first: Callable[[], None]) -> Callable[[], Any]:
        def context() -> Any:
            first()
            return contextlib.nullcontext()

        return context


def _wrap(path: str, within: Callable[[], Any], module: Any) -> None:
    """Make a function run in a context. A library's version that lacks it is left alone."""
    *owners, name = path.split(".")
    owner = functools.reduce(lambda one, part: getattr(one, part, None), owners, module)
    if function := getattr(owner, name, None):

        @functools.wraps(function)
        def wrapped(*arguments: Any, **options: Any) -> Any:
            with within():
                return function(*arguments, **options)

        setattr(owner, name, wrapped)


def _timing(name: str) -> Any:
    """Import a module of `timing` when it is first needed, as that counts in the program's time."""
    return __import__(f"crucible_timer.timing.{name}", fromlist=["_"])
