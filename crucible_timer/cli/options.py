"""The options that several commands share, alone or in groups. The manual prints their help."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from crucible_timer.config import parse_gates
from crucible_timer.errors import CrucibleError

STDOUT = Path("-")


def _repeatable(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=f"{help} May be repeated.")


def _output_file(flag: str, what: str) -> Any:
    text = f"Also write {what} here. `-` is standard output."
    return typer.Option(flag, metavar="FILE", dir_okay=False, help=text)


BENCH = _repeatable(
    "--bench", "-b", metavar="REGEX", help="Only the cases whose name or label matches."
)
Bench = Annotated[list[str] | None, BENCH]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The config. [default: the nearest asv.conf.json]"
    ),
]
MachineName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The machine's name. [default: from its hardware]"),
]
StoredMachine = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use only this machine's stored results.")
]


@dataclass
class Sources:
    """Where the cases come from, and how the project is built."""

    scripts: Annotated[
        list[str] | None,
        _repeatable(
            "--script",
            metavar='"FILE [ARGS]"',
            help="Take the cases from this script, or from `-m MODULE`.",
        ),
    ] = None
    pytest: Annotated[
        list[str] | None,
        _repeatable(metavar='"ARGS"', help="Take the cases from tests that call a timing helper."),
    ] = None
    commands: Annotated[
        list[str] | None,
        _repeatable(
            "--command", metavar='"CMD [ARGS]"', help="Compare the kernels of this whole program."
        ),
    ] = None
    timers: Annotated[
        list[str] | None,
        _repeatable(
            "--timer", metavar="NAME", help="Your own timing helper, as `package.module.function`."
        ),
    ] = None
    build: Annotated[
        str | None,
        typer.Option(metavar='"CMD"', help="Build each side's copy in place with this command."),
    ] = None
    config: ConfigFile = None


@dataclass
class OutputOptions:
    """What a comparison fails on, and where its verdicts go."""

    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="COST[,COST]",
            help="What fails: time, host_time, peak_memory, answer, unjudged or all. "
            "[default: all]",
        ),
    ] = None
    table: Annotated[bool, typer.Option("--table", help="Also print a row for every case.")] = False
    json_file: Annotated[Path | None, _output_file("--json", "the verdicts")] = None
    markdown: Annotated[Path | None, _output_file("--markdown", "a table for a pull request")] = (
        None
    )

    def __post_init__(self) -> None:
        given = self.json_file
        # Opening a project changes the current folder.
        self.json_file, self.markdown = (
            one if one in (None, STDOUT) else one and one.absolute()
            for one in (self.json_file, self.markdown)
        )
        if self.json_file and self.json_file == self.markdown:
            raise CrucibleError(f"--json and --markdown cannot both write to {given}")

    @property
    def gates(self) -> tuple[str, ...]:
        """What `--fail-on` names. Empty where it was not given."""
        names = [name.strip() for name in (self.fail_on or "").split(",")]
        return () if self.fail_on is None else parse_gates(names, "--fail-on")

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.json_file, self.markdown) if path and path != STDOUT]


@dataclass
class MeasuringOptions:
    """How `check` and `rank` measure, and what they demand."""

    only_list: Annotated[
        bool, typer.Option("--list", help="Print the cases' labels, and time nothing.")
    ] = False
    expect: Annotated[
        Literal["faster"] | None,
        typer.Option(
            metavar="faster",
            help="Exit 1 unless the head, or the first candidate, has a faster case whose answer "
            "agrees.",
        ),
    ] = None
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="How far answers may differ, as a share of their norm. [default: by their dtype]",
        ),
    ] = None
    full: Annotated[
        bool, typer.Option("--full", help="Take every round, whatever the records say.")
    ] = False
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Exit 2 if there is no usable GPU.")
    ] = False
    machine: MachineName = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees each field of a dataclass parameter as an option."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        one.name: one.annotation for one in own if is_dataclass(one.annotation)
    }

    @functools.wraps(command)
    def flat(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{one.name: arguments.pop(one.name) for one in fields(group)})
        command(**arguments)

    parameters = [
        part.replace(kind=part.KEYWORD_ONLY)
        for one in own
        for part in (
            inspect.signature(one.annotation).parameters.values() if one.name in groups else [one]
        )
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return flat
