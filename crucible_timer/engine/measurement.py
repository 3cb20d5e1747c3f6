"""One side's cases: who runs in which worker, and what a failure costs."""

import functools
import random
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from crucible_timer.engine import worker
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.handles import EXITED_EARLY, WorkerLostError
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.messages import Began, Imported, Stopped, Task
from crucible_timer.engine.tally import Tally
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.side import Context
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.timing import probes


class Measurement:
    """Where the side does not build, every case has failed from the start."""

    def __init__(self, engine: Engine, side: Side, cases: Iterable[Case]) -> None:
        self._engine, self.side = engine, side
        self.tallies = {case.name: Tally(case) for case in cases}
        self.journal: Journal | None = None
        self._caches: dict[str, Path | Stopped] = {}
        self._skipped_caches: dict[tuple[str, str], Stopped] = {}
        self._scratch = tempfile.TemporaryDirectory(
            prefix="crucible-cache-", ignore_cleanup_errors=True
        )
        try:
            self.context, self.is_built = engine.context(side), True
        except BuildError as error:
            self.context, self.is_built = Context(), False
            for tally in self.tallies.values():
                tally.stopped = Stopped(Status.FAILED, str(error))

    def resume(self, journal: Journal) -> int:
        """Take over an interrupted run's rounds, and note ours. Gives the most that a case has."""
        self.journal = journal
        recalled = journal.recall(tally.case for tally in self.tallies.values() if not tally.timed)
        for case, timed in recalled.items():
            self.tallies[case.name].timed = timed[: case.budget.rounds]
        return max((len(self.tallies[case.name].timed) for case in recalled), default=0)

    def prepare(self, names: Iterable[str]) -> None:
        """What happens once a side: the setup caches and the survey."""
        fresh = [tally for tally in self._running(names) if not tally.prepared]
        for tally in fresh:
            tally.prepared = True
            if isinstance(cache := self._cache_for(tally.case), Stopped):
                tally.stopped = cache
            else:
                tally.cache_dir = cache
        self._run(worker.survey, [t for t in fresh if not t.stopped and _needs_survey(t.case)])

    def add_round(self, names: Iterable[str]) -> None:
        """One more round for each of these cases, unless it has failed or been skipped."""
        tallies = self._running(names)
        random.shuffle(tallies)
        self._run(worker.time_round, tallies)
        if self.journal:
            self.journal.keep({tally.case: tally.timed for tally in tallies if tally.timed})

    def result(self, name: str) -> Measured:
        return self.tallies[name].measured(self.context)

    def results(self) -> dict[str, Measured]:
        return {name: self.result(name) for name in self.tallies}

    def close(self) -> None:
        """Call it once the results are stored."""
        self._scratch.cleanup()
        if self.journal:
            self.journal.forget(tally.case for tally in self.tallies.values())

    def _running(self, names: Iterable[str]) -> list[Tally]:
        return [self.tallies[name] for name in names if not self.tallies[name].stopped]

    def _cache_for(self, case: Case) -> Path | Stopped | None:
        key = case.setup_cache_key
        if key is None:
            return None
        # A skip for want of a GPU holds only for the clock that met it.
        if skip := self._skipped_caches.get((key, case.method.clock)):
            return skip
        cache = self._caches.get(key) or self._fill_cache(case)
        if isinstance(cache, Stopped) and cache.status is Status.SKIPPED:
            self._skipped_caches[key, case.method.clock] = cache
        else:
            self._caches[key] = cache
        return cache

    def _fill_cache(self, case: Case) -> Path | Stopped:
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        fill = functools.partial(worker.fill_cache, self._engine.suites[case.suite], case, folder)
        timeout_s = case.setup_cache_timeout_s or max(
            tally.case.timeout_s
            for tally in self.tallies.values()
            if tally.case.setup_cache_key == case.setup_cache_key
        )
        try:
            return self._engine.ask(self.side, fill, timeout_s)[0] or folder
        except WorkerLostError as lost:
            return Stopped(Status.FAILED, f"setup_cache {lost}", lost.timed_out)

    def _run(self, step: worker.Step, tallies: Sequence[Tally]) -> None:
        waiting = list(tallies)
        while waiting:
            first = waiting[0]
            sharing = [t for t in waiting if not t.alone and t.case.suite == first.case.suite]
            done = self._run_worker(step, [first] if first.alone else sharing)
            waiting = [tally for tally in waiting if tally.case.name not in done]

    def _run_worker(self, step: worker.Step, tallies: Sequence[Tally]) -> set[str]:
        """The names of the cases that this worker settled: at least one."""
        tasks = [Task(tally.case, tally.audit, tally.cache_dir) for tally in tallies]
        suite = self._engine.suites[tallies[0].case.suite]
        done: set[str] = set()
        current: Tally | None = tallies[0]
        timeout_s, began = tallies[0].case.timeout_s, time.monotonic()
        lost = WorkerLostError(EXITED_EARLY)
        job = functools.partial(worker.run_tasks, suite, step, tasks)
        with self._engine.start_worker(self.side, job) as running:
            try:
                while message := running.receive(timeout_s):
                    if isinstance(message, Began):
                        current, timeout_s = self.tallies[message.name], message.timeout_s
                        began = time.monotonic()
                    elif isinstance(message, Imported):
                        self._engine.server_for(self.side.environment).learn(message.modules)
                    elif current:
                        if isinstance(message, Stopped) and message.out_of_memory and done:
                            current.alone = True  # an earlier case may have kept the memory
                        else:
                            current.add(message, time.monotonic() - began, running.output.take())
                            done.add(current.case.name)
                        current = None
            except WorkerLostError as error:
                lost = error
            if current:
                why = f"{lost}\n{running.output.take()}".strip()
                stopped = Stopped(Status.FAILED, why, lost.timed_out)
                current.add(stopped, time.monotonic() - began, "")
                done.add(current.case.name)
        return done


def _needs_survey(case: Case) -> bool:
    return case.has_check or case.method.clock != "host" or bool(probes.PROBES)
