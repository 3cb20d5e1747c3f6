"""`crucible-timer check`."""

import re
from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, MeasuringOptions, OutputOptions, Sources
from crucible_timer.errors import CrucibleError
from crucible_timer.files import remove_output
from crucible_timer.model.environment import Variation
from crucible_timer.model.verdicts import Exit, Verdicts

With = Annotated[
    list[str] | None,
    typer.Option(metavar="REQ", help="Give that side this pip requirement. May be repeated."),
]
Env = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="Give that side this variable. May be repeated."),
]
Python = Annotated[
    str | None, typer.Option(metavar="PATH", help="Run that side with this interpreter.")
]


def command(
    base: Annotated[
        str | None, typer.Argument(help="[default: where HEAD left the main branch]")
    ] = None,
    head: Annotated[
        str | None, typer.Argument(help="[default: the working tree, with uncommitted edits]")
    ] = None,
    *,
    bench: Bench = None,
    sources: Sources,
    output: OutputOptions,
    measuring: MeasuringOptions,
    watch: Annotated[
        bool, typer.Option("--watch", help="Check the working tree again at each save.")
    ] = False,
    base_with: With = None,
    head_with: With = None,
    base_env: Env = None,
    head_env: Env = None,
    base_python: Python = None,
    head_python: Python = None,
) -> None:
    """Measure two commits side by side, and judge them. Nothing is stored.

    With another environment for a side and no commit, both sides are the working tree.

    Exits 0 if nothing is slower, 1 if something is, 2 on an error or a failed case, and 3 if
    nothing was measured or a case could not be judged. A case that is only noisy passes.
    """
    from crucible_timer.cli.invocation import invoked

    if watch and head:
        raise CrucibleError("--watch follows the working tree, so leave HEAD out")
    variations = (
        _variation("base", base_with, base_env, base_python),
        _variation("head", head_with, head_env, head_python),
    )
    with invoked(sources, measuring, output) as invocation:
        project = invocation.project
        if measuring.only_list:
            raise typer.Exit(invocation.list_labels(head, bench or []))
        if not any(variations):
            project.start_server()
        # Only now, so that the server imports torch meanwhile.
        from crucible_timer.workflows.check import WatchState, run_check
        from crucible_timer.workflows.paired.varied_sides import files_named

        no_edits = [*output.files, *files_named(variations)]

        def check(earlier: WatchState | None = None) -> Verdicts:
            for path in output.files:  # a watch goes on after a check that fails
                remove_output(path)
            verdicts = run_check(
                *(project, base, head, bench or []),
                machine=measuring.machine,
                require_gpu=measuring.require_gpu,
                outputs=no_edits,
                full=measuring.full,
                earlier=earlier,
                variations=variations if any(variations) else None,
            )
            return invocation.with_flags(verdicts)

        if watch:
            from crucible_timer.workflows import watch as watching

            for verdicts in watching.watch(project, check, no_edits, invocation.gates):
                invocation.conclude(verdicts)
            raise typer.Exit(Exit.INTERRUPTED)
        verdicts = check()
    raise typer.Exit(invocation.conclude(verdicts))


def _variation(
    side: str, requirements: list[str] | None, variables: list[str] | None, python: str | None
) -> Variation:
    """One side's other environment. Its paths start here, so the project must not be open yet."""
    for text in requirements or ():
        if not text.strip() or text.lstrip().startswith("-"):
            raise CrucibleError(
                f"--{side}-with takes one requirement, such as triton==3.6.0, and not {text!r}"
            )
    values = {}
    for text in variables or ():
        if not (found := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", text, re.ASCII | re.DOTALL)):
            raise CrucibleError(f"--{side}-env takes NAME=VALUE, and not {text!r}")
        values[found[1]] = found[2]
    if python == "":
        raise CrucibleError(f"--{side}-python is empty; give an interpreter's path")
    wanted = dict.fromkeys(text.strip() for text in requirements or ())
    return Variation(tuple(wanted), tuple(sorted(values.items())), python)
