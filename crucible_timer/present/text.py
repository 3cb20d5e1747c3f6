"""Plain columns for a terminal or a log, in which a user's text stays text."""

import os
import sys
from collections.abc import Sequence

from crucible_timer.phrases import printable


def show(lines: Sequence[str]) -> None:
    """A reader that leaves early, as `head` does, must not change the exit code."""
    try:
        print("\n".join(lines).strip("\n"), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks stay and tabs become spaces."""
    return "\n".join(map(printable, text.expandtabs().split("\n")))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Nothing is cut or wrapped, so the column that may be long belongs last."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in cells]


def remark(text: str) -> str:
    # Never at the start of a line, where a CI service could take it for a command.
    return f"  - {printable(text)}"


def say(text: str) -> None:
    """Progress, which stays out of the answer on standard output."""
    print(text, file=sys.stderr, flush=True)
