"""Plain columns for a terminal or a log, in which a user's text stays text."""

import os
import re
import sys
import textwrap
from collections.abc import Sequence

from crucible_timer.phrases import printable

WIDTH = 100
_INDENT = "    "


def show(lines: Sequence[str]) -> None:
    """Print the lines.

    A reader that leaves early, as `head` does, must not change the exit code.
    """
    try:
        print("\n".join(lines).strip("\n"), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks stay and tabs become spaces."""
    return "\n".join(map(printable, text.expandtabs().split("\n")))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad rows into columns. Nothing is cut or wrapped, so a long column belongs last."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in cells]


def wrapped(lines: Sequence[str]) -> list[str]:
    """Break lines at spaces to fit `WIDTH`. One stays whole if a word of it would not fit."""
    return [part for line in lines for part in _wrapped(line)]


def _wrapped(line: str) -> list[str]:
    if len(line) <= WIDTH:
        return [line]
    # A CI service takes an indented line that begins with :: for a command too.
    glued = re.sub(" (?= *::)", "\0", line)
    parts = textwrap.wrap(
        glued, WIDTH, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
    )
    fits = all(len(part) <= WIDTH for part in parts)
    return [part.replace("\0", " ") for part in parts] if fits else [line]


def remark(text: str) -> str:
    # Never at the start of a line, where a CI service could take it for a command.
    return f"  - {printable(text)}"


def say(text: str) -> None:
    """Print progress, on standard error."""
    print(text, file=sys.stderr, flush=True)
