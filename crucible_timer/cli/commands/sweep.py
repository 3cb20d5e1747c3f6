"""`crucible-timer sweep`."""

import importlib.util
import signal
from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.errors import CrucibleError


def command(
    commits: Annotated[
        str, typer.Argument(metavar="RANGE", help="As for `asv run`: A..B, ALL, NEW and so on.")
    ],
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="A Dask scheduler to join. [default: this machine's GPUs]"
        ),
    ] = None,
    bench: Annotated[
        list[str] | None,
        typer.Option("--bench", "-b", metavar="REGEX", help="Only the cases that match."),
    ] = None,
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The history to add to. [default: by the hardware]"),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="asv.conf.json. [default: the nearest]")
    ] = None,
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
