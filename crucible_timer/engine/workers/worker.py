"""The jobs of a forked worker: running a suite from case to case, or answering a question."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from crucible_timer.engine.workers import imports
from crucible_timer.engine.workers.forks import flush_output, serve_forks
from crucible_timer.engine.workers.heap import shuffle_heap
from crucible_timer.engine.workers.messages import (
    Assignment,
    Began,
    Found,
    GoOn,
    Imported,
    Loaded,
    Reached,
    Reply,
    Stopped,
    WantsGpu,
)
from crucible_timer.engine.workers.visit import Visit
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import VALUE, Case
from crucible_timer.model.result import Status
from crucible_timer.redaction import redact
from crucible_timer.sides.environments import guard
from crucible_timer.sides.isolation import redirects
from crucible_timer.suites.suite import Entry, Ready, Skips, Suite, Wanted, WrongAnswerError
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing import sampler, tuning
from crucible_timer.timing.clocks import fresh_process_for
from crucible_timer.timing.cuda import cupti, driver, runtime, telemetry
from crucible_timer.timing.generators import generators_kept
from crucible_timer.timing.on_import import on_import
from crucible_timer.timing.state import forget_compiled_functions
from crucible_timer.timing.workload import CannotTimeError

_KEPT_REASON_CHARS = 8_000


def answer(question: Callable[[], object], host: Connection) -> None:
    visitor = _Visitor(host)
    found = question()
    visitor.report_imports()
    visitor.send(Reply(found))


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
        return _stopped(error, suite.skips, "setup_cache")
    return None


def run_suite(suite: Suite, source: str, host: Connection) -> None:
    """Run one script or the benchmarks, for the assignment that the host sends."""
    visitor = _Visitor(host)
    assignment = visitor.assignment()
    _refuse_working_tree_sources()
    clock = assignment.wanted.cases[0].method.clock
    fresh_process = not assignment.surveys and fresh_process_for(clock)
    if not fresh_process:  # whose one call includes the tuning
        tuning.share_choices(visitor.take_gpu if assignment.wanted.visits else None)
    with fresh_process() if fresh_process else contextlib.nullcontext():
        visitor.run(suite, source)


def serve_workers(suite: Suite, cases: Sequence[Case], host: Connection) -> None:
    """Run the suite through its imports, and fork workers that each go on from there.

    An import that starts CUDA is where they part, and they do the rest side by side.
    """
    visitor = _Visitor(host, is_server=True)
    _refuse_working_tree_sources()
    tuning.share_choices(visitor.take_gpu)
    on_import("torch", visitor.fork_before_cuda)
    if suite.import_ahead(cases):
        visitor.run(suite, cases[0].source)


def run_program(suite: Any, source: str, surveys: bool, in_company: bool, host: Connection) -> None:
    """Run one command of a `ProgramSuite` once."""

    def take_gpu() -> None:
        host.send(WantsGpu())
        host.recv()

    host.send(suite.run_once(source, surveys, take_gpu if in_company else None))


class _FailedError(BaseException):
    """Ends the worker after a failure, since CUDA may be unusable. No suite should catch it."""


class _Visitor:
    def __init__(self, host: Connection, is_server: bool = False) -> None:
        self._host, self._is_server = host, is_server
        self._pid = os.getpid()
        self._assignment: Assignment | None = None
        self._has_gpu = self.has_tuned = False
        self._last: Case | None = None
        self._skips = Suite.skips
        self._modules, self._environ = set(sys.modules), imports.variables_that_matter()
        self._until_the_fork = contextlib.ExitStack()
        if is_server:
            self._files = imports.files_being_read()
            self._until_the_fork.enter_context(imports.leaving_cuda_unstarted())
            self._until_the_fork.enter_context(imports.without_collections())

    def run(self, suite: Suite, source: str) -> None:
        self._skips = suite.skips
        with contextlib.suppress(_FailedError):
            ending = suite.run(source, self)
            if self.is_the_worker():
                self.send(replace(ending, lacked_memory=runtime.has_lacked_memory()))

    def assignment(self, is_importing: bool = False) -> Assignment:
        if self._assignment is None:
            if self._is_server:
                self._fork(is_importing)
            self._assignment = self._host.recv()
            assert self._assignment
            telemetry.our_processes = self._assignment.company
            first = self._assignment.wanted.cases[0]
            if first.cpu_affinity:
                os.sched_setaffinity(0, first.cpu_affinity)
            if self._assignment.surveys:
                if driver.is_installed() and (
                    first.method.clock != "host" or "torch" in sys.modules
                ):
                    cupti.subscribe()
                self.watch_for_tuning()
            elif first.method.clock != VALUE:  # which may be the process's memory
                shuffle_heap()
            gc.freeze()  # or the collection after each case would go through every wanted one
        return self._assignment

    def is_the_worker(self) -> bool:
        return os.getpid() == self._pid

    def wanted(self) -> Wanted:
        return self.assignment().wanted

    def begin(self, part: str | None) -> None:
        self.send(Began(part))

    def found(self, case: Case) -> None:
        self.send(Found(case))

    def is_fit_for(self, case: Case) -> bool:
        if self._last is None:
            return True
        samples = not self.assignment().surveys
        is_alone = (
            one.isolate or (samples and fresh_process_for(one.method.clock))
            for one in (self._last, case)
        )
        # CUPTI stays attached, and slows every later launch.
        is_slowed = samples and case.method.clock != "cupti" and sampler.profiler_has_run()
        return not (any(is_alone) or (is_slowed and not case.source))

    def visit(self, case: Case, set_up: AbstractContextManager[Ready]) -> float | None:
        visit, self._last = Visit(case, set_up), case
        order = self._exchange(Reached(case, runtime.has_lacked_memory()))
        while not isinstance(order, GoOn):
            try:
                reply: Reply | Stopped = Reply(order(visit))
            except BaseException as error:
                with contextlib.suppress(BaseException):  # the first error is the one to report
                    visit.held.__exit__(type(error), error, error.__traceback__)
                reply = _stopped(error, self._skips)
            if isinstance(reply, Stopped) and reply.status is Status.FAILED:
                self.send(reply)
                raise _FailedError
            self.report_imports()
            order = self._exchange(reply)
        self.has_tuned = visit.tunes
        forget_compiled_functions()
        tuning.forget_choices()
        self.watch_for_tuning()
        return order.seconds

    def take_gpu(self) -> None:
        if self.is_the_worker() and self.assignment() and not self._has_gpu:
            self._exchange(WantsGpu())
            self._has_gpu = True

    def watch_for_tuning(self) -> None:
        if cupti.subscription and self.assignment().surveys:
            cupti.subscription.watch_for_tuning(self.take_gpu)

    def send(self, message: object) -> None:
        flush_output()
        self._host.send(message)

    def report_imports(self) -> None:
        """Tell the host what this worker has had to import, so that the server can next time."""
        if len(sys.modules) == len(self._modules):
            return
        new = imports.shared_modules(
            name for name in list(sys.modules) if name not in self._modules
        )
        self._modules = set(sys.modules)
        # Under other environment variables, the same imports could come out differently.
        if new and imports.variables_that_matter() == self._environ:
            self.send(Imported(new))

    def fork_before_cuda(self, torch: Any) -> None:
        if self._assignment or not (start_cuda := getattr(torch._C, "_cuda_init", None)):
            return

        def fork_and_start_cuda() -> None:
            if self.is_the_worker():
                self.assignment(is_importing=True)
            start_cuda()

        torch._C._cuda_init = fork_and_start_cuda
        self._until_the_fork.callback(setattr, torch._C, "_cuda_init", start_cuda)

    def _exchange(self, message: object) -> Any:
        self._has_gpu = False
        self.send(message)
        return self._host.recv()

    def _fork(self, is_importing: bool) -> None:
        """Returns in each worker. Where forking is not safe, the host starts them otherwise."""
        self._until_the_fork.close()
        imports.do_what_each_worker_would()
        has_files = imports.files_being_read() - self._files
        if has_files or not imports.can_fork() or imports.has_thread_pool():
            os._exit(0)
        self.report_imports()
        self.send(Loaded(has_more=is_importing))
        with generators_kept():  # Python seeds its own anew in a fork
            self._host, _ = serve_forks(self._host)
        redirects.separate_from_parent()
        self._pid, self._modules = os.getpid(), set(sys.modules)


def _refuse_working_tree_sources() -> None:
    if loaded := sys.modules.get(guard.MODULE):
        loaded.watch_source_files()


def _stopped(error: BaseException, skips: Skips, stage: str = "") -> Stopped:
    if isinstance(error, skips):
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
