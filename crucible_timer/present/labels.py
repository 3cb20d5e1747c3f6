"""Verdicts under their short names, alone and in groups."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from crucible_timer.model.labels import labels_of, split_outside_brackets
from crucible_timer.model.verdicts import CaseVerdict

_WIDEST_TITLE = 64


def labelled(cases: Sequence[CaseVerdict]) -> tuple[CaseVerdict, ...]:
    """Give each case its label, unless all have one."""
    if all(case.label for case in cases):
        return tuple(cases)
    labels = labels_of(cases).by_name
    return tuple(replace(case, label=labels[case.name]) for case in cases)


def title_of(cases: Sequence[CaseVerdict]) -> str:
    """One title for several cases.

    It reads like "norm forward, x=4096/8192" if they are all the combinations that this names.
    """
    if len(cases) == 1:
        return cases[0].title
    rows = [split_outside_brackets(case.title, ",") for case in cases]
    columns = [
        sorted(set(one), key=lambda text: (len(text), text)) for one in zip(*rows, strict=False)
    ]
    is_grid = len({(case.benchmark, len(row)) for case, row in zip(cases, rows, strict=True)}) == 1
    if is_grid and math.prod(map(len, columns)) == len(cases):
        title = ", ".join(map(_alternatives, columns))
        if len(title) <= _WIDEST_TITLE:
            return title
    return f"{cases[0].title} and {len(cases) - 1:,} more"


def short_title(one: CaseVerdict, cases: Sequence[CaseVerdict]) -> str:
    """One case's title without what all of these share, such as "x=4096"."""
    own, *rows = (split_outside_brackets(case.title, ", ") for case in (one, *cases))
    return " ".join(word for word in own if not all(word in row for row in rows)) or one.title


def _alternatives(texts: Sequence[str]) -> str:
    """Join texts that begin alike, so that "x=1" and "x=2" become "x=1/2"."""
    starts = (texts[0][: found.end()] for found in re.finditer("[ =]", texts[0]))
    start = max((one for one in starts if all(t.startswith(one) for t in texts)), default="")
    return start + "/".join(text.removeprefix(start) for text in texts)
