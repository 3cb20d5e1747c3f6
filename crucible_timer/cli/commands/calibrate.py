"""`crucible-timer calibrate`."""

from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, Sources


def command(
    bench: Bench = None,
    checks: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="How many checks to run.")
    ] = 3,
    *,
    sources: Sources,
) -> None:
    """Check the working tree against itself, to show each case's noise and false alarms.

    It also gives the smallest slowdown that a check finds 19 times in 20, and stores nothing.
    """
    from crucible_timer.cli.calibration_table import describe
    from crucible_timer.cli.opening import open_project
    from crucible_timer.present.text import show
    from crucible_timer.workflows.calibrate import run_calibrate

    with open_project(sources) as project:
        lines, status = describe(run_calibrate(project, bench or [], checks))
    show(lines)
    raise typer.Exit(status)
