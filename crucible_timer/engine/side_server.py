"""A server for one side's rounds, which imports what no other commit could share."""

import pickle
from collections.abc import Callable

from crucible_timer.engine.client import Server
from crucible_timer.engine.handles import ForkedServer, Worker
from crucible_timer.engine.messages import Job, Preload
from crucible_timer.model.side import Site

_MANY_MODULES = 20  # each worker imports a smaller project itself, in next to no time


class SideServer:
    """It starts importing at once. Whatever it cannot import safely is left to the workers."""

    def __init__(self, shared: Server, site: Site, import_suite: Callable[[], None]) -> None:
        self._shared, self._site = shared, site
        then = pickle.dumps(import_suite) if shared.project_modules >= _MANY_MODULES else None
        parent = shared.ready_for(site)
        self._process: ForkedServer | None = None
        if shared.left_to_sides or then:
            self._process = ForkedServer(parent, Preload(shared.left_to_sides, then), site)

    def start_worker(self, job: Job) -> Worker:
        while (process := self._process) and (not process.loaded().is_fit or process.was_lost):
            self.close()
            asked, spoiler = process.request, process.loaded().spoiler
            safe = asked.modules[: asked.modules.index(spoiler)] if spoiler else asked.modules
            if safe and (spoiler or asked.then):
                parent = self._shared.ready_for(self._site)
                self._process = ForkedServer(parent, Preload(safe), self._site)
        return Worker(process, None, job) if process else self._shared.start_worker(self._site, job)

    def close(self) -> None:
        if self._process:
            process, self._process = self._process, None
            process.stop()
