"""The command line: it parses the arguments, calls a workflow and prints the result."""

import functools
import importlib
import io
import itertools
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from crucible_timer.cli import commands
from crucible_timer.cli.options import with_option_groups
from crucible_timer.errors import CrucibleError, NothingToMeasureError
from crucible_timer.files import remove_output
from crucible_timer.git import forget_calling_repository
from crucible_timer.interrupts import heeding_interrupts
from crucible_timer.model.verdicts import Exit


def build_app(called: str | None = None) -> typer.Typer:
    """Build the Typer app, with only the `called` command if that is one, as each takes time."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # Rich's help screen alone takes longer to import than the whole command.
        rich_markup_mode=None,
    )
    app.callback()(_overview)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [called] if called in names else names:
        command = importlib.import_module(f"{commands.__name__}.{name}").command
        app.command(name)(_never_exit_1_by_accident(with_option_groups(command)))
    return app


def _never_exit_1_by_accident(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that an interrupt or a closed pipe does not exit 1, for "slower"."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            with heeding_interrupts():
                command(**arguments)
        except KeyboardInterrupt:
            sys.exit(Exit.INTERRUPTED)
        except (BrokenPipeError, EOFError) as error:
            raise CrucibleError(f"a pipe or a file ended early: {error}") from error

    return guarded


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"crucible-timer {version('crucible-timer')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tell whether a commit made GPU code slower."""


def _remove_older_verdicts(words: list[str]) -> None:
    """Remove the `--json` and `--markdown` files of an earlier run.

    A failed run's reader would take them for its own, and even parsing the words may fail.
    """
    if words[:1] in (["check"], ["compare"], ["rank"]) and "--help" not in words:
        for before, word in itertools.pairwise(words):
            for flag in ("--json", "--markdown"):
                name = word.removeprefix(f"{flag}=")
                if (before == flag or name != word) and name != "-":
                    _refuse_an_input(flag, Path(name))
                    remove_output(Path(name))


def _refuse_an_input(flag: str, path: Path) -> None:
    """Where the flag's own file name was forgotten, the next word is a script or a candidate."""
    if path.is_file():
        with path.open("rb") as file:
            is_patch = file.read(5) in (b"diff ", b"From ", b"--- a")
        if is_patch or path.suffix in (".py", ".patch", ".diff"):
            raise CrucibleError(
                f"{flag} would overwrite {path}; give it its own file, or - for standard output"
            )


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with heeding_interrupts():
            _remove_older_verdicts(sys.argv[1:])
            forget_calling_repository()
            app = build_app(*sys.argv[1:2])
        app(prog_name="crucible-timer")
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except NothingToMeasureError as error:
        _fail(f"error: {error}", Exit.NOTHING_MEASURED)
    except (CrucibleError, OSError) as error:
        _fail(f"error: {error}")
    except ModuleNotFoundError as error:
        _fail(f"error: {error}; install it, or install crucible-timer again without --no-deps")
    # Python's own exit status for a crash is 1, which here means "something is slower".
    except Exception as error:
        where = traceback.format_exc() if os.environ.get("CRUCIBLE_TRACEBACK") else ""
        _fail(
            f"{where}internal error: {type(error).__name__}: {error}\n"
            "Set CRUCIBLE_TRACEBACK=1 to see where, and please report it."
        )


def _fail(message: str, status: Exit = Exit.FAILED) -> NoReturn:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"{message}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
