"""`crucible-timer sweep`."""

import importlib.util
import signal
from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, ConfigFile, MachineName
from crucible_timer.errors import CrucibleError


def command(
    commits: Annotated[
        str,
        typer.Argument(
            metavar="RANGE",
            help="`A..B`, `COMMIT^!`, `ALL`, `NEW`, `EXISTING`, `TAGS` or `HASHFILE:FILE`.",
        ),
    ],
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="A Dask scheduler to join. [default: this machine's GPUs]"
        ),
    ] = None,
    bench: Bench = None,
    machine: MachineName = None,
    config: ConfigFile = None,
) -> None:
    """Measure a history on many GPUs."""
    if importlib.util.find_spec("distributed") is None:
        raise CrucibleError("sweep needs crucible-timer[cluster]; run `pip install distributed`")
    from crucible_timer.asv_plugin.opening import open_project
    from crucible_timer.sweep.sweeping import sweep

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as when a CI job is cancelled
    try:
        status = sweep(open_project, commits, scheduler, bench or (), machine, config)
    except KeyboardInterrupt:
        raise CrucibleError(
            "interrupted. Finished results are stored: run the same command to go on"
        ) from None
    raise typer.Exit(status)
