"""One environment's servers, which import the libraries that all its commits share."""

from collections.abc import Iterable, Sequence

from crucible_timer.engine.handles import FirstServer, ForkedServer, ServerProcess, Worker
from crucible_timer.engine.messages import Imported, Job, Preload, Preloaded
from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import Context, Interpreter, Site


class Server:
    """A chain: each server is forked from the one before, and imports what was learnt since."""

    def __init__(self, interpreter: Interpreter, preloads: Sequence[str]) -> None:
        self.interpreter = interpreter
        self.context: Context | None = None
        self.left_to_sides: tuple[str, ...] = ()  # they look up a build's own caches
        self.project_modules = 0  # the most that a worker has imported
        self._first = tuple(preloads)
        self._learnt: tuple[str, ...] = ()
        self._is_learning = True
        self._left_out: str | None = None
        self._chain: list[ServerProcess] = [FirstServer(interpreter, Preload(self._first))]

    @property
    def learnt(self) -> tuple[str, ...]:
        return (*self._learnt, *self.left_to_sides)

    def start_worker(self, site: Site, job: Job) -> Worker:
        return Worker(self.ready_for(site), site, job)

    def learn(self, imported: Imported) -> None:
        """Import these too before the next worker, which then need not."""
        self.project_modules = max(self.project_modules, imported.from_project)
        known = set(self.learnt)
        new = tuple(name for name in imported.modules if name not in known)
        new = _without_package_of(self._left_out or "", new)
        if self.left_to_sides:
            self.left_to_sides += new
        elif self._is_learning:
            self._learnt += new

    def import_meanwhile(self, site: Site) -> None:
        """Start on what was learnt, without waiting. Not while anything is timed."""
        while self._chain and not self._chain[-1].is_importing and self._advance(site):
            pass

    def ready_for(self, site: Site) -> ServerProcess:
        while self._advance(site):
            pass
        return self._chain[-1]

    def close(self) -> None:
        while self._chain:
            self._chain.pop().stop()

    def _advance(self, site: Site) -> bool:
        """Wait for the last server, and take one step. False if there is none left to take."""
        if any(process.was_lost for process in self._chain):
            self.close()
        if not self._chain:
            self._chain.append(FirstServer(self.interpreter, Preload(self._first)))
            return True
        last = self._chain[-1]
        loaded, asked = last.loaded(), last.request.modules
        is_the_project = asked and site.provides & loaded.top_level_modules
        if is_the_project or not loaded.is_fit:
            self._give_up(last, loaded)
            return True
        has = {name for process in self._chain for name in process.request.modules}
        if missing := tuple(name for name in self._learnt if name not in has):
            self._chain.append(ForkedServer(last, Preload(missing)))
        return bool(missing)

    def _give_up(self, last: ServerProcess, loaded: Preloaded) -> None:
        asked = last.request.modules
        if not asked:
            raise CrucibleError(
                f"{self.interpreter.python} could not start the benchmark server:\n"
                + last.output.take()
            )
        self._chain.pop().stop()
        if not self._chain:
            self._first, self._learnt, self._is_learning = (), (), False
            return
        spoiler = loaded.spoiler or asked[0]
        at = self._learnt.index(spoiler) if spoiler in self._learnt else len(self._learnt)
        self._learnt, rest = self._learnt[:at], self._learnt[at:]
        if loaded.needs_side:
            self.left_to_sides = (*rest, *self.left_to_sides)
        elif loaded.spoiler and not self._left_out:
            # Only once, since the others may import that package too, and each try is slow.
            self._left_out = spoiler
            self._learnt += _without_package_of(spoiler, rest)
        else:
            self._is_learning = False


def _without_package_of(module: str, modules: Iterable[str]) -> tuple[str, ...]:
    package = module.partition(".")[0]
    return tuple(name for name in modules if name.partition(".")[0] != package)
