"""`crucible-timer init`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.errors import CrucibleError


class Forge(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


def command(
    ci: Annotated[
        Forge | None, typer.Option(metavar="github|gitlab", help="Also write the CI jobs.")
    ] = None,
    install_from: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The git URL[@COMMIT] from which CI installs crucible-timer. "
            "[default: where this copy came from]",
        ),
    ] = None,
    pages: Annotated[
        bool,
        typer.Option(
            "--pages",
            help="Have CI publish the site on Pages, which may be public. "
            "[default: keep it as the job's artifact]",
        ),
    ] = False,
) -> None:
    """Write the config for this repository. It adds what is missing, and overwrites nothing."""
    from crucible_timer.scaffold.init import set_up

    if ci is None and (pages or install_from is not None):
        flag = "--pages" if pages else "--install-from"
        raise CrucibleError(f"{flag} is for the CI files; add --ci github or --ci gitlab")
    print("\n".join(set_up(Path.cwd(), ci, install_from, pages)))
