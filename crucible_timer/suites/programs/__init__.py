"""The suite of whole programs. Each of their Pythons imports this file, so it imports little."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crucible_timer.config import Config
    from crucible_timer.suites.programs.command_suite import ProgramSuite


def from_config(config: "Config") -> "ProgramSuite | None":
    from crucible_timer.suites.programs.command_suite import ProgramSuite

    settings = config.settings
    return ProgramSuite.of(config) if settings.commands or settings.scripts else None
