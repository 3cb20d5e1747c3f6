"""One side's cases: what each has gathered, and the setup caches that they share."""

import contextlib
import functools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from crucible_timer.engine import worker
from crucible_timer.engine.client import Server
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.handles import Worker, WorkerLostError
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.messages import Job, Stopped, Surveyed
from crucible_timer.engine.side_server import SideServer
from crucible_timer.engine.tally import Tally
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.side import Context
from crucible_timer.sides.side import BuildError, Side

Surveys = dict[tuple[Side, Case], Surveyed]


class Measurement:
    """Where the side does not build, every case has failed from the start."""

    def __init__(self, engine: Engine, side: Side, cases: Iterable[Case]) -> None:
        self.engine, self.side = engine, side
        self.tallies = {case.name: Tally(case) for case in cases}
        for name, tally in self.tallies.items():
            tally.gets_through = (side, tally.case.source) in engine.got_through
            if why := engine.deaths.get((side, name)):
                tally.stopped = Stopped(Status.FAILED, why)
        self.journal: Journal | None = None
        self._caches: dict[str, Path | Stopped] = {}
        self._skipped_caches: dict[tuple[str, str], Stopped] = {}
        self._scratch = tempfile.TemporaryDirectory(
            prefix="crucible-cache-", ignore_cleanup_errors=True
        )
        self._side_server: SideServer | None = None
        self.build_error: BuildError | None = None
        try:
            self.context = engine.context(side)
        except BuildError as error:
            self.context, self.build_error = Context(), error
            for tally in self.tallies.values():
                tally.stopped = Stopped(Status.FAILED, str(error))

    @property
    def is_built(self) -> bool:
        return self.build_error is None

    @property
    def server(self) -> Server:
        return self.engine.server_for(self.side.environment)

    def start_side_server(self) -> None:
        """After the survey, which shows what there is to import. Returns while it imports."""
        if self._side_server or not self.side.environment.keeps_sides_apart():
            return
        cases = [tally.case for tally in self.running(self.tallies) if not tally.alone]
        work = [
            (suite, its_cases)
            for name, suite in self.engine.suites.items()
            if (its_cases := [case for case in cases if case.suite == name])
        ]
        import_suite = functools.partial(worker.import_ahead, work)
        self._side_server = SideServer(self.server, self.side.install(), import_suite)

    def start_worker(self, job: Job, may_inherit: bool) -> contextlib.closing[Worker]:
        """With `may_inherit`, it may find this side's own modules imported already."""
        if may_inherit and self._side_server:
            return contextlib.closing(self._side_server.start_worker(job))
        return self.engine.start_worker(self.side, job)

    def resume(self, journal: Journal) -> int:
        """Take over an interrupted run's rounds, and note ours. Gives the most that a case has."""
        self.journal = journal
        recalled = journal.recall(tally.case for tally in self.tallies.values() if not tally.timed)
        for case, timed in recalled.items():
            self.tallies[case.name].timed = timed[: case.budget.rounds]
        return max((len(self.tallies[case.name].timed) for case in recalled), default=0)

    def prepare(self, names: Iterable[str]) -> list[Tally]:
        """Fill the setup caches of these cases. Gives those that are now to be surveyed."""
        fresh = [tally for tally in self.running(names) if not tally.surveyed]
        for tally in fresh:
            if isinstance(cache := self._cache_for(tally.case), Stopped):
                tally.stopped = cache
            else:
                tally.cache_dir = cache
        return [tally for tally in fresh if not tally.stopped]

    @contextlib.contextmanager
    def sharing_surveys(self, surveys: Surveys) -> Iterator[None]:
        """Take over what an earlier measurement of this side found, and add what this one does."""
        # A case's setup cache lasts only as long as its measurement.
        tallies = {
            (self.side, tally.case): tally
            for tally in self.running(self.tallies)
            if tally.case.setup_cache_key is None
        }
        for key, tally in tallies.items():
            tally.surveyed = surveys.get(key)
        yield
        surveys.update({k: t.surveyed for k, t in tallies.items() if t.surveyed and not t.alone})

    def keep_rounds(self) -> None:
        if self.journal:
            self.journal.keep({t.case: t.timed for t in self.tallies.values() if t.timed})

    def other_cards(self) -> list[Context]:
        """Where cases run that do not use the first card."""
        surveys = (tally.surveyed for tally in self.tallies.values())
        return [surveyed.context for surveyed in surveys if surveyed and surveyed.context]

    def result(self, name: str) -> Measured:
        return self.tallies[name].measured(self.context)

    def results(self) -> dict[str, Measured]:
        return {name: self.result(name) for name in self.tallies}

    def close(self) -> None:
        """Call it once the results are stored."""
        if self._side_server:
            self._side_server.close()
        self._scratch.cleanup()
        if self.journal:
            self.journal.forget(tally.case for tally in self.tallies.values())

    def running(self, names: Iterable[str]) -> list[Tally]:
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
        fill = functools.partial(worker.fill_cache, self.engine.suites[case.suite], case, folder)
        timeout_s = case.setup_cache_timeout_s or max(
            tally.case.timeout_s
            for tally in self.tallies.values()
            if tally.case.setup_cache_key == case.setup_cache_key
        )
        try:
            return self.engine.ask(self.side, fill, timeout_s)[0] or folder
        except WorkerLostError as lost:
            return Stopped(Status.FAILED, f"setup_cache {lost}", lost.timed_out)
