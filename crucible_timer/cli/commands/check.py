"""`crucible-timer check`."""

import contextlib
import sys
from dataclasses import replace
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
from crucible_timer.cli.variations import Env, Python, With, variation_given


def command(
    base: Annotated[
        str | None, typer.Argument(help="[default: where HEAD left the main branch]")
    ] = None,
    head: Annotated[
        str | None, typer.Argument(help="[default: the working tree, with uncommitted edits]")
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
    watch: Annotated[
        bool, typer.Option("--watch", help="Check the working tree again at each save.")
    ] = False,
    base_with: With = None,
    head_with: With = None,
    base_env: Env = None,
    head_env: Env = None,
    base_python: Python = None,
    head_python: Python = None,
    script: Scripts = None,
    pytest: Tests = None,
    commands: Commands = None,
    timer: Timers = None,
    build: Build = None,
    tolerance: Tolerance = None,
    markdown: MarkdownFile = None,
    expect: Annotated[
        Literal["faster"] | None,
        typer.Option(help="Exit 1 unless a case is faster with an answer that agrees."),
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Print the cases' labels, and time nothing.")
    ] = False,
) -> None:
    """Measure two commits paired, then judge them.

    With another environment for a side and no commit, both sides are the working tree.

    Exits 0 if nothing is slower, 1 if something is, 2 on an error or a failed case, and 3 if
    nothing was measured or it cannot tell.
    """
    from crucible_timer.cli.opening import open_project
    from crucible_timer.errors import CrucibleError
    from crucible_timer.files import remove_output
    from crucible_timer.model.verdicts import Exit, Verdicts

    if watch and head:
        raise CrucibleError("--watch follows the working tree, so leave HEAD out")
    variations = (
        variation_given("base", base_with, base_env, base_python),
        variation_given("head", head_with, head_env, head_python),
    )
    json_file, markdown = output_paths(json_file, markdown)
    files = [path for path in (json_file, markdown) if path and path != STDOUT]
    outputs, stdout = list(files), sys.stdout
    with (
        # asv reports on standard output.
        contextlib.redirect_stdout(sys.stderr),
        open_project(config, script, pytest, timer, build, commands, tolerance) as project,
    ):
        if only_list:
            from crucible_timer.cli.listing import show_labels

            raise typer.Exit(show_labels(project, head, bench or [], outputs, stdout))
        if not any(variations):
            project.start_server()
        # Only now, so that the server imports torch meanwhile.
        from crucible_timer.cli.conclusion import conclude, gates_given
        from crucible_timer.workflows.check import WatchState, run_check
        from crucible_timer.workflows.paired.varied_sides import files_named

        outputs += files_named(variations)
        gates = gates_given(fail_on) or project.config.settings.fail_on

        def check(earlier: WatchState | None = None) -> Verdicts:
            for path in files:  # a watch goes on after a check that fails
                remove_output(path)
            verdicts = run_check(
                project,
                base,
                head,
                bench or [],
                machine=machine,
                require_gpu=require_gpu,
                outputs=outputs,
                full=full,
                earlier=earlier,
                variations=variations if any(variations) else None,
            )
            return replace(
                verdicts,
                scripts=tuple(script or ()),
                pytest=tuple(pytest or ()),
                commands=tuple(commands or ()),
                timers=tuple(timer or ()),
                build=build,
                tolerance=tolerance,
                expect=expect,
            )

        if watch:
            from crucible_timer.workflows import watch as watching

            for verdicts in watching.watch(project, check, outputs, gates):
                with contextlib.redirect_stdout(stdout):
                    conclude(verdicts, json_file, gates, table, project.repo, markdown)
            raise typer.Exit(Exit.INTERRUPTED)
        verdicts = check()
    raise typer.Exit(conclude(verdicts, json_file, gates, table, project.repo, markdown))
