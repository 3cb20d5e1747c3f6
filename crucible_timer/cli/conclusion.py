"""How `check` and `compare` end."""

from pathlib import Path
from typing import NoReturn

import typer

from crucible_timer.model.verdicts import Verdicts, exit_code
from crucible_timer.present import terminal
from crucible_timer.present.text import show
from crucible_timer.store.verdicts import write_verdicts


def conclude(verdicts: Verdicts, json_file: Path | None) -> NoReturn:
    show(terminal.describe(verdicts))  # first, so that a bad path cannot lose it
    if json_file:
        write_verdicts(json_file, verdicts)
    raise typer.Exit(exit_code(verdicts.cases))
