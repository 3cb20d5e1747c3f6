"""Verdicts as a table that a person can read at once."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from crucible_timer.model.judgement import Mover, Verdict
from crucible_timer.model.verdicts import CaseVerdict, Exit, Verdicts, exit_code, worst_first
from crucible_timer.present import text, words
from crucible_timer.present.numbers import format_bound
from crucible_timer.present.rows import row_of, with_changed_costs

_HEADER = ("verdict", "base", "head", "change (99% interval)", "case")
_LINES_OF_A_FAILURE = 12


def describe(verdicts: Verdicts) -> list[str]:
    """The whole answer of `check` and `compare`."""
    title = words.sides_of(verdicts, verdicts.base[:8], verdicts.head[:8])
    where = f" on {text.printable(verdicts.machine)}" if verdicts.machine else ""
    cases = worst_first(with_changed_costs(verdicts.cases))
    lines = table(cases) + left_out_note(verdicts.left_out)
    return [title + where, "", *([*lines, ""] if lines else []), _summary(verdicts, cases)]


def table(cases: Sequence[CaseVerdict], fold: bool = True) -> list[str]:
    """In the order given. `fold` turns the unchanged and the skipped cases into counts."""
    shown = [case for case in cases if not (fold and _is_uneventful(case))]
    header, *rows = text.aligned([_HEADER, *map(_cells, shown)])
    lines = [header] if shown else []
    for remarks, group in groupby(zip(shown, rows, strict=True), lambda row: _remarks(row[0])):
        alike = [row for _, row in group]
        scope = f"these {len(alike):,}: " if len(alike) > 1 else ""
        lines += alike
        lines += [text.remark(line if line.startswith(" ") else scope + line) for line in remarks]
    for verdict in (Verdict.SKIPPED, Verdict.SAME) if fold else ():
        if folded := [case for case in cases if case.verdict is verdict and _is_uneventful(case)]:
            lines += ["", *_folded(folded)] if lines else _folded(folded)
    return lines


def left_out_note(count: int) -> list[str]:
    return [words.left_out(count)] if count else []


def label_remarks(cases: Sequence[CaseVerdict]) -> list[str]:
    """Each label once, with the cases that have it unless that is all of them."""
    names = defaultdict(list)
    for case in cases:
        for label in row_of(case).labels:
            names[label].append(case.name)
    return [
        text.remark(label if len(some) == len(cases) else f"{label}: {words.some_of(some)}")
        for label, some in names.items()
    ]


def _summary(verdicts: Verdicts, cases: Sequence[CaseVerdict]) -> str:
    tally = words.tally(cases)
    if exit_code(cases) is not Exit.NOTHING_MEASURED:
        is_judged = any(case.verdict in words.JUDGED for case in cases)
        return tally + _gap(cases) if is_judged else f"Nothing was compared: {tally}"
    if any(case.head for case in cases) or verdicts.left_out:
        cause = tally or "no selected case has a clock"
    elif verdicts.bench and not cases:
        cause = "no case matches " + " or ".join(f"-b {pattern!r}" for pattern in verdicts.bench)
        if any(re.search(r"(?<!\\)\(", pattern) for pattern in verdicts.bench):
            cause += r"; -b is a regular expression, so write a case's parentheses as \( and \)"
    elif verdicts.paired:
        cause = "the suite has no benchmark"
    else:
        cause = f"it has no stored results; run `asv run {verdicts.head[:8]}^!`"
    return f"Nothing was measured at the head: {cause}"


def _gap(cases: Sequence[CaseVerdict]) -> str:
    count = sum(case.verdict is Verdict.INCOMPARABLE for case in cases)
    unseen = f"\nNot compared, so a slowdown would not show: {words.counted(count, 'case')}"
    return unseen if count else ""


def _is_uneventful(case: CaseVerdict) -> bool:
    return case.verdict in (Verdict.SAME, Verdict.SKIPPED) and case.mover is not Mover.BASELINE


def _cells(case: CaseVerdict) -> tuple[str, ...]:
    row = row_of(case)
    return row.word, row.base or "-", row.head or "-", row.change or "-", case.name


def _remarks(case: CaseVerdict) -> list[str]:
    row = row_of(case)
    lines = [row.explanation] if row.explanation else []
    if case.verdict is Verdict.INCONCLUSIVE:
        lines.append(f"{words.could_hide([case])} could hide here")
    return lines + row.details[:_LINES_OF_A_FAILURE] + row.labels


def _folded(cases: Sequence[CaseVerdict]) -> list[str]:
    opening = f"{words.counted(len(cases), 'case')} {words.group_word(cases[0])}"
    if (reach := max(case.reach for case in cases)) < math.inf:
        opening += f", to within {format_bound(reach)}"
    if cases[0].verdict is Verdict.SAME:
        return [opening, *label_remarks(cases)]
    names = defaultdict(list)
    for case in cases:
        names[((case.head and case.head.why) or case.explanation).partition("\n")[0]].append(
            case.name
        )
    return [opening, *(text.remark(f"{why}: {words.some_of(some)}") for why, some in names.items())]
