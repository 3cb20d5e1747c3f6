"""`check --watch`: the working tree is checked again at each save."""

import contextlib
import hashlib
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import watchfiles

from crucible_timer.engine.workers.handles import while_waiting
from crucible_timer.errors import CrucibleError
from crucible_timer.git import changed_paths
from crucible_timer.model.ranking import Candidate
from crucible_timer.model.verdicts import CaseVerdict, Verdicts
from crucible_timer.present.ranking import candidate_of, reading_line
from crucible_timer.present.text import say
from crucible_timer.stats.paired.ranking_plan import overall_change
from crucible_timer.workflows.check import WatchState
from crucible_timer.workflows.paired.added import marking_added
from crucible_timer.workflows.projects.project import Project
from crucible_timer.workflows.saves import Saves

_QUIET_MS = 30  # an editor writes a file in several steps
_FIRST_LOOK_MS = 50
_SECONDS_BETWEEN_READINGS = 1.0


class _SavedAgainError(Exception):
    """The version that is being measured is no longer the one whose verdict is awaited."""


def watch(
    project: Project,
    check: Callable[[WatchState], Verdicts],
    outputs: Sequence[Path],
    fail_on: Collection[str],
) -> Iterator[Verdicts]:
    """The verdicts of each check, until an interrupt. An error waits for the next save."""
    project.engine.keeps_bases = True
    earlier, saves = WatchState(), Saves(project.repo)
    with contextlib.closing(_Tree(project, outputs)) as tree:
        while True:
            readings = None
            try:
                earlier.saved = tree.wait_for_a_change()
                commit = earlier.working_tree = tree.commit
                readings = _Readings(saves.number_of(commit), tree)
                earlier.on_progress = readings.show
                with tree.until_the_next_save():
                    verdicts = check(earlier)
                yield verdicts
                if verdicts.unfinished:
                    return
                verdicts = marking_added(verdicts, project.repo)
                saves.add(candidate_of(commit[:8], commit, verdicts, fail_on), earlier.base)
                if lines := saves.lines(commit):
                    say("\n".join(["", *lines]))
            except _SavedAgainError:
                if readings and (ratio := overall_change(readings.cases)[0]):
                    unsettled = Candidate(commit[:8], commit, ratio)
                    saves.add(unsettled, earlier.base, is_provisional=True)
                continue
            except CrucibleError as error:
                say(f"error: {error}")
                saves.lines(tree.commit)  # the last table's patches must still apply
            project.engine.import_learnt()
            say("Watching for the next save; Ctrl-C ends it")


class _Tree:
    """The working tree, whose saves a thread collects."""

    def __init__(self, project: Project, outputs: Sequence[Path]) -> None:
        self._project, self._outputs = project, outputs
        self.commit, self._sources = "", ""  # as last handed out
        self.saved_at = time.monotonic()
        self._saved: set[Path] = set()  # since then
        self._newer: tuple[str, str] | None = None
        self._is_cut_short = False
        self._events: queue.Queue[tuple[float, set[Path]] | Exception] = queue.Queue()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._collect, daemon=True)
        self._thread.start()

    def wait_for_a_change(self) -> set[Path]:
        """Wait for a save, and give its files. The first call finds the tree as it is."""
        while not self._has_changed(waits=True):
            pass
        assert self._newer
        (commit, sources), saved = self._newer, self._saved
        repo = self._project.repo
        edited = changed_paths(repo, self.commit, commit) if self.commit else []
        # The base's own imports may have read a benchmark, or a file that git does not see.
        unseen = {path for path in saved if path.is_file()} - {repo / name for name in edited}
        benchmarks = self._project.config.folder("benchmark_dir", "benchmarks").resolve()
        if unseen or sources != self._sources or any(benchmarks in p.parents for p in saved):
            self._project.engine.forget_kept()
        self.commit, self._sources, self._saved, self._newer = commit, sources, set(), None
        self._is_cut_short = False
        return saved

    @contextlib.contextmanager
    def until_the_next_save(self) -> Iterator[None]:
        token = while_waiting.set(self.raise_if_saved_again)
        try:
            yield
        finally:
            while_waiting.reset(token)

    def raise_if_saved_again(self) -> None:
        if self._has_changed():
            self._is_cut_short = True
            raise _SavedAgainError

    def _has_changed(self, waits: bool = False) -> bool:
        """Whether the tree differs from the one last checked. Ignored files do not count."""
        if self._events.empty() and (self._newer or not waits):
            return bool(self._newer)
        while True:
            if isinstance(event := self._events.get(), Exception):
                raise event
            self._saved |= event[1]
            if self._events.empty():
                break
        now = self._project.working_tree(self._outputs), _digest(self._project.engine.sources())
        is_checked = now == (self.commit, self._sources) and not self._is_cut_short
        self._newer = None if is_checked else now
        self.saved_at = event[0] if self._newer else self.saved_at
        return bool(self._newer)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _collect(self) -> None:
        ignored = [*self._project.output_dirs, *self._outputs]
        changes = watchfiles.watch(
            self._project.repo,
            watch_filter=watchfiles.DefaultFilter(ignore_paths=ignored),
            step=_QUIET_MS,
            rust_timeout=_FIRST_LOOK_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
            ignore_permission_denied=True,
        )
        try:
            for number, changed in enumerate(changes):
                if changed or not number:  # the first says that no save can be missed any more
                    self._events.put((time.monotonic(), {Path(path) for _, path in changed}))
        except Exception as error:
            self._events.put(error)


class _Readings:
    """Says what one save's rounds show, as they come."""

    def __init__(self, number: int, tree: _Tree) -> None:
        self._number, self._tree = number, tree
        self.cases: list[CaseVerdict] = []
        self._next_at = 0.0

    def show(self, so_far: Callable[[], list[CaseVerdict]]) -> None:
        # Judging many cases takes time, and each line would push the last one out of sight.
        if len(self.cases) <= 1 or time.monotonic() > self._next_at:
            cases, before = so_far(), self.cases
            self.cases, now = cases, time.monotonic()
            is_new = reading_line(0, cases, 0) != reading_line(0, before, 0)
            if is_new and (line := reading_line(self._number, cases, now - self._tree.saved_at)):
                say(line)
            self._next_at = now + _SECONDS_BETWEEN_READINGS
        self._tree.raise_if_saved_again()


def _digest(paths: Sequence[Path]) -> str:
    contents = (bytes(path) + path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
