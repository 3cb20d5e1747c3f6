"""`crucible-timer compare`."""

from typing import Annotated

import typer

from crucible_timer.cli.options import (
    Bench,
    ConfigFile,
    FailOn,
    JsonFile,
    MarkdownFile,
    WholeTable,
    output_paths,
)


def command(
    base: str,
    head: str,
    bench: Bench = None,
    json_file: JsonFile = None,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose results, if several have some.")
    ] = None,
    config: ConfigFile = None,
    fail_on: FailOn = None,
    table: WholeTable = False,
    markdown: MarkdownFile = None,
) -> None:
    """Judge the stored results of two commits.

    Exits 0 if nothing is slower, 1 if something is, 2 on an error or a failed case, and 3 if
    nothing was measured at the head or it cannot tell.
    """
    from crucible_timer.cli.conclusion import conclude, gates_given
    from crucible_timer.config import load_config
    from crucible_timer.workflows.compare import run_compare

    json_file, markdown = output_paths(json_file, markdown)
    gates = gates_given(fail_on) or load_config(config).settings.fail_on
    verdicts = run_compare(base, head, bench or [], config=config, machine=machine)
    raise typer.Exit(conclude(verdicts, json_file, gates, table, markdown_file=markdown))
