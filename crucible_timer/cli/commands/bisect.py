"""`crucible-timer bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.cli.options import BENCH, Sources


def command(
    good: str,
    bad: str,
    bench: Annotated[list[str], BENCH],
    package: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Search this package's releases from GOOD to BAD."),
    ] = None,
    *,
    sources: Sources,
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
    with open_project(sources) as project:
        line = (
            Commits(project.repo, good, bad)
            if package is None
            else Releases(project, package, good, bad, folder)
        )
        lines, status = describe(run_bisect(project, line, bench))
    show(lines)
    raise typer.Exit(status)
