"""`crucible-timer rank`."""

from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.cli.options import Bench, MeasuringOptions, OutputOptions, Sources


def command(
    candidates: Annotated[
        list[str],
        typer.Argument(metavar="CANDIDATE...", help="A revision, a patch file or a folder."),
    ],
    *,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REV", help="The base. [default: where the candidates left the main branch]"
        ),
    ] = None,
    bench: Bench = None,
    sources: Sources,
    output: OutputOptions,
    measuring: MeasuringOptions,
) -> None:
    """Measure several candidates against one base, and order them.

    A candidate is eligible if a check of it would pass. Exits 0 if one is, and otherwise as a
    check of the first in the order would.
    """
    from crucible_timer.cli.invocation import invoked

    named = [(name, Path(name).absolute()) for name in candidates]
    with invoked(sources, measuring, output) as invocation:
        if measuring.only_list:
            raise typer.Exit(invocation.list_labels(base, bench or []))
        invocation.project.start_server()
        # Only now, so that the server imports torch meanwhile.
        from crucible_timer.workflows.rank import run_rank

        ranking = run_rank(
            *(invocation.project, named, base, bench or [], invocation.gates),
            machine=measuring.machine,
            require_gpu=measuring.require_gpu,
            outputs=output.files,
            full=measuring.full,
        )
    raise typer.Exit(invocation.conclude(invocation.with_flags(ranking.best), ranking))
