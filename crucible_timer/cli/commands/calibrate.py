"""`crucible-timer calibrate`."""

from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, Build, Commands, ConfigFile, Scripts, Tests, Timers


def command(
    bench: Bench = None,
    checks: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="How many checks to run.")
    ] = 3,
    config: ConfigFile = None,
    script: Scripts = None,
    pytest: Tests = None,
    commands: Commands = None,
    timer: Timers = None,
    build: Build = None,
) -> None:
    """Show the suite's noise, smallest visible change and false alarms on this machine.

    It checks the working tree against itself, and stores nothing.
    """
    from crucible_timer.cli.calibration_table import describe
    from crucible_timer.cli.opening import open_project
    from crucible_timer.present.text import show
    from crucible_timer.workflows.calibrate import run_calibrate

    with open_project(config, script, pytest, timer, build, commands) as project:
        lines, status = describe(run_calibrate(project, bench or [], checks))
    show(lines)
    raise typer.Exit(status)
