"""Verdicts as a table that a person can read at once."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby

from crucible_timer.model.judgement import Mover, Reason, Verdict
from crucible_timer.model.verdicts import (
    CaseVerdict,
    Exit,
    Finding,
    Verdicts,
    worst_first,
)
from crucible_timer.phrases import counted, format_bound, printable, some_of
from crucible_timer.present import text, words
from crucible_timer.present.findings import findings_of
from crucible_timer.present.headline import advice, headline
from crucible_timer.present.rows import other_changes, row_of
from crucible_timer.stats.gates import exit_of, gaps_of

_HEADER = ("verdict", "base", "head", "change (99% interval)", "case")
_LINES_OF_A_FAILURE = 12


def describe(verdicts: Verdicts, whole_table: bool = False) -> list[str]:
    """The whole answer of `check` and `compare`."""
    title = words.sides_of(verdicts, verdicts.base[:8], verdicts.head[:8])
    where = f" on {printable(verdicts.machine)}" if verdicts.machine else ""
    cases, findings = worst_first(verdicts.cases), findings_of(verdicts.cases)
    if findings:
        title = f"{words.findings_in(findings, cases)}. {title}"
    in_findings = {name for finding in findings for name in finding.cases}
    others = [case for case in cases if whole_table or case.name not in in_findings]
    # A run that cannot tell says so first. Any other ends with its counts.
    opening, closing = [], [headline(verdicts)]
    if verdicts.unfinished:
        closing.append(text.remark(words.unfinished(verdicts)))
    elif gaps_of(verdicts):
        opening, closing = closing, advice(verdicts, printable)
    environments = words.environments_of(verdicts, printable)
    blocks = [
        list(filter(None, [*opening, title + where, environments])),
        finding_lines(findings),
        table(others, fold=not whole_table) + left_out_note(verdicts.left_out),
        closing,
    ]
    return [line for block in blocks if block for line in (*block, "")][:-1]


def gates_note(verdicts: Verdicts, fail_on: Collection[str]) -> list[str]:
    """For a run that passes only because `fail_on` leaves a gate out."""
    passes, passes_all = (exit_of(verdicts, g) is Exit.NOTHING_SLOWER for g in (fail_on, ["all"]))
    if passes and not passes_all:
        return [f"This passes, as it fails only on {', '.join(fail_on)}; see --fail-on"]
    return []


def finding_lines(findings: Sequence[Finding]) -> list[str]:
    width = max((len(finding.word) for finding in findings), default=0)
    lines = []
    for finding in findings:
        cells = finding.word.ljust(width), finding.title, finding.change, finding.worst
        lines.append(printable("  ".join(filter(None, cells))))
        lines += map(text.remark, finding.remarks)
    return lines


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
        text.remark(label if len(some) == len(cases) else f"{label}: {some_of(some)}")
        for label, some in names.items()
    ]


def _is_uneventful(case: CaseVerdict) -> bool:
    is_quiet = case.verdict in (Verdict.SAME, Verdict.SKIPPED) and not other_changes(case)
    return (
        is_quiet and case.mover is not Mover.BASELINE and case.reason != Reason.ONLY_THE_BENCHMARK
    )


def _cells(case: CaseVerdict) -> tuple[str, ...]:
    row = row_of(case)
    return row.word, row.base or "-", row.head or "-", row.change or "-", case.name


def _remarks(case: CaseVerdict) -> list[str]:
    row = row_of(case)
    lines = [row.explanation] if row.explanation else []
    if case.verdict is Verdict.INCONCLUSIVE:
        lines.append(f"{words.could_hide([case])} could hide here")
    return lines + row.causes + row.details[:_LINES_OF_A_FAILURE] + row.labels


def _folded(cases: Sequence[CaseVerdict]) -> list[str]:
    opening = f"{counted(len(cases), 'case')} {words.group_word(cases[0])}"
    timed = [case.reach for case in cases if case.reason != Reason.SAME_WORK]
    if (reach := max(timed, default=math.inf)) < math.inf:
        opening += f", to within {format_bound(reach)}"
    if same_work := sum(case.reason == Reason.SAME_WORK for case in cases):
        opening += f": {same_work:,} of them launch the same kernels"
    if cases[0].verdict is Verdict.SAME:
        return [opening, *label_remarks(cases)]
    names = defaultdict(list)
    for case in cases:
        names[((case.head and case.head.why) or case.explanation).partition("\n")[0]].append(
            case.name
        )
    return [opening, *(text.remark(f"{why}: {some_of(some)}") for why, some in names.items())]
