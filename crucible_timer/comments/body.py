"""The Markdown of a pull request's comment."""

import bisect
import re
from collections.abc import Container, Sequence
from dataclasses import replace

from crucible_timer.comments.markdown import code, code_list, folded, table
from crucible_timer.comments.summary import closing, fits_a_cell, opening
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import WORST_FIRST, CaseVerdict, Finding, Verdicts, worst_first
from crucible_timer.present.findings import findings_of
from crucible_timer.present.labels import labelled
from crucible_timer.present.notes import notes_of
from crucible_timer.present.rows import Row, other_changes, row_of
from crucible_timer.present.words import findings_in, group_word, tally

# GitHub takes 65,536 characters, and the marker needs room. GitLab takes more than anyone reads.
MAX_BODY_BYTES = 64_500
_MAX_ROWS = MAX_BODY_BYTES // len("| `x` |\n")
_UNFOLDED = (Verdict.SLOWER, Verdict.FAILED)
_MOST_REMARKS = 6
_LEADING_ROWS = 5  # of each unfolded table, so that neither crowds the other out


def render(run: Verdicts) -> str:
    run = replace(run, cases=labelled(run.cases))
    cases = _by_importance(worst_first(run.cases))
    rows = [(case.verdict, cells_of(case)) for case in cases[:_MAX_ROWS]]
    # Where each finding is one row with nothing more to say, the tables say it all.
    findings = findings_of(run.cases)
    says_more = any(case.causes or other_changes(case) for case in cases) or any(
        len(f.cases) > 1 for f in findings
    )
    before, after = opening(run) + (_findings(findings, cases) if says_more else []), closing(run)
    unfolded = () if says_more else _UNFOLDED

    def body(kept: int) -> str:
        blocks = [*before, *_tables(rows[:kept], cases, unfolded), *_left_out(cases[kept:]), *after]
        return "\n\n".join(blocks) + "\n"

    def size(kept: int) -> int:
        return len(body(kept).encode())

    if size(len(rows)) <= MAX_BODY_BYTES:
        return body(len(rows))
    return body(bisect.bisect_right(range(1, len(rows)), MAX_BODY_BYTES, key=size))


def _findings(findings: Sequence[Finding], cases: Sequence[CaseVerdict]) -> list[str]:
    items: list[str] = []
    room, notes = MAX_BODY_BYTES // 2, notes_of(cases)
    for finding in findings:
        word = finding.word if re.fullmatch("[a-z, ]{1,30}", finding.word) else code(finding.word)
        cells = [f"**{word}**", code(finding.title), finding.change, code(finding.worst)]
        own = [remark for remark in finding.remarks if remark.strip() and remark not in notes]
        remarks = map(code, own[:_MOST_REMARKS])
        item = "\n  - ".join([f"- {' '.join(filter(None, cells))}", *remarks])
        if (room := room - len(item.encode())) < 0:
            items.append(f"- and {len(findings) - len(items):,} more, which the file has")
            break
        items.append(item)
    return [f"**{findings_in(findings, cases)}**", "\n".join(items)]


def _by_importance(cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    leading: list[CaseVerdict] = []
    rest: list[CaseVerdict] = []
    for verdict in WORST_FIRST:
        group = [case for case in cases if case.verdict == verdict]
        lead = _LEADING_ROWS if verdict in _UNFOLDED else 0
        leading += group[:lead]
        rest += group[lead:]
    return leading + rest


def _tables(
    rows: Sequence[tuple[str, dict[str, str]]],
    cases: Sequence[CaseVerdict],
    unfolded: Container[Verdict],
) -> list[str]:
    blocks = []
    for verdict in WORST_FIRST:
        if not (shown := [row for row_verdict, row in rows if row_verdict == verdict]):
            continue
        group = [case for case in cases if case.verdict == verdict]
        if verdict in unfolded:
            title = " or ".join(sorted(set(map(group_word, group)))).capitalize()
            blocks.append(f"**{title}**\n\n{table(shown)}")
        else:
            blocks.append(folded(tally(group), table(shown)))
    return blocks


def _left_out(cases: Sequence[CaseVerdict]) -> list[str]:
    if not cases:
        return []
    return [f"Rows left out to fit the comment: {len(cases):,} ({tally(cases)}). The file has all."]


def cells_of(case: CaseVerdict) -> dict[str, str]:
    row = row_of(case, quote=code)
    return {
        "Case": code(case.title) or "(blank)",
        "Before": row.base,
        "After": row.head,
        "Change (99% interval)": row.change,
        "Throughput": row.throughput if case.unit == "seconds" else "",
        "Notes": code_list([*_reasons(case, row), *filter(fits_a_cell, row.labels)]),
    }


def _reasons(case: CaseVerdict, row: Row) -> list[str]:
    """The reasons for a row's cell, less what its verdict already says."""
    if case.verdict.is_change or case.verdict is Verdict.SAME:
        return [*row.reasons, *other_changes(case).values()]
    if case.head and (case.head.why or "").strip():
        return row.details[:1]
    return [*row.reasons, *row.details]
