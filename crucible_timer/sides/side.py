"""What the engine needs of an environment, whatever its kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import EnvironmentSpec, Interpreter, Site


class BuildError(CrucibleError):
    """The commit is at fault, and not we or git. Every case fails there."""


class MissingToolsError(CrucibleError):
    """What the build needs could not be fetched, which says nothing about the commit."""


class Environment(Protocol):
    spec: EnvironmentSpec
    folder: Path
    keeps_libraries: bool  # whichever commit is installed, so one server can serve them all

    def keeps_sides_apart(self) -> bool:
        """Whether two commits' workers may run at once."""

    def interpreter(self) -> Interpreter: ...

    def install(self, commit: str | None) -> Site:
        """Build the commit if need be, or raise BuildError. None means whatever is installed."""


@dataclass(frozen=True)
class Side:
    environment: Environment
    commit: str | None

    def install(self) -> Site:
        return self.environment.install(self.commit)
