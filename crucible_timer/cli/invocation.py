"""What `check` and `rank` do around their measurement: open the project, list, and conclude."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TextIO

from crucible_timer.cli.opening import open_project
from crucible_timer.cli.options import MeasuringOptions, OutputOptions, Sources
from crucible_timer.git import is_bare, resolve_commit
from crucible_timer.model.ranking import Ranking
from crucible_timer.model.verdicts import Exit, Verdicts
from crucible_timer.phrases import printable
from crucible_timer.present.text import remark, say, show
from crucible_timer.present.words import every_case_has
from crucible_timer.workflows.paired.listing import list_cases, nearest_labels
from crucible_timer.workflows.projects.project import Project


@dataclass(frozen=True)
class Invocation:
    """An opened project, with the options that the command was given."""

    project: Project
    sources: Sources
    measuring: MeasuringOptions
    output: OutputOptions
    gates: tuple[str, ...]
    stdout: TextIO

    def list_labels(self, revision: str | None, patterns: Sequence[str]) -> Exit:
        """Print one label a line and nothing else, so that a program can read them."""
        project = self.project
        if revision or is_bare(project.repo):
            commit = resolve_commit(project.repo, revision or "HEAD")
        else:
            commit = project.working_tree(self.output.files)
        labels, shared = list_cases(project, commit, patterns)
        if not labels:
            nearest = nearest_labels(project, commit, patterns) if patterns else ()
            why = "No case matches -b. The nearest labels are:" if nearest else "There is no case"
            say("\n".join([why, *map(remark, nearest)]))
            return Exit.NOTHING_MEASURED
        if common := every_case_has(shared, printable):
            say(common)
        with contextlib.redirect_stdout(self.stdout):
            show(list(map(printable, labels.values())))
        return Exit.NOTHING_SLOWER

    def with_flags(self, verdicts: Verdicts) -> Verdicts:
        """Add the flags that the exit code and the command to reproduce it depend on."""
        sources = self.sources
        return replace(
            verdicts,
            scripts=tuple(sources.scripts or ()),
            pytest=tuple(sources.pytest or ()),
            commands=tuple(sources.commands or ()),
            timers=tuple(sources.timers or ()),
            build=sources.build,
            tolerance=self.measuring.tolerance,
            expect=self.measuring.expect,
        )

    def conclude(self, verdicts: Verdicts, ranking: Ranking | None = None) -> Exit:
        """Print and write the verdicts, and give the exit code."""
        from crucible_timer.cli.conclusion import conclude  # slow, so after the server's start

        output = self.output
        with contextlib.redirect_stdout(self.stdout):
            return conclude(
                *(verdicts, output.json_file, self.gates, output.table),
                *(self.project.repo, output.markdown),
                ranking=ranking,
            )


@contextlib.contextmanager
def invoked(
    sources: Sources, measuring: MeasuringOptions, output: OutputOptions
) -> Iterator[Invocation]:
    """Open the project. Meanwhile standard output, on which asv reports, goes to standard error."""
    stdout = sys.stdout
    with (
        contextlib.redirect_stdout(sys.stderr),
        open_project(sources, measuring.tolerance) as project,
    ):
        gates = output.gates or project.config.settings.fail_on
        yield Invocation(project, sources, measuring, output, gates, stdout)
