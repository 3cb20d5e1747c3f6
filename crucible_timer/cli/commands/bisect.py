"""`crucible-timer bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.cli.options import Build, Commands, ConfigFile, Scripts, Tests, Timers


def command(
    good: str,
    bad: str,
    bench: Annotated[
        list[str],
        typer.Option(
            "--bench", "-b", metavar="REGEX", help="The cases to follow. May be repeated."
        ),
    ],
    config: ConfigFile = None,
    package: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Search this package's releases from GOOD to BAD."),
    ] = None,
    script: Scripts = None,
    pytest: Tests = None,
    commands: Commands = None,
    timer: Timers = None,
    build: Build = None,
) -> None:
    """Find the commit, or the release of a package, that made a case slower.

    Exits 0 with an answer, 2 on an error or a case that fails at GOOD or BAD, and 3 if nothing
    was measured.
    """
    from crucible_timer.cli.bisect_text import describe
    from crucible_timer.cli.opening import open_project
    from crucible_timer.present.text import show
    from crucible_timer.workflows.bisecting.bisect import run_bisect
    from crucible_timer.workflows.bisecting.lines import Commits, Releases

    folder = Path.cwd()
    with open_project(config, script, pytest, timer, build, commands) as project:
        line = (
            Commits(project.repo, good, bad)
            if package is None
            else Releases(project, package, good, bad, folder)
        )
        lines, status = describe(run_bisect(project, line, bench))
    show(lines)
    raise typer.Exit(status)
