"""Markdown in which untrusted text stays text."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from crucible_timer.phrases import some_of

MAX_TEXT_CHARS = 400
_MAX_LISTED = 4
_WORD_JOINER = "\u2060"


def code(text: str) -> str:
    """A code span: the one inline form in which neither forge sees mentions, links or HTML."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: MAX_TEXT_CHARS + 1])
    if len(text) > MAX_TEXT_CHARS:
        text = text[:MAX_TEXT_CHARS] + "…"
    if not (text := text.strip()):
        return ""
    # The shortest fence that will do, as GitHub does not take a very long one for a fence.
    runs = {len(run) for run in re.findall("`+", text)}
    fence = "`" * next(length for length in itertools.count(1) if length not in runs)
    return f"{fence} {text} {fence}" if runs else f"{fence}{text}{fence}"


def code_list(texts: Iterable[str]) -> str:
    """The first few distinct texts, and how many more there are."""
    return some_of([code(text) for text in dict.fromkeys(texts) if text.strip()], _MAX_LISTED)


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """A table of rows that map a column's title to Markdown, less the columns that are empty."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row[title] for title in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"


def _cell(markdown: str) -> str:
    # Parsers disagree on whether a pipe after two backslashes ends the cell, so never write one.
    return markdown.replace("\\|", f"\\{_WORD_JOINER}|").replace("|", "\\|")
