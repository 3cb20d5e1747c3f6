"""`crucible-timer compare`."""

from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, ConfigFile, JsonFile


def command(
    base: str,
    head: str,
    bench: Bench = None,
    json_file: JsonFile = None,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose results, if several have some.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Judge the stored results of two commits.

    Exits 0 if nothing is slower, 1 if something is, 2 on an error or a failed case, and 3 if
    nothing was measured at the head.
    """
    from crucible_timer.cli.conclusion import conclude
    from crucible_timer.workflows.stored import run_compare

    conclude(run_compare(base, head, bench or [], config=config, machine=machine), json_file)
