"""The jobs that a forked worker runs: list, survey or time cases, or fill a setup cache."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from crucible_timer.engine.messages import Began, Imported, Send, Stopped, Surveyed, Task, Timed
from crucible_timer.engine.preload import library_modules
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.result import Status
from crucible_timer.sides import guard
from crucible_timer.suites.suite import SKIPS, Entry, Ready, Suite, WrongAnswerError
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing import sampler
from crucible_timer.timing.audit import audit_call
from crucible_timer.timing.probes import read_costs
from crucible_timer.timing.state import global_state
from crucible_timer.timing.workload import CannotTimeError

Step = Callable[[Ready, Task], Surveyed | Timed]
_KEPT_REASON_CHARS = 8_000


def answer(question: Callable[[], object], send: Send) -> None:
    send([question()])


def list_benchmarks(suite: Suite) -> list[Entry] | Exception:
    try:
        return suite.list_benchmarks()
    except CrucibleError as error:
        return CrucibleError(str(error))
    except Exception as error:
        return ImportError(explain(error))


def fill_cache(suite: Suite, case: Case, cache_dir: Path) -> Stopped | None:
    os.chdir(cache_dir)
    _refuse_working_tree_sources()
    try:
        sampler.resolve_clock(case.method.clock)
        suite.fill_cache(case)
    except Exception as error:
        return _stopped(error, "setup_cache")
    return None


def survey(ready: Ready, task: Task) -> Surveyed:
    workload, method = ready.workload, task.case.method
    workload.call_once()
    sampler.drain()
    ready.check()
    return Surveyed(audit_call(workload, method), read_costs(workload, method, sampled=False))


def time_round(ready: Ready, task: Task) -> Timed:
    taken = sampler.take_round(ready.workload, task.case.method, task.audit)
    costs = read_costs(ready.workload, task.case.method, sampled=True)
    return Timed(taken, ready.work("bytes_moved"), ready.work("flops"), costs)


def run_tasks(suite: Suite, step: Step, tasks: Sequence[Task], send: Send) -> None:
    """Take `step` for as many tasks as this process is fit for. The host resends the rest."""
    inherited = set(library_modules())
    environ = global_state()["environment"]
    if affinity := tasks[0].case.cpu_affinity:
        os.sched_setaffinity(0, affinity)
    if step is survey:
        _refuse_working_tree_sources()
    visitor = _Visitor(step, tasks, send)
    with contextlib.suppress(_FailedError):
        suite.run([task.case for task in tasks], visitor)
        # Under other environment variables, the same imports could come out differently.
        if global_state()["environment"] == environ:
            send(Imported(tuple(name for name in library_modules() if name not in inherited)))


class _FailedError(BaseException):
    """Ends the worker after a failure, since CUDA may be unusable. No suite should catch it."""


class _Visitor:
    def __init__(self, step: Step, tasks: Sequence[Task], send: Send) -> None:
        self._step, self._send = step, send
        self._tasks = {task.case: task for task in tasks}
        self._scratch = Path.cwd()
        self._current: Case | None = None
        self._is_spoilt = False

    def wants(self, case: Case) -> bool:
        # CUPTI stays attached, and slows every later launch.
        needs_plain_process = self._step is time_round and case.method.clock != "cupti"
        is_slowed = self._current and needs_plain_process and sampler.profiler_has_run()
        return not (self._is_spoilt or is_slowed)

    @contextlib.contextmanager
    def preparing(self, case: Case, stage: str) -> Iterator[None]:
        self._begin(case)
        try:
            yield
        except BaseException as error:
            self._send(_stopped(error, stage))
            raise _FailedError from None

    def visit(self, case: Case, set_up: AbstractContextManager[Ready]) -> None:
        self._begin(case)
        before = global_state()
        outcome = self._take(self._tasks[case], set_up)
        self._send(outcome)
        if isinstance(outcome, Stopped) and outcome.status is Status.FAILED:
            raise _FailedError
        gc.collect()  # cheap: the server froze all that it imported
        sampler.release_memory()
        self._is_spoilt = global_state() != before

    def _begin(self, case: Case) -> None:
        if case != self._current:
            self._current = case
            self._send(Began(case.name, case.timeout_s))

    def _take(self, task: Task, set_up: AbstractContextManager[Ready]) -> object:
        with contextlib.ExitStack() as stack:
            folder = task.cache_dir or stack.enter_context(_empty_folder(self._scratch))
            stack.enter_context(contextlib.chdir(folder))
            try:
                sampler.resolve_clock(task.case.method.clock)
                with set_up as ready:
                    outcome = self._step(ready, task)
                sampler.drain()  # so that a late CUDA error is blamed on the right case
            except BaseException as error:
                return _stopped(error)
        return outcome


def _refuse_working_tree_sources() -> None:
    if loaded := sys.modules.get(guard.MODULE):
        loaded.watch_source_files()


@contextlib.contextmanager
def _empty_folder(scratch: Path) -> Iterator[Path]:
    """Always at one path: under a new one, cuDNN's compiled kernels miss the driver's cache."""
    folder = scratch / "crucible-case"
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as trash:
        with contextlib.suppress(FileNotFoundError):
            folder.rename(Path(trash, "left by a crash"))
        folder.mkdir()
        try:
            yield folder
        finally:
            with contextlib.suppress(FileNotFoundError):
                folder.rename(Path(trash, "used"))


def _stopped(error: BaseException, stage: str = "") -> Stopped:
    if isinstance(error, SKIPS):
        return Stopped(Status.SKIPPED, _as_text(str(error) or "the benchmark declined to run"))
    if isinstance(error, WrongAnswerError) and error.__cause__:
        stage, error = "wrong answer: check", error.__cause__
    if isinstance(error, CannotTimeError | CrucibleError):
        why = str(error)
    else:
        why = f"{stage} raised {explain(error)}" if stage else explain(error)
    out_of_memory = isinstance(error, MemoryError) or "out of memory" in why
    return Stopped(Status.FAILED, _as_text(why), out_of_memory=out_of_memory)


def _as_text(why: str) -> str:
    return why[:_KEPT_REASON_CHARS].encode(errors="backslashreplace").decode().rstrip()
