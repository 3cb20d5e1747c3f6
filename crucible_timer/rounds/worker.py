"""The jobs that a forked worker runs: audit cases, time them, or fill a setup cache."""

import contextlib
import gc
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from crucible_timer.asv_plugin import suite
from crucible_timer.errors import CrucibleError
from crucible_timer.results.model import Status
from crucible_timer.rounds.messages import Audited, Began, Case, Imported, Stopped, Task, Timed
from crucible_timer.rounds.preload import library_modules
from crucible_timer.rounds.reasons import explain
from crucible_timer.timing import sampler
from crucible_timer.timing.audit import audit_call
from crucible_timer.timing.card import describe_context
from crucible_timer.timing.records import CannotTimeError, Context, NoGpuError
from crucible_timer.timing.state import global_state

Step = Callable[[suite.ReadyCase, Task], Audited | Timed]
_KEPT_REASON_CHARS = 8_000


def describe() -> Iterator[Context]:
    yield describe_context()


def fill_cache(root: Path, case: Case, cache_dir: Path) -> Iterator[Stopped]:
    os.chdir(cache_dir)
    suite.refuse_working_tree_sources()
    try:
        sampler.resolve_clock(case.method.clock)
        suite.fill_cache(root, case)
    except Exception as error:
        yield _stopped(error, "setup_cache")


def audit(ready: suite.ReadyCase, task: Task) -> Audited:
    ready.call_once()
    sampler.drain()
    ready.check()
    return Audited(audit_call(ready.workload, task.case.method))


def time_round(ready: suite.ReadyCase, task: Task) -> Timed:
    taken = sampler.take_round(ready.workload, task.case.method, task.audit)
    return Timed(taken, ready.work("bytes_moved"), ready.work("flops"))


def run_tasks(root: Path, step: Step, tasks: Sequence[Task]) -> Iterator[object]:
    """Take `step` for as many tasks as this process is fit for. The host resends the rest."""
    inherited = set(library_modules())
    scratch = Path.cwd()
    environ = global_state()["environment"]
    if affinity := tasks[0].case.cpu_affinity:
        os.sched_setaffinity(0, affinity)
    if step is audit:
        suite.refuse_working_tree_sources()
    only_module = None
    for task in tasks:
        module = suite.module_of(root, task.case)
        if only_module not in (None, module):
            continue
        needs_plain_process = step is time_round and task.case.method.clock != "cupti"
        if needs_plain_process and task is not tasks[0] and sampler.profiler_has_run():
            continue  # CUPTI stays attached, and slows every later launch
        yield Began(task.case.name, task.case.timeout_s)
        try:
            suite.import_module(root, root.name)
            before_import = global_state()
            suite.import_module(root, module)
        except BaseException as error:
            yield _stopped(
                error, "importing the benchmark's module (import kernels in setup instead)"
            )
            return
        before_case = global_state()
        outcome = _take(root, step, task, scratch)
        yield outcome
        if isinstance(outcome, Stopped) and outcome.status is Status.FAILED:
            return  # CUDA may be unusable now
        gc.collect()  # cheap: the server froze all that it imported
        sampler.release_memory()
        if global_state() != before_case:
            break
        if before_case != before_import:
            only_module = module  # what its import set is meant for its own cases alone
    # Under other environment variables, the same imports could come out differently.
    if global_state()["environment"] == environ:
        yield Imported(tuple(name for name in library_modules() if name not in inherited))


def _take(root: Path, step: Step, task: Task, scratch: Path) -> Audited | Timed | Stopped:
    with contextlib.ExitStack() as stack:
        folder = task.cache_dir or stack.enter_context(_empty_folder(scratch))
        stack.enter_context(contextlib.chdir(folder))
        try:
            sampler.resolve_clock(task.case.method.clock)
            with suite.set_up(root, task.case) as ready:
                outcome = step(ready, task)
            sampler.drain()  # so that a late CUDA error is laid at the right door
        except BaseException as error:
            return _stopped(error)
    return outcome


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
    if isinstance(error, (NoGpuError, *suite.SKIPS)):
        return Stopped(Status.SKIPPED, _as_text(str(error) or "the benchmark declined to run"))
    if isinstance(error, suite.WrongAnswerError) and error.__cause__:
        stage, error = "wrong answer: check", error.__cause__
    if isinstance(error, CannotTimeError | CrucibleError):
        why = str(error)
    else:
        why = f"{stage} raised " * bool(stage) + explain(error)
    out_of_memory = isinstance(error, MemoryError) or "out of memory" in why
    return Stopped(Status.FAILED, _as_text(why), out_of_memory=out_of_memory)


def _as_text(why: str) -> str:
    return why[:_KEPT_REASON_CHARS].encode(errors="backslashreplace").decode().rstrip()
