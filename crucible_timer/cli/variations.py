"""The options that give one side another environment."""

import re
from typing import Annotated

import typer

from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import Variation

_PANEL = "Another environment for one side"

With = Annotated[
    list[str] | None,
    typer.Option(metavar="REQ", help="A pip requirement. May be repeated.", rich_help_panel=_PANEL),
]
Env = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="A variable. May be repeated.", rich_help_panel=_PANEL),
]
Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="An environment's interpreter.", rich_help_panel=_PANEL),
]


def variation_given(
    side: str, requirements: list[str] | None, variables: list[str] | None, python: str | None
) -> Variation:
    """Call it before the project is opened, which changes the current folder."""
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
