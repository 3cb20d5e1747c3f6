"""`crucible-timer explain`."""

import typer

from crucible_timer.cli.options import Bench, Sources


def command(*, bench: Bench = None, sources: Sources) -> None:
    """Show what one call of each case asks of the GPU, in the working tree.

    Exits 2 if a case fails, and 3 if none ran.
    """
    from crucible_timer.cli.opening import open_project
    from crucible_timer.present.records import describe_profiles
    from crucible_timer.present.text import show
    from crucible_timer.workflows.explain import run_explain

    with open_project(sources) as project:
        results = run_explain(project, bench or [])
    lines, status = describe_profiles(results)
    show(lines)
    raise typer.Exit(status)
