"""The tables of `--markdown`, which an author pastes into a pull request."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from crucible_timer.comments.body import cells_of
from crucible_timer.comments.markdown import code, table
from crucible_timer.comments.summary import notes, opening, reproduce, setup
from crucible_timer.model.ranking import Ranking
from crucible_timer.model.verdicts import CaseVerdict, Verdicts
from crucible_timer.phrases import counted, format_change
from crucible_timer.present.findings import findings_of
from crucible_timer.present.labels import labelled
from crucible_timer.present.ranking import (
    RANKING_HEADER,
    ranking_headline,
    ranking_rows,
    remarks_on,
)
from crucible_timer.present.words import shared_by, verdict_word

_ANSWERS = {"same": "agrees", "changed": "**changed**", "unknown": "not checked"}


def render_table(run: Verdicts) -> str:
    """A row for every case, in the order of the run, so that sizes stay side by side."""
    run = replace(run, cases=labelled(run.cases))
    blocks = [
        *opening(run),
        table([_row(case) for case in run.cases]) if run.cases else "",
        _geometric_mean(run.cases),
        _causes(run.cases),
        shared_by(run.cases, code, run.bench),
        "\n".join(f"- {note}" for note in notes(run.cases)),
        setup(run),
        reproduce(run),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_ranking(ranking: Ranking) -> str:
    """A row for every candidate, to stand before the first one's own table."""
    header = [name.capitalize() for name in (*RANKING_HEADER, "notes")]
    rows = [
        (place, change, code(name), cases, "; ".join(remarks_on(one, code)))
        for one, (place, change, name, cases) in zip(
            ranking.candidates, ranking_rows(ranking), strict=True
        )
    ]
    blocks = [
        ranking_headline(ranking, code),
        table([dict(zip(header, row, strict=True)) for row in rows]),
        f"{code(ranking.candidates[0].name)} against the base:",
    ]
    return "".join(f"{block}\n\n" for block in blocks)


def _row(case: CaseVerdict) -> dict[str, str]:
    cells, word = cells_of(case), verdict_word(case.verdict, case.unit)
    remarks = cells.pop("Notes")
    return cells | {
        "Verdict": f"**{word}**" if case.verdict.is_change else word,
        "Answer": _ANSWERS[case.answer] if case.is_timed else "",
        "Notes": remarks,
    }


def _causes(cases: Sequence[CaseVerdict]) -> str:
    """The likeliest cause of each finding."""
    by_name = {case.name: case for case in cases}
    return "\n".join(
        f"- {code(finding.title)}: {code(causes[0].text)}"
        for finding in findings_of(cases)
        if (causes := by_name[finding.cases[0]].causes)
    )


def _geometric_mean(cases: Sequence[CaseVerdict]) -> str:
    """A sentence on the mean change in time, less the cases whose answer changed."""
    ratios = [
        case.ratio
        for case in cases
        if case.ratio and case.is_timed and case.verdict.is_compared and case.answer != "changed"
    ]
    if not ratios:
        return ""
    mean = statistics.geometric_mean(ratios)
    return (
        f"Geometric mean of {counted(len(ratios), 'case')}: {format_change(mean)} in time, "
        f"or {1 / mean:.2f}× the speed."
    )
