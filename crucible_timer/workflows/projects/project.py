"""A project as the commands need it. The asv adapter supplies one that can store results."""

import contextlib
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from crucible_timer.config import Config
from crucible_timer.engine.engine import Engine
from crucible_timer.git import find_commit
from crucible_timer.model.environment import EnvironmentSpec
from crucible_timer.model.result import Measured
from crucible_timer.patterns import compile_patterns
from crucible_timer.sides.side import Environment
from crucible_timer.sides.snapshot import snapshot_working_tree
from crucible_timer.suites.suite import Entry
from crucible_timer.workflows.projects.machine import machine_from_hardware, registered_machine

if TYPE_CHECKING:
    from crucible_timer.suites.selection import Selection


class Project(ABC):
    """A repository with its config, environments and engine."""

    def __init__(self, config: Config, repo: Path, branches: Sequence[str | None]) -> None:
        self.config, self.repo, self.branches = config, repo, branches
        self.results_dir = config.folder("results_dir", "results")
        self.engine = Engine(config)

    @property
    @abstractmethod
    def environments(self) -> Sequence[Environment]: ...

    def start_server(self) -> None:  # noqa: B027
        """Start importing the libraries, if the environment is quick to make. Returns at once."""

    def describe_machine(self, name: str | None, by_hardware: bool = False) -> dict[str, str]:
        """The machine as machine.json holds it.

        `by_hardware` ignores what the user has registered.
        """
        return (None if by_hardware else registered_machine(name)) or machine_from_hardware(name)

    def save_catalog(self, entries: Iterable[Entry]) -> None:
        raise NotImplementedError("only a project that asv has opened stores results")

    def store(
        self,
        machine: Mapping[str, str],
        environment: EnvironmentSpec,
        commit: str,
        entries: Mapping[str, Entry],
        measured: Mapping[str, Measured],
        append: bool = False,
    ) -> None:
        """Save results exactly as `asv run` does."""
        raise NotImplementedError("only a project that asv has opened stores results")

    @property
    def output_dirs(self) -> list[Path]:
        return self.config.output_dirs

    def branch_tips(self) -> list[str]:
        return [tip for name in self.branches if (tip := find_commit(self.repo, name or "HEAD"))]

    def select(
        self,
        commits: Sequence[str],
        patterns: Sequence[str] = (),
        environments: Sequence[Environment] = (),
        *,
        to_store: bool = False,
    ) -> "Selection":
        """The benchmarks, imported at the first commit, or else at a branch's tip or the others.

        Only with `to_store` are scripts run to list their cases. Otherwise each has one entry.
        """
        compile_patterns(patterns)
        to_try = [*commits[:1], *self.branch_tips(), *commits[1:]]
        # Only now, so that a server can start sooner: these import SciPy.
        from crucible_timer.engine.discovery import discover
        from crucible_timer.suites.selection import Selection

        entries, _ = discover(
            self.engine, environments or self.environments, to_try, None if to_store else patterns
        )
        return Selection.matching(entries, patterns)

    def working_tree(self, outputs: Sequence[Path] = ()) -> str:
        """A commit of the files as they are now, less our outputs, which may not be ignored."""
        return snapshot_working_tree(self.repo, [*self.output_dirs, *outputs])


@contextlib.contextmanager
def opened(config: Config, make: Callable[[Config], Project]) -> Iterator[Project]:
    """Open a project, and change to its config's folder as asv does. Make paths absolute first."""
    config.require_plugin()
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    logging.getLogger().addHandler(warnings)
    try:
        with contextlib.chdir(config.path.parent):
            project = make(config)
            with contextlib.closing(project.engine):
                yield project
    finally:
        logging.getLogger().removeHandler(warnings)
