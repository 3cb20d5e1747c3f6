"""What the engine needs of an environment, whatever its kind."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import EnvironmentSpec, Interpreter, Site


class BuildError(CrucibleError):
    """The build has failed. The commit is at fault, and not we or git. Every case fails there."""


class BuildTimeoutError(BuildError):
    """The build has timed out.

    Cold caches or a busy machine may be at fault, so the commit is not known to be broken.
    """


class MissingToolsError(CrucibleError):
    """What the build needs could not be fetched, which says nothing about the commit."""


class Environment(Protocol):
    spec: EnvironmentSpec
    folder: Path
    keeps_libraries: bool  # whichever commit is installed, so one server can serve them all

    def keeps_sides_apart(self) -> bool:
        """Whether two commits' workers may run at once."""

    def builds_alone(self, commit: str) -> bool:
        """Whether no other build should run beside this commit's."""

    def interpreter(self) -> Interpreter: ...

    def install(self, commit: str | None) -> Site:
        """Build the commit if need be, or raise BuildError. None means whatever is installed."""


@dataclass(frozen=True)
class Side:
    environment: Environment
    commit: str | None
    label: str = field(default="", compare=False)  # where the commit does not tell it apart

    def __str__(self) -> str:
        return self.label or (self.commit or "")[:8]

    def install(self) -> Site:
        return self.environment.install(self.commit)


def build_together(sides: Sequence[Side]) -> None:
    """Build at once what may be, and the rest in the order given. `install` tells of failures."""

    def build(side: Side, left_for_later: type[Exception]) -> None:
        with contextlib.suppress(left_for_later):
            side.install()

    sides = [side for side in dict.fromkeys(sides) if side.environment.keeps_libraries]
    beside = [s for s in sides[:-1] if s.commit and not s.environment.builds_alone(s.commit)]
    # A daemon does not hold up Ctrl-C, and its build ends with this process.
    threads = [threading.Thread(target=build, args=[s, Exception], daemon=True) for s in beside]
    for thread in threads:
        thread.start()
    for side in sides:
        if side not in beside:
            build(side, BuildError)
    for thread in threads:
        thread.join()
