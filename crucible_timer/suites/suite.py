"""What a suite is. In a worker it runs its own code, and calls us at each case that it reaches."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from crucible_timer import suites
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.result import ABSENT
from crucible_timer.model.round import Note
from crucible_timer.timing.workload import NoGpuError, Workload

if TYPE_CHECKING:
    from crucible_timer.config import Config

# A benchmark as benchmarks.json describes it.
Entry = dict[str, Any]
Skips = tuple[type[Exception], ...]


class WrongAnswerError(CrucibleError):
    """The benchmark's `check` did not pass."""


@dataclass(frozen=True)
class Ready:
    """A case that is set up."""

    workload: Workload
    check: Callable[[], None] = lambda: None  # raises WrongAnswerError
    work: Callable[[str], float | None] = lambda _: None  # gives "bytes_moved" or "flops"
    inputs: Mapping[str, object] = field(default_factory=dict)  # what else holds the call's arrays
    restores_inputs: bool = False  # before each sample, since the suite has no hook for that
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Wanted:
    """What one worker is to do with a suite."""

    cases: Sequence[Case]  # or a script's own case, which stands for the calls that match it
    visits: bool = True  # False to name the cases and no more
    done: Collection[str] = ()  # cases that an earlier worker took
    done_parts: Collection[str] = ()
    seconds: Mapping[str, float | None] = field(default_factory=dict)  # to tell a script, by case
    cache_dirs: Mapping[str, Path] = field(default_factory=dict)
    slot: int = 0  # tells apart the workers that are alive at once


@dataclass(frozen=True)
class Ending:
    """How a worker's run of a suite ended."""

    crash: str | None = None
    has_more: bool = False  # it left the other cases to a new process
    timers: frozenset[str] = frozenset()  # those of the config that it met
    lacked_memory: bool = False
    times_more: bool = False  # than its cases, so that it must also be run as a program


class Visitor(Protocol):
    has_tuned: bool  # an autotuner that we cannot reset ran in the last case

    def is_the_worker(self) -> bool:
        """Whether this is the worker, and not a process that the suite has forked."""

    def wanted(self) -> Wanted:
        """Give this worker's assignment.

        Ask once the imports are done: from here on, several forks may run.
        """

    def begin(self, part: str | None) -> None:
        """Tell that a test or a point begins, which a later worker can pass over. None ends it."""

    def found(self, case: Case) -> None:
        """Tell of a case that was not known before, wanted or not."""

    def is_fit_for(self, case: Case) -> bool:
        """Whether this process may take the case after those that it has had."""

    def visit(self, case: Case, set_up: AbstractContextManager[Ready]) -> float | None:
        """Set a case up and measure it. Gives its time, if a script may know that.

        After a failure it ends the worker.
        """


class Suite(ABC):
    """One source of cases. It travels to the workers pickled."""

    skips: ClassVar[Skips] = (NoGpuError,)  # the errors by which a case declines to run

    @abstractmethod
    def list_benchmarks(self) -> list[Entry]:
        """In a worker, list the benchmarks.

        An error other than CrucibleError sends discovery to another commit.
        """

    @abstractmethod
    def run(self, source: str, visitor: Visitor) -> Ending:
        """In a worker, visit the wanted cases of one source."""

    @abstractmethod
    def sources(self) -> list[Path]:
        """The files that define the cases."""

    def at(self, commit: str | None, base: str | None) -> Self:
        """Give the suite as one side runs it, where that side is compared with `base`."""
        return self

    def why_absent(self, case: Case) -> str:
        """Explain why a run did not reach a case."""
        return ABSENT

    def import_ahead(self, cases: Sequence[Case]) -> bool:
        """In a side's server, import the cases' modules. Gives whether all may share them."""
        return True

    def fill_cache(self, case: Case) -> None:
        """In a worker, leave in the current folder what the case's `setup_cache_key` stands for."""
        raise CrucibleError(f"{case.suite} have no setup cache")


def suites_of(config: "Config") -> dict[str, Suite]:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    modules = {name: importlib.import_module(f"{suites.__name__}.{name}") for name in names}
    kinds = {name: module for name, module in modules.items() if hasattr(module, "from_config")}
    return {name: suite for name, kind in kinds.items() if (suite := kind.from_config(config))}
