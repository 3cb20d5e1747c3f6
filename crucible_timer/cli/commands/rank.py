"""`crucible-timer rank`."""

import contextlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from crucible_timer.cli.options import (
    STDOUT,
    Bench,
    Build,
    Commands,
    ConfigFile,
    FailOn,
    JsonFile,
    MarkdownFile,
    Scripts,
    Tests,
    Timers,
    Tolerance,
    WholeTable,
    output_paths,
)


def command(
    candidates: Annotated[
        list[str],
        typer.Argument(metavar="CANDIDATE...", help="A revision, a patch file or a folder."),
    ],
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="[default: where the candidates left the main branch]"),
    ] = None,
    bench: Bench = None,
    json_file: JsonFile = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Exit 2 if there is no usable GPU.")
    ] = False,
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This machine's name. [default: from its hardware]"),
    ] = None,
    config: ConfigFile = None,
    fail_on: FailOn = None,
    table: WholeTable = False,
    full: Annotated[
        bool, typer.Option("--full", help="Take every round, whatever the records say.")
    ] = False,
    script: Scripts = None,
    pytest: Tests = None,
    commands: Commands = None,
    timer: Timers = None,
    build: Build = None,
    tolerance: Tolerance = None,
    markdown: MarkdownFile = None,
    expect: Annotated[
        Literal["faster"] | None,
        typer.Option(help="Exit 1 unless the first candidate is faster, and its answers agree."),
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Print the cases' labels, and time nothing.")
    ] = False,
) -> None:
    """Measure several candidates against one base, and order them.

    A candidate is eligible if a check of it would pass. Exits 0 if one is, and otherwise as a
    check of the first in the order would.
    """
    from crucible_timer.cli.opening import open_project

    named = [(name, Path(name).absolute()) for name in candidates]
    json_file, markdown = output_paths(json_file, markdown)
    outputs, stdout = [p for p in (json_file, markdown) if p and p != STDOUT], sys.stdout
    with (
        # asv reports on standard output.
        contextlib.redirect_stdout(sys.stderr),
        open_project(config, script, pytest, timer, build, commands, tolerance) as project,
    ):
        if only_list:
            from crucible_timer.cli.listing import show_labels

            raise typer.Exit(show_labels(project, base, bench or [], outputs, stdout))
        project.start_server()
        # Only now, so that the server imports torch meanwhile.
        from crucible_timer.cli.conclusion import conclude, gates_given
        from crucible_timer.workflows.rank import run_rank

        gates = gates_given(fail_on) or project.config.settings.fail_on
        ranking = run_rank(
            *(project, named, base, bench or [], gates),
            machine=machine,
            require_gpu=require_gpu,
            outputs=outputs,
            full=full,
        )
    best = replace(
        ranking.best,
        scripts=tuple(script or ()),
        pytest=tuple(pytest or ()),
        commands=tuple(commands or ()),
        timers=tuple(timer or ()),
        build=build,
        tolerance=tolerance,
        expect=expect,
    )
    raise typer.Exit(
        conclude(best, json_file, gates, table, project.repo, markdown, ranking=ranking)
    )
