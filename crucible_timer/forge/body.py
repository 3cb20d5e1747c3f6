"""Verdicts in, one comment's Markdown out."""

import bisect
from collections.abc import Sequence

from crucible_timer.forge.markdown import code, code_list, folded, table
from crucible_timer.forge.summary import closing, opening
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import WORST_FIRST, CaseVerdict, Verdicts, worst_first
from crucible_timer.present.rows import Row, row_of, with_changed_costs
from crucible_timer.present.words import group_word, tally

# GitHub takes 65,536 characters, and the marker needs room. GitLab takes more than anyone reads.
MAX_BODY_BYTES = 64_500
_MAX_ROWS = MAX_BODY_BYTES // len("| `x` |\n")
_UNFOLDED = (Verdict.SLOWER, Verdict.FAILED)
_LEADING_ROWS = 5  # of each unfolded table, so that neither crowds the other out


def render(run: Verdicts) -> str:
    cases = _by_importance(worst_first(with_changed_costs(run.cases)))
    rows = [(case.verdict, _row(case)) for case in cases[:_MAX_ROWS]]
    before, after = opening(run), closing(run)

    def body(kept: int) -> str:
        blocks = [*before, *_tables(rows[:kept], cases), *_left_out(cases[kept:]), *after]
        return "\n\n".join(blocks) + "\n"

    def size(kept: int) -> int:
        return len(body(kept).encode())

    if size(len(rows)) <= MAX_BODY_BYTES:
        return body(len(rows))
    return body(bisect.bisect_right(range(1, len(rows)), MAX_BODY_BYTES, key=size))


def _by_importance(cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    leading: list[CaseVerdict] = []
    rest: list[CaseVerdict] = []
    for verdict in WORST_FIRST:
        group = [case for case in cases if case.verdict == verdict]
        lead = _LEADING_ROWS if verdict in _UNFOLDED else 0
        leading += group[:lead]
        rest += group[lead:]
    return leading + rest


def _tables(rows: Sequence[tuple[str, dict[str, str]]], cases: Sequence[CaseVerdict]) -> list[str]:
    blocks = []
    for verdict in WORST_FIRST:
        if not (shown := [row for row_verdict, row in rows if row_verdict == verdict]):
            continue
        group = [case for case in cases if case.verdict == verdict]
        if verdict in _UNFOLDED:
            title = " or ".join(sorted(set(map(group_word, group)))).capitalize()
            blocks.append(f"**{title}**\n\n{table(shown)}")
        else:
            blocks.append(folded(tally(group), table(shown)))
    return blocks


def _left_out(cases: Sequence[CaseVerdict]) -> list[str]:
    if not cases:
        return []
    return [f"Rows left out to fit the comment: {len(cases):,} ({tally(cases)}). The file has all."]


def _row(case: CaseVerdict) -> dict[str, str]:
    row = row_of(case, quote=code)
    return {
        "Case": code(case.name) or "(blank)",
        "Before": row.base,
        "After": row.head,
        "Change (99% interval)": row.change,
        "Throughput": row.throughput if case.unit == "seconds" else "",
        "Notes": code_list([*_reasons(case, row), *row.labels]),
    }


def _reasons(case: CaseVerdict, row: Row) -> list[str]:
    """In a cell there is room only for what the table's title does not already say."""
    if case.verdict.is_change or case.verdict is Verdict.SAME:
        return row.explanation.split("; ")[1:]
    if case.head and (case.head.why or "").strip():
        return row.details[:1]
    return [row.explanation, *row.details]
