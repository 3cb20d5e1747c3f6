"""The words and tables for several versions against one base: a ranking, or a watch's saves."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.ranking import Candidate, Ranking, Save
from crucible_timer.model.verdicts import CaseVerdict, Exit, Verdicts, worst_first
from crucible_timer.phrases import counted, format_change_interval, printable, some_of
from crucible_timer.present import text
from crucible_timer.present.headline import headline
from crucible_timer.present.labels import labelled
from crucible_timer.present.rows import other_changes, row_of
from crucible_timer.present.words import tally, the_limit
from crucible_timer.redaction import redact
from crucible_timer.stats.exit_codes import exit_of, gates_in
from crucible_timer.stats.paired.ranking_plan import overall_change

_CHANGE = "time (99% interval)"
RANKING_HEADER = ("place", _CHANGE, "candidate", "cases")
_GO_BACK = "To get one back, at the top of the repository:"
_MOST_SAVES_SHOWN = 8


def candidate_of(name: str, commit: str, verdicts: Verdicts, fail_on: Collection[str]) -> Candidate:
    """Sum up one version's verdicts. It is eligible if a check of it would exit 0."""
    verdicts = replace(verdicts, cases=labelled(verdicts.cases), expect=None)
    is_eligible = exit_of(verdicts, fail_on) is Exit.NOTHING_SLOWER
    why_not = "" if is_eligible else _why_not(verdicts, fail_on)
    cases = tuple(worst_first(verdicts.cases))
    ratio, ratio_ci = overall_change(cases)
    return Candidate(redact(name), commit, ratio, ratio_ci, is_eligible, why_not, cases=cases)


def ranking_headline(ranking: Ranking, quote: Callable[[str], str] = printable) -> str:
    leaders, count = ranking.leaders, counted(len(ranking.candidates), "candidate")
    if winner := ranking.winner:
        is_unchecked = any(case.is_unchecked_gain for case in winner.cases)
        doubt = ", but its answer was not checked" if is_unchecked else ""
        return f"{quote(winner.name)} wins, of {count}: {_change(winner)}{doubt}"
    if not leaders:
        return f"No winner: none of {count} is eligible"
    names = some_of([quote(one.name) for one in leaders])
    if not any(one.is_faster for one in leaders):
        tie = f", and {len(leaders):,} tie" if len(leaders) > 1 else ""
        return f"No winner: no eligible candidate is shown to be faster than the base{tie}"
    return f"No winner: a tie between {names}"


def ranking_rows(ranking: Ranking) -> list[tuple[str, str, str, str]]:
    places = [one.place for one in ranking.candidates]
    return [
        (_place(one.place, places), _change(one), one.name, _outcome(one.cases))
        for one in ranking.candidates
    ]


def remarks_on(candidate: Candidate, quote: Callable[[str], str] = str) -> list[str]:
    remarks = [] if candidate.is_eligible else [f"not eligible: {quote(candidate.why_not)}"]
    return remarks + ["measured afresh, as chance flatters the best"] * candidate.is_remeasured


def ranking_lines(ranking: Ranking, of_the_best: Sequence[str], whole_table: bool) -> list[str]:
    """The terminal's text for a ranking.

    `of_the_best` is what a check says of the first candidate. It is shown if it has news.
    """
    header, *lines = text.aligned([RANKING_HEADER, *ranking_rows(ranking)])
    table = [f"Against the base {ranking.best.base[:8]}:", header]
    for one, line in zip(ranking.candidates, lines, strict=True):
        table.append(line.rstrip())
        table += text.wrapped(list(map(text.remark, remarks_on(one))))
    best = ranking.candidates[0]
    if whole_table or best.is_faster or not best.is_eligible:
        table += ["", f"{printable(best.name)} against the base:", *of_the_best]
    if len(best.cases) == 1 and (limit := the_limit(best.cases)) and limit not in table:
        table += ["", limit]
    return [ranking_headline(ranking), "", *table]


def reading_line(number: int, cases: Sequence[CaseVerdict], seconds: float) -> str:
    """What a save's rounds show so far. Empty where there is no figure yet."""
    ratio, ratio_ci = overall_change(cases)
    if ratio is None:
        return ""
    is_settled = all(case.reason != Reason.PROVISIONAL for case in cases)
    figure = format_change_interval(ratio, ratio_ci if is_settled else None)
    if len(cases) == 1:
        figure = f"{row_of(cases[0]).base} → {row_of(cases[0]).head}, {figure}"
    else:
        figure += f" over {counted(len(cases), 'case')}"
    state = tally(cases) if is_settled else "provisional"
    return printable(f"save {number}, after {seconds:.1f} s: {figure}, {state}")


def saves_shown(saves: Sequence[Save]) -> list[Save]:
    """The best few, best first, and the latest."""

    def rank(save: Save) -> tuple[bool, float]:
        return not save.candidate.is_eligible, save.candidate.ratio or math.inf

    ranked = sorted(saves, key=rank)
    return [one for n, one in enumerate(ranked) if n < _MOST_SAVES_SHOWN or one is saves[-1]]


def saves_lines(saves: Sequence[Save], go_back: str) -> list[str]:
    """The table of a watch's saves.

    `saves` are in the order last saved. `go_back` is the command that restores VERSION.
    """
    rows = [
        (
            f"{save.number}{' (now)' if save is saves[-1] else ''}",
            save.candidate.name,
            _change(save.candidate),
            _standing(save),
            save.change,
        )
        for save in saves_shown(saves)
    ]
    table = text.aligned([("save", "version", _CHANGE, "verdict", "edit"), *rows])
    return ["Saves so far, best first:", *table, _GO_BACK, f"  {printable(go_back)}"]


def _standing(save: Save) -> str:
    candidate = save.candidate
    if save.is_provisional:
        return "provisional"
    if candidate.is_eligible:
        return "faster" if candidate.is_faster else "no gain"
    verdicts = {case.verdict for case in candidate.cases}
    if Verdict.FAILED in verdicts:
        return "failed"
    if any(case.answer == "changed" for case in candidate.cases):
        return "other answer"
    return "slower" if Verdict.SLOWER in verdicts else "not passed"


def _outcome(cases: Sequence[CaseVerdict]) -> str:
    """The count of each verdict, and the throughput if there is only one case."""
    rate = row_of(replace(cases[0], base=None)).throughput if len(cases) == 1 else ""
    return ", ".join(filter(None, [tally(cases), rate]))


def _place(place: int | None, places: Sequence[int | None]) -> str:
    return "-" if place is None else f"{place}{'=' if places.count(place) > 1 else ''}"


def _change(candidate: Candidate) -> str:
    return format_change_interval(candidate.ratio, candidate.ratio_ci) if candidate.ratio else "-"


def _why_not(verdicts: Verdicts, fail_on: Collection[str]) -> str:
    """The gravest reason why a candidate is not eligible."""
    cases = worst_first(verdicts.cases)
    for case in (case for case in cases if case.verdict is Verdict.FAILED):
        row = row_of(case)
        return f"it fails in {case.title}: {(row.details or [row.explanation])[0]}"
    for gate in sorted(gates_in(fail_on), key=lambda gate: gate != "answer"):
        for case in (case for case in cases if case.is_worse_in(gate)):
            if gate == "time" and case.verdict is Verdict.SLOWER:
                return f"it is {row_of(case).word} in {case.title}: {row_of(case).change}"
            changes = other_changes(case)
            return f"in {case.title}, {changes.get(gate) or '; '.join(changes.values())}"
    return headline(verdicts)
