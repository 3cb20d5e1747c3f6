"""`crucible-timer comment`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    pr: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The request's number. [default: the CI job's]"),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Each key keeps one comment. [default: FILE's machine]"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the Markdown and post nothing.")
    ] = False,
) -> None:
    """Post a `--json` file on a pull or merge request, as one comment that is kept up to date."""
    from crucible_timer.comments.body import render
    from crucible_timer.comments.github import add_to_step_summary
    from crucible_timer.comments.posting import post
    from crucible_timer.comments.tokens import hide_tokens
    from crucible_timer.store.verdicts import read_verdicts

    run = read_verdicts(file, redact=hide_tokens)
    body = render(run)
    add_to_step_summary(body)
    if dry_run:
        print(body, end="")
    else:
        print(post(body, key=key or run.machine, started=run.start_time(), number=pr))
