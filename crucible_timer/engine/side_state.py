"""One side while it is measured: its suites, its servers, and what its scripts' runs have shown."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.engine.engine import Engine
from crucible_timer.engine.workers import worker
from crucible_timer.engine.workers.handles import SideServer, Worker, WorkerLostError
from crucible_timer.engine.workers.messages import Stopped
from crucible_timer.files import temporary_folder
from crucible_timer.model.case import Case
from crucible_timer.model.environment import Context, Site
from crucible_timer.model.result import Status
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.suite import Suite

# A suite's name and one of its scripts, or "". One process runs the cases of one source.
Source = tuple[str, str]


def source_of(case: Case) -> Source:
    return case.suite, case.source


@dataclass
class Runs:
    """What the runs of one source have shown."""

    calls: dict[str, Case] = field(default_factory=dict)  # also those that -b leaves out
    is_listed: bool = False  # one has come to the end, or cannot
    crashes: list[str] = field(default_factory=list)  # after which it was started again
    fatal_crash: str | None = None  # a crash that it does not get past
    crashed_parts: dict[str, str] = field(default_factory=dict)  # the same, by test or point
    timers: frozenset[str] = frozenset()  # those of the config that it met
    times_more: bool = False  # than its cases
    output: str = ""  # the end of what it printed
    digest: str | None = None  # of its code

    @property
    def failure(self) -> str | None:
        return self.fatal_crash or next(iter(self.crashed_parts.values()), None)


class SideState:
    """One side during a measurement.

    `base` is the commit that this side is compared with, if any.
    """

    def __init__(
        self, engine: Engine, side: Side, base: str | None = None, has_base: bool = False
    ) -> None:
        self.engine, self.side, self._base = engine, side, base
        self.has_base = has_base  # also where that is no commit
        self.runs: dict[Source, Runs] = defaultdict(Runs)
        self.build_error: BuildError | None = None
        self._suites: dict[str, Suite] = {}
        self._servers: dict[Source, SideServer | None] = {}
        self._is_kept = engine.keeps_heads if base else engine.keeps_bases
        self._caches: dict[tuple[str, str], Path | Stopped] = {}
        self._held = contextlib.ExitStack()
        try:
            self.context, self.site = engine.context(side), side.install()
        except BuildError as error:
            self.context, self.site, self.build_error = Context(), Site(), error

    def suite(self, name: str) -> Suite:
        if name not in self._suites:
            environ = self.side.environment.interpreter().environ
            commit = self.side.commit or environ.get("ASV_COMMIT")
            self._suites[name] = self.engine.suites[name].at(commit, self._base)
        return self._suites[name]

    def script_of(self, case: Case) -> str | None:
        """A digest of the script that makes the case, if one does."""
        suite, runs = self.suite(case.suite), self.runs[source_of(case)]
        if isinstance(suite, ScriptSuite) and not runs.digest:
            runs.digest = suite.digest(case.source)
        return runs.digest

    def start_server(self, cases: Sequence[Case]) -> None:
        """Start to import, once for all its workers, what these cases of one source need."""
        source = source_of(cases[0])
        if source in self._servers or not self.side.environment.keeps_sides_apart():
            return
        imported = self.site, source[1] or [case.benchmark for case in cases]
        server = self.engine.take_kept(self._role(source), imported) if self._is_kept else None
        if not server:
            job = functools.partial(worker.serve_workers, self.suite(source[0]), cases)
            server = SideServer(self.engine.start_worker(self.side, job, is_server=True), imported)
        self._servers[source] = server

    def start_worker(self, case: Case, may_inherit: bool) -> Worker:
        """Start a worker for this side.

        With `may_inherit`, it is forked from the side's own server if that is fit.
        """
        source = source_of(case)
        if may_inherit and (server := self._servers.get(source)):
            with contextlib.suppress(WorkerLostError):
                return server.fork(self.engine.server_for(self.side.environment), case.timeout_s)
            server.close()
            self._servers[source] = None
        job = functools.partial(worker.run_suite, self.suite(case.suite), case.source)
        return self.engine.start_worker(self.side, job)

    def drop_server_that_stopped_short(self, source: Source) -> None:
        """Its workers each finish its imports, and a new one would have the libraries already."""
        if not ((server := self._servers.get(source)) and server.has_stopped_short):
            return
        if self.engine.server_for(self.side.environment).has_more_to_import:
            del self._servers[source]
            server.close()

    def stop_servers(self) -> None:
        while self._servers:
            source, server = self._servers.popitem()
            if server and self._is_kept and server.loaded:
                self.engine.keep(self._role(source), server)
            elif server:
                server.close()

    def cache_for(self, case: Case, timeout_s: float) -> Path | Stopped:
        """The folder that the case's `setup_cache` has filled."""
        assert case.setup_cache_key
        shared, own = (case.setup_cache_key, ""), (case.setup_cache_key, case.method.clock)
        if cache := self._caches.get(own) or self._caches.get(shared):
            return cache
        cache = self._fill_cache(case, case.setup_cache_timeout_s or timeout_s)
        # A skip for want of a GPU holds only for the clock that met it.
        is_skip = isinstance(cache, Stopped) and cache.status is Status.SKIPPED
        self._caches[own if is_skip else shared] = cache
        return cache

    def close(self) -> None:
        self.stop_servers()
        self._held.close()

    def _role(self, source: Source) -> Hashable:
        """There is one base at a time, so a new one's server replaces the last one's."""
        return self.side.environment.folder, source, self._base and self.side

    def _fill_cache(self, case: Case, timeout_s: float) -> Path | Stopped:
        folder = self._held.enter_context(temporary_folder())
        fill = functools.partial(worker.fill_cache, self.suite(case.suite), case, folder)
        try:
            return self.engine.ask(self.side, fill, timeout_s)[0] or folder
        except WorkerLostError as lost:
            return Stopped(Status.FAILED, f"setup_cache {lost}", lost.timed_out)
