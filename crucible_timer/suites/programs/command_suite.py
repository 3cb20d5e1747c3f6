"""The config's commands, and its scripts for when one has to be compared as a whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from crucible_timer.errors import CrucibleError
from crucible_timer.model.program import PROGRAM_SUITE, PROGRAM_VERSION, ProgramRun
from crucible_timer.suites.copies import Copies
from crucible_timer.suites.programs.command_run import run_command
from crucible_timer.suites.programs.commands import Command
from crucible_timer.suites.scripts.script import Script
from crucible_timer.suites.suite import Ending, Entry, Suite, Visitor

if TYPE_CHECKING:
    from crucible_timer.config import Config

_TIMEOUT_S = 3_600  # for one run


@dataclass(frozen=True)
class ProgramSuite(Suite):
    commands: Mapping[str, Command]  # by their names
    copies: Copies
    timeout_s: float
    commit: str = "HEAD"  # one side's

    @classmethod
    def of(cls, config: "Config") -> Self:
        settings, copies = config.settings, Copies.of(config)
        start, repo = (config.started_in or config.path.parent).resolve(), copies.repo
        given = [Command.parse(text, start, repo) for text in settings.commands]
        scripts = [Script.parse(text, False, start, repo) for text in settings.scripts]
        commands = {str(one): Command.running(one, repo, settings.timers) for one in scripts}
        timeout_s = config.asv.get("default_benchmark_timeout") or _TIMEOUT_S
        return cls(commands | {one.title: one for one in given}, copies, timeout_s)

    def at(self, commit: str | None, base: str | None) -> Self:
        return replace(self, commit=commit or "HEAD")

    def own_entry(self, source: str) -> Entry:
        """Make the entry for the program's whole time."""
        return {
            **{"name": source, "source": source, "code": source, "suite": PROGRAM_SUITE},
            **{"type": "time", "unit": "seconds", "clock": "host", "version": PROGRAM_VERSION},
            **{"param_names": [], "params": [], "timeout": self.timeout_s},
        }

    def named_by_the_user(self) -> list[str]:
        return [name for name, command in self.commands.items() if not command.script]

    def run_once(
        self, source: str, surveys: bool, take_gpu: Callable[[], object] | None
    ) -> ProgramRun | str:
        """In a worker, run one command in its commit's copy."""
        command = self.commands[source]
        root = self.copies.open(self.commit, command.lacking_at(self.commit))
        return run_command(command, root, surveys, take_gpu)

    def list_benchmarks(self) -> list[Entry]:
        raise CrucibleError("a program's cases are known only from its runs")

    def run(self, source: str, visitor: Visitor) -> Ending:
        raise CrucibleError("a program is run whole, and stops at no case")

    def sources(self) -> list[Path]:
        given = (self.commands[name] for name in self.named_by_the_user())
        files = (self.copies.repo / one.paths[0] for command in given for one in command.scripts())
        return [file for file in files if file.is_file()]
