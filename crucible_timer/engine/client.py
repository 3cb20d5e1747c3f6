"""One environment's server: what it should import, and starting it again when it is lost."""

from collections.abc import Sequence

from crucible_timer.engine.handles import ServerProcess, Worker
from crucible_timer.engine.messages import Job
from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import Context, Interpreter, Site

_MOST_LEFT_OUT = 2


class Server:
    """It starts importing at once."""

    def __init__(self, interpreter: Interpreter, preloads: Sequence[str]) -> None:
        self.interpreter = interpreter
        self.context: Context | None = None
        self._wanted = tuple(preloads)
        self._known_safe: tuple[str, ...] = ()
        self._learning = True
        self._left_out: set[str] = set()
        self._process: ServerProcess | None = self._start()

    def start_worker(self, site: Site, job: Job) -> Worker:
        return Worker(self._ready_for(site), site, job)

    def learn(self, modules: tuple[str, ...]) -> None:
        """Import these too before the next worker, which then need not."""
        new = [name for name in modules if name.partition(".")[0] not in self._left_out]
        if self._learning:
            self._wanted = tuple(dict.fromkeys([*self._wanted, *new]))

    def close(self) -> None:
        if self._process:
            process, self._process = self._process, None
            process.stop()

    def _start(self) -> ServerProcess:
        process = ServerProcess(self.interpreter)
        process.ask_to_preload(self._wanted)
        return process

    def _ready_for(self, site: Site) -> ServerProcess:
        while True:
            if self._process and self._process.loaded and self._process.handle.poll() is not None:
                self.close()
            process = self._process = self._process or self._start()
            try:
                loaded = process.loaded = process.loaded or process.connection.recv()
            except (EOFError, ConnectionError):
                if process.asked:
                    self._fall_back()
                    continue
                raise CrucibleError(
                    f"{self.interpreter.python} could not start the benchmark server:\n"
                    + process.output.take()
                ) from None
            if process.asked and site.provides & loaded.top_level_modules:
                self._known_safe = ()  # the project is one of the libraries
                self._fall_back()
            elif loaded.spoiler:
                self._leave_out(loaded.spoiler.partition(".")[0])
            else:
                self._known_safe = process.asked
                if process.asked == self._wanted or process.workers:  # an import may end it
                    return process
                process.ask_to_preload(self._wanted)

    def _leave_out(self, package: str) -> None:
        """Start again without one package. Each start is slow, so not many times."""
        if len(self._left_out) >= _MOST_LEFT_OUT:
            self._fall_back()
            return
        self.close()
        self._left_out.add(package)
        self._wanted = tuple(name for name in self._wanted if name.partition(".")[0] != package)

    def _fall_back(self) -> None:
        """Start again with fewer imports, and leave the rest to the workers from now on."""
        self.close()
        self._wanted, self._known_safe, self._learning = self._known_safe, (), False
