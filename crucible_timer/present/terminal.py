"""Verdicts as lines that a person can read at once. Each thing is said once, in 100 columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from itertools import groupby

from crucible_timer.model.judgement import Mover, Reason, Verdict
from crucible_timer.model.verdicts import (
    WORST_FIRST,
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
from crucible_timer.present.labels import labelled
from crucible_timer.present.notes import notes_of, sentence
from crucible_timer.present.rows import other_changes, row_of
from crucible_timer.stats.exit_codes import exit_of, gaps_of

_HEADER = ("verdict", "base", "head", "change (99% interval)", "case")
_LINES_OF_A_FAILURE = 12
_SAME_KERNELS = "with the same kernels"
_APART: dict[str, str] = {  # unchanged cases that the bound does not cover
    Reason.SAME_WORK: _SAME_KERNELS,
    Reason.SAME_LAUNCHES: _SAME_KERNELS,
    Reason.NEGLIGIBLE: "with a negligible share of the GPU time",
}


def describe(verdicts: Verdicts, whole_table: bool = False) -> list[str]:
    """The whole answer of `check` and `compare`. The headline comes first."""
    verdicts = replace(verdicts, cases=labelled(verdicts.cases))
    title = words.sides_of(verdicts, verdicts.base[:8], verdicts.head[:8])
    where = f" on {printable(verdicts.machine)}" if verdicts.machine else ""
    cases, findings = worst_first(verdicts.cases), findings_of(verdicts.cases)
    if findings:
        title = f"{words.findings_in(findings, cases)}. {title}"
    in_findings = {name for finding in findings for name in finding.cases}
    others = [case for case in cases if whole_table or case.name not in in_findings]
    others.sort(key=lambda case: (WORST_FIRST.index(case.verdict), case.reason))
    # A note stays with a finding only if it is about those cases and no others.
    notes, groups = notes_of(cases), {frozenset(finding.cases) for finding in findings}
    general = {
        note: some for note, some in notes.items() if {case.name for case in some} not in groups
    }
    findings = [
        replace(one, remarks=tuple(line for line in one.remarks if line not in general))
        for one in findings
    ]
    said = {line for finding in findings for line in finding.remarks}
    closing = advice(verdicts, printable) if gaps_of(verdicts) else []
    if verdicts.unfinished:
        closing = [text.remark(words.unfinished(verdicts))]
    context = [
        words.environments_of(verdicts, printable),
        words.shared_by(verdicts.cases, printable, verdicts.bench),
        words.the_limit(cases) if findings or whole_table else "",
    ]
    blocks = [
        [headline(verdicts), title + where, *filter(None, context)],
        finding_lines(findings),
        _table(others, not whole_table, in_findings) + left_out_note(verdicts.left_out),
        _notes({note: some for note, some in notes.items() if note not in said}, len(cases)),
        closing,
    ]
    return text.wrapped([line for block in blocks if block for line in (*block, "")][:-1])


def gates_note(verdicts: Verdicts, fail_on: Collection[str]) -> list[str]:
    """The note for a run that passes only because `fail_on` leaves a gate out."""
    passes, passes_all = (exit_of(verdicts, g) is Exit.NOTHING_SLOWER for g in (fail_on, ["all"]))
    if passes and not passes_all:
        return [f"This passes, as it fails only on {', '.join(fail_on)}; see --fail-on"]
    return []


def finding_lines(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        title = printable(f"{finding.word:6}  {finding.title}")
        figures = printable("  ".join(filter(None, [finding.change, finding.worst])))
        fits = len(title) + len(figures) + 2 <= text.WIDTH or not figures
        lines += [f"{title}  {figures}".rstrip()] if fits else [title, text.remark(figures)]
        lines += map(text.remark, finding.remarks)
    return lines


def table(cases: Sequence[CaseVerdict], fold: bool = True) -> list[str]:
    """A table of the cases in this order. `fold` turns the unchanged and skipped into counts."""
    return _table(cases, fold) + label_remarks(cases)


def shared_note(cases: Sequence[CaseVerdict]) -> list[str]:
    """The line that goes with a table of labels: what they leave out, if anything."""
    return list(filter(None, [words.shared_by(cases, printable)]))


def left_out_note(count: int) -> list[str]:
    return [words.left_out(count)] if count else []


def label_remarks(cases: Sequence[CaseVerdict]) -> list[str]:
    """Each note once, with the cases that have it unless that is all of them."""
    return _notes(notes_of(cases), len(cases))


def _notes(notes: dict[str, list[CaseVerdict]], total: int) -> list[str]:
    return [text.remark(sentence(note, some, total)) for note, some in notes.items()]


def _table(cases: Sequence[CaseVerdict], fold: bool, explained: Container[str] = ()) -> list[str]:
    """The rows and their remarks. The cases named in `explained` get no remarks."""
    shown = [case for case in cases if not (fold and _is_uneventful(case))]
    header, *rows = text.aligned([_HEADER, *map(_cells, shown)])
    lines = [header] if shown else []
    for remarks, group in groupby(
        zip(shown, rows, strict=True),
        lambda row: [] if row[0].name in explained else _remarks(row[0]),
    ):
        alike, their_rows = zip(*group, strict=True)
        if remarks and alike[0].verdict is Verdict.INCONCLUSIVE:
            remarks = [remarks[0], f"{words.could_hide(alike)} could hide here", *remarks[1:]]
        scope = f"these {len(alike):,}: " if len(alike) > 1 else ""
        lines += their_rows
        lines += [text.remark(line if line.startswith(" ") else scope + line) for line in remarks]
    for verdict in (Verdict.SKIPPED, Verdict.SAME) if fold else ():
        if folded := [case for case in cases if case.verdict is verdict and _is_uneventful(case)]:
            lines += ["", *_folded(folded)] if lines else _folded(folded)
    return lines


def _is_uneventful(case: CaseVerdict) -> bool:
    is_quiet = case.verdict in (Verdict.SAME, Verdict.SKIPPED) and not other_changes(case)
    has_moved = case.mover is Mover.BASELINE or case.reason == Reason.ONLY_THE_BENCHMARK
    return is_quiet and not has_moved


def _cells(case: CaseVerdict) -> tuple[str, ...]:
    row, word = row_of(case), words.verdict_word(case.verdict, case.unit)
    return word, row.base or "-", row.head or "-", row.change or "-", case.title


def _remarks(case: CaseVerdict) -> list[str]:
    row = row_of(case)
    rate = [row.throughput] if row.throughput and case.verdict is Verdict.SAME else []
    return [*row.reasons, *row.causes, *row.details[:_LINES_OF_A_FAILURE], *rate]


def _folded(cases: Sequence[CaseVerdict]) -> list[str]:
    opening = f"{counted(len(cases), 'case')} {words.group_word(cases[0])}"
    reach = max((case.reach for case in words.judged_by_interval(cases)), default=math.inf)
    apart = Counter(_APART[case.reason] for case in cases if case.reason in _APART)
    parts = [what if n == len(cases) else f"{n:,} {what}" for what, n in sorted(apart.items())]
    if reach < math.inf:
        bound = f"to within {format_bound(reach)}"
        parts.append(f"the rest {bound}" if apart else bound)
    if parts:
        opening += (": " if len(parts) > 1 else ", ") + ", ".join(parts)
    if cases[0].verdict is Verdict.SAME:
        return [opening]
    titles = defaultdict(list)
    for case in cases:
        why = (case.head and case.head.why) or case.explanation
        titles[why.partition("\n")[0]].append(case.title)
    return [
        opening,
        *(text.remark(f"{why}: {some_of(some, between='; ')}") for why, some in titles.items()),
    ]
