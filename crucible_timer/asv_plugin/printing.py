"""What asv prints, without the terminal escapes and secrets that a benchmark's text may hold."""

from typing import IO

from asv_runner import console

from crucible_timer.present.text import printable_lines
from crucible_timer.redaction import redact


class _Coloured(str):
    """Safe text between asv's own colour codes."""


def install() -> None:
    stock_colour, stock_write = console._color_text, console._write_with_fallback

    def colour(text: str, color: str) -> str:
        return _Coloured(stock_colour(_safe(text), color))

    def write(text: str, file: IO[str]) -> None:
        stock_write(text if isinstance(text, _Coloured) else _safe(text), file)

    console._color_text, console._write_with_fallback = colour, write


def _safe(text: str) -> str:
    return printable_lines(redact(text))
