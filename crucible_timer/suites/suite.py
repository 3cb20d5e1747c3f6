"""What a suite is. In a worker it runs its own code, and calls us at each case that it reaches."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from asv_runner.benchmarks.mark import SkipNotImplemented

from crucible_timer import suites
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.round import Note
from crucible_timer.timing.workload import NoGpuError, Workload

if TYPE_CHECKING:
    from crucible_timer.config import Config

SKIPS = (SkipNotImplemented, NoGpuError)
# A benchmark as benchmarks.json describes it.
Entry = dict[str, Any]


class WrongAnswerError(CrucibleError):
    """The benchmark's `check` did not pass."""


@dataclass(frozen=True)
class Ready:
    """A case that is set up."""

    workload: Workload
    check: Callable[[], None] = lambda: None  # raises WrongAnswerError
    work: Callable[[str], float | None] = lambda _: None  # gives "bytes_moved" or "flops"
    inputs: object = None  # whatever holds the call's tensors
    notes: tuple[Note, ...] = ()


class Visitor(Protocol):
    """Where an error belongs to a case, these report it, and end the worker if they must."""

    def wants(self, case: Case) -> bool:
        """Whether this process is still fit for the case. If not, another one will get it."""

    def preparing(self, case: Case, stage: str) -> AbstractContextManager[None]:
        """For work on the way to a case, such as an import, which may change global state."""

    def visit(self, case: Case, set_up: AbstractContextManager[Ready]) -> None: ...

    def fail(self, cases: Sequence[Case], why: str) -> None:
        """For the cases that a process which has visited none could not reach."""


class Suite(ABC):
    """It travels to the workers pickled."""

    @abstractmethod
    def list_benchmarks(self) -> list[Entry]:
        """In a worker. An error other than CrucibleError sends discovery to another commit."""

    @abstractmethod
    def run(self, cases: Sequence[Case], visitor: Visitor) -> None:
        """In a worker. Visit at least one of the cases; the others are sent again."""

    @abstractmethod
    def sources(self) -> list[Path]:
        """The files that define the cases."""

    def import_ahead(self, cases: Sequence[Case]) -> None:  # noqa: B027
        """In a side's server. Import what `run` would, as far as that runs no case."""

    def fill_cache(self, case: Case) -> None:
        """In a worker. Leave in the current folder what the case's `setup_cache_key` stands for."""
        raise CrucibleError(f"{case.suite} have no setup cache")


def suites_of(config: "Config") -> dict[str, Suite]:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    modules = {name: importlib.import_module(f"{suites.__name__}.{name}") for name in names}
    kinds = {name: module for name, module in modules.items() if hasattr(module, "from_config")}
    return {name: suite for name, kind in kinds.items() if (suite := kind.from_config(config))}
