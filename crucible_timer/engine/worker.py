"""The jobs that a forked worker runs: list, survey or time cases, or fill a setup cache."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from crucible_timer.engine.messages import (
    Began,
    Imported,
    Outcome,
    Send,
    Stopped,
    Surveyed,
    Task,
    WantsCard,
)
from crucible_timer.engine.preload import library_modules, project_module_count
from crucible_timer.engine.steps import Step, survey, time_round
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.result import Status
from crucible_timer.redaction import redact
from crucible_timer.sides import guard
from crucible_timer.suites.suite import SKIPS, Entry, Ready, Suite, WrongAnswerError
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing import cupti, driver, sampler, telemetry, tuning
from crucible_timer.timing.clocks import fresh_process_for
from crucible_timer.timing.probes.answer import seed_generators
from crucible_timer.timing.state import forget_compiled_functions, global_state
from crucible_timer.timing.workload import CannotTimeError

_KEPT_REASON_CHARS = 8_000


def answer(question: Callable[[], object], send: Send) -> None:
    imports = _Imports(send)
    found = question()
    imports.report()
    send([found])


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


def run_tasks(
    suite: Suite, step: Step, tasks: Sequence[Task], seat: int, seats: int, send: Send
) -> None:
    """Take `step` for as many tasks as this process is fit for. The host resends the rest."""
    first, telemetry.our_processes = tasks[0].case, seats
    if first.cpu_affinity:
        os.sched_setaffinity(0, first.cpu_affinity)
    if step is survey:
        _refuse_working_tree_sources()
        if driver.is_installed() and (first.method.clock != "host" or "torch" in sys.modules):
            cupti.subscribe()
    fresh_process = step is time_round and fresh_process_for(first.method.clock)
    with (
        fresh_process() if fresh_process else contextlib.nullcontext(),
        contextlib.suppress(_FailedError),
    ):
        visitor = _Visitor(step, tasks, seat, send)
        if not fresh_process:  # whose one call includes the tuning
            tuning.share_choices(visitor.take_card)
        gc.freeze()  # or the collection after each case would go through every task
        suite.run([task.case for task in tasks], visitor)


def import_ahead(work: Sequence[tuple[Suite, Sequence[Case]]]) -> None:
    for suite, cases in work:
        suite.import_ahead(cases)


class _Imports:
    """Tells the host what this worker has had to import, so that a server can do it next time."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._known, self._environ = set(sys.modules), global_state()["environment"]

    def report(self) -> None:
        has_grown = len(sys.modules) != len(self._known)
        # Under other environment variables, the same imports could come out differently.
        if has_grown and global_state()["environment"] == self._environ:
            new = tuple(name for name in library_modules() if name not in self._known)
            self._send(Imported(new, project_module_count()))
            self._known = set(sys.modules)


class _FailedError(BaseException):
    """Ends the worker after a failure, since CUDA may be unusable. No suite should catch it."""


class _Visitor:
    def __init__(self, step: Step, tasks: Sequence[Task], seat: int, send: Send) -> None:
        self._step, self._send = step, send
        self._tasks = {task.case: task for task in tasks}
        self._folder = Path.cwd() / f"crucible-case-{seat}"
        self._current: Case | None = None
        self._has_card = self._is_spoilt = False
        self._imports = _Imports(send)
        self._watch_for_tuning()  # a script's set-up comes before its case begins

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
        tunes = self._tasks[case].tunes or bool(
            cupti.subscription and cupti.subscription.saw_tuning
        )
        if not isinstance(outcome, Stopped):
            self._imports.report()
        self._send(replace(outcome, tunes=tunes) if isinstance(outcome, Surveyed) else outcome)
        if isinstance(outcome, Stopped) and outcome.status is Status.FAILED:
            raise _FailedError
        self._has_card = False
        self._watch_for_tuning()
        forget_compiled_functions()
        tuning.forget_choices()
        gc.collect()  # cheap: the server froze all that it imported
        sampler.release_memory()
        # An autotuner whose key leaves out the size would give the next case this one's choice.
        self._is_spoilt = tunes or global_state() != before

    def fail(self, cases: Sequence[Case], why: str) -> None:
        for case in cases:
            self._send(Began(case.name, case.timeout_s))
            self._send(Stopped(Status.FAILED, _as_text(why), is_unreached=True))
        raise _FailedError

    def _begin(self, case: Case) -> None:
        if case == self._current:
            return
        self._current = case
        self._send(Began(case.name, case.timeout_s))
        self._watch_for_tuning()
        if self._tasks[case].sets_up_alone:
            self.take_card()

    def _watch_for_tuning(self) -> None:
        if cupti.subscription:
            cupti.subscription.watch_for_tuning(self.take_card)

    def take_card(self) -> None:
        if not self._has_card:
            self._has_card = True
            self._send(WantsCard())

    def _take(self, task: Task, set_up: AbstractContextManager[Ready]) -> Outcome:
        with contextlib.ExitStack() as stack:
            folder = task.cache_dir or stack.enter_context(_empty_folder(self._folder))
            stack.enter_context(contextlib.chdir(folder))
            try:
                sampler.resolve_clock(task.case.method.clock)
                if self._step is not time_round:
                    seed_generators()
                with set_up as ready:
                    outcome = self._step(ready, task, self.take_card)
                sampler.drain()  # so that a late CUDA error is blamed on the right case
            except BaseException as error:
                return _stopped(error)
        return outcome


def _refuse_working_tree_sources() -> None:
    if loaded := sys.modules.get(guard.MODULE):
        loaded.watch_source_files()


@contextlib.contextmanager
def _empty_folder(folder: Path) -> Iterator[Path]:
    """Always at one path: under a new one, cuDNN's compiled kernels miss the driver's cache."""
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as trash:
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
    notes = getattr(error, "__notes__", []) if isinstance(error, WrongAnswerError) else []
    # A wrong answer that a second try does not repeat is still a wrong answer.
    is_certain = isinstance(error, WrongAnswerError | CannotTimeError)
    if isinstance(error, WrongAnswerError) and error.__cause__:
        stage, error = "wrong answer: check", error.__cause__
    if isinstance(error, CannotTimeError | CrucibleError):
        why = str(error)
    else:
        why = f"{stage} raised {explain(error)}" if stage else explain(error)
    headline, *rest = why.split("\n")
    text = _as_text("\n".join([headline, *notes, *rest]))
    return Stopped(Status.FAILED, text, is_certain=is_certain)


def _as_text(why: str) -> str:
    return redact(why)[:_KEPT_REASON_CHARS].encode(errors="backslashreplace").decode().rstrip()
