"""What a bisection found, in words that claim no more than was measured."""

from collections import defaultdict
from collections.abc import Sequence

from crucible_timer.model.judgement import Judgement, Verdict
from crucible_timer.model.verdicts import Exit, exit_code, worst_first
from crucible_timer.present import text
from crucible_timer.present.numbers import format_change, format_change_interval
from crucible_timer.present.terminal import left_out_note, table
from crucible_timer.present.words import counted
from crucible_timer.workflows.bisect import Bisection, Cause

_LISTED_SUSPECTS = 20


def describe(bisection: Bisection) -> tuple[list[str], Exit]:
    ends = bisection.ends
    lines = table(worst_first(ends)) + left_out_note(bisection.left_out) + [""]
    groups = defaultdict(list)
    for cause in bisection.causes:
        groups[cause.suspects, cause.step is None, _is_shown(cause), cause.gradual].append(cause)
    for causes in groups.values():
        lines += _cause(causes)

    span = f"{bisection.good[:8]} and {bisection.bad[:8]}"
    verdicts = [case.verdict for case in ends]
    if exit_code(ends) is Exit.NOTHING_MEASURED:
        return [*lines, "Nothing was measured; -b must match a case that runs"], exit_code(ends)
    if broken := verdicts.count(Verdict.FAILED) + verdicts.count(Verdict.INCOMPARABLE):
        cure = "give two commits at which they run"
        return [
            *lines,
            f"Cannot compare {counted(broken, 'case')} between {span}; {cure}",
        ], Exit.FAILED
    if unclear := verdicts.count(Verdict.INCONCLUSIVE):
        lines.append(f"Cannot tell whether {counted(unclear, 'case')} got slower between {span}")
    elif not groups:
        lines.append(f"No regression between {span}")
    return lines, Exit.NOTHING_SLOWER


def _is_shown(cause: Cause) -> bool:
    return cause.step is not None and cause.step.verdict is Verdict.SLOWER


def _cause(causes: Sequence[Cause]) -> list[str]:
    last_good, suspects, step = causes[0].last_good, causes[0].suspects, causes[0].step
    last = suspects[-1]
    is_likely = step is not None and not _is_shown(causes[0])
    if len(suspects) == 1:
        title = "Likely the first slow commit" if is_likely else "First slow commit"
        lines = [f"{title}: {last.hash} {text.printable(last.subject)}"]
        if last.merged:
            inside = f"$(git merge-base {last_good[:8]} {last.merged[:8]}) {last.merged[:8]}"
            lines.append(text.remark(f"a merge; to look inside it, bisect {inside}"))
    else:
        if step:
            why = "the commits in between are broken, or too noisy to place"
        elif causes[0].gradual:
            why = "no single commit showed it, so it may have come gradually"
        else:
            why = "the measurements were too noisy to place it; bisect again on a quieter machine"
        lines = [f"Somewhere in {last_good[:8]}..{last.hash[:8]}, {len(suspects):,} commits: {why}"]
        if len(suspects) <= _LISTED_SUSPECTS:
            lines += [f"    {one.hash[:8]} {text.printable(one.subject)}" for one in suspects]
    if is_likely:
        again = f"crucible-timer check {last_good[:8]} {last.hash[:8]}"
        lines.append(text.remark(f"too noisy to prove; on a quieter machine, run {again}"))
    return lines + [
        text.remark(f"{c.name}: {_share(c.step or c.overall, c.overall)}") for c in causes
    ]


def _share(step: Judgement, overall: Judgement) -> str:
    assert step.ratio and overall.ratio and overall.ratio_ci
    change = format_change_interval(step.ratio, step.ratio_ci)
    if step.ratio_ci is None:
        return change
    rest = overall.ratio_ci[0] / step.ratio_ci[1]
    if rest < 1.01:  # less than that is not worth another search
        return change
    return f"{change} of {format_change(overall.ratio)}; bisect on either side for the rest"
