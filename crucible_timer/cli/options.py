"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.errors import CrucibleError

STDOUT = Path("-")

Bench = Annotated[
    list[str] | None,
    typer.Option(
        "--bench",
        "-b",
        metavar="REGEX",
        help="Only the cases whose name or label matches. May be repeated.",
    ),
]
JsonFile = Annotated[
    Path | None,
    typer.Option(
        "--json", metavar="FILE", dir_okay=False, help="Also write the verdicts here. - is stdout."
    ),
]
MarkdownFile = Annotated[
    Path | None,
    typer.Option(
        "--markdown",
        metavar="FILE",
        dir_okay=False,
        help="Also write a table for a pull request. - is stdout.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="asv.conf.json. [default: the nearest]"),
]
Scripts = Annotated[
    list[str] | None,
    typer.Option(
        "--script",
        metavar='"FILE [ARGS]"',
        help="Take the cases from this script. No config is needed. May be repeated.",
    ),
]
Tests = Annotated[
    list[str] | None,
    typer.Option(
        "--pytest", metavar='"ARGS"', help="Take the cases from these tests. May be repeated."
    ),
]
Timers = Annotated[
    list[str] | None,
    typer.Option(
        "--timer",
        metavar="NAME",
        help="A timing helper of your own, as package.module.function. May be repeated.",
    ),
]
Build = Annotated[
    str | None,
    typer.Option(
        "--build",
        metavar='"CMD"',
        help="Run this in each side's copy first, for a project that is built in place.",
    ),
]
Commands = Annotated[
    list[str] | None,
    typer.Option(
        "--command",
        metavar='"CMD [ARGS]"',
        help="Compare the kernels of this whole program. No config is needed. May be repeated.",
    ),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="How far answers may differ, as a share of their norm. [default: by their dtype]",
    ),
]
FailOn = Annotated[
    str | None,
    typer.Option(
        metavar="COST[,COST]",
        help="What fails: time, host_time, peak_memory, answer, unjudged or all. [default: all]",
    ),
]
WholeTable = Annotated[bool, typer.Option("--table", help="Also print a row for every case.")]


def output_paths(json_file: Path | None, markdown: Path | None) -> tuple[Path | None, Path | None]:
    """Absolute, since opening a project changes the current folder."""
    first, second = (
        one if one in (None, STDOUT) else one and one.absolute() for one in (json_file, markdown)
    )
    if first and first == second:
        raise CrucibleError(f"--json and --markdown cannot both write to {json_file}")
    return first, second
