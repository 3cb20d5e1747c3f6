"""What a bisection found, in words that claim no more than was measured."""

from collections import defaultdict
from collections.abc import Sequence

from crucible_timer.model.judgement import Judgement, Verdict
from crucible_timer.model.verdicts import Exit, worst_first
from crucible_timer.phrases import counted, format_change, format_change_interval, printable
from crucible_timer.present import text
from crucible_timer.present.findings import findings_of
from crucible_timer.present.terminal import left_out_note, shared_note, table
from crucible_timer.stats.exit_codes import exit_code
from crucible_timer.workflows.bisecting.bisect import Bisection, Culprit, shortened
from crucible_timer.workflows.bisecting.narrowing import worse_upwards

_LISTED_SUSPECTS = 20


def describe(bisection: Bisection) -> tuple[list[str], Exit]:
    ends, package = bisection.ends, bisection.package
    lines = shared_note(ends) + table(worst_first(ends)) + left_out_note(bisection.left_out) + [""]
    groups = defaultdict(list)
    for cause in bisection.causes:
        groups[cause.suspects, cause.step is None, _is_shown(cause), cause.gradual].append(cause)
    for causes in groups.values():
        lines += _place(causes, package) + _shares(causes) + _reasons(causes)

    span = f"{_named(bisection.good, package)} and {shortened(bisection.bad, package)}"
    verdicts = [case.verdict for case in ends]
    if exit_code(ends) is Exit.NOTHING_MEASURED:
        return [*lines, "Nothing was measured; -b must match a case that runs"], exit_code(ends)
    if broken := verdicts.count(Verdict.FAILED) + verdicts.count(Verdict.INCOMPARABLE):
        hint = f"give two {_noun(package)}s at which they run"
        return [
            *lines,
            f"Cannot compare {counted(broken, 'case')} between {span}; {hint}",
        ], Exit.FAILED
    if unclear := verdicts.count(Verdict.INCONCLUSIVE):
        lines.append(f"Cannot tell whether {counted(unclear, 'case')} got slower between {span}")
    elif not groups:
        lines.append(f"No regression between {span}")
    return lines, Exit.NOTHING_SLOWER


def _is_shown(cause: Culprit) -> bool:
    return cause.step is not None and cause.step.verdict is Verdict.SLOWER


def _noun(package: str | None) -> str:
    return "release" if package else "commit"


def _named(name: str, package: str | None) -> str:
    return f"{package} {name}" if package else name[:8]


def _place(causes: Sequence[Culprit], package: str | None) -> list[str]:
    suspects, step, noun = causes[0].suspects, causes[0].step, _noun(package)
    last = suspects[-1]
    good, bad = shortened(causes[0].last_good, package), shortened(last.name, package)
    is_likely = step is not None and not _is_shown(causes[0])
    if len(suspects) == 1:
        title = f"Likely the first slow {noun}" if is_likely else f"First slow {noun}"
        words = (f"{package} {bad},", f"after {good}") if package else (last.name, last.subject)
        lines = [printable(f"{title}: {' '.join(words)}")]
        if last.merged:
            inside = f"$(git merge-base {good} {last.merged[:8]}) {last.merged[:8]}"
            lines.append(text.remark(f"a merge; to look inside it, bisect {inside}"))
    else:
        if step:
            why = f"the {noun}s in between are broken, or too noisy to place"
        elif causes[0].gradual:
            why = f"no single {noun} showed it, so it may have come gradually"
        else:
            why = "the measurements were too noisy to place it; bisect again on a quieter machine"
        lines = [f"Somewhere in {_named(good, package)}..{bad}, {len(suspects):,} {noun}s: {why}"]
        if len(suspects) <= _LISTED_SUSPECTS:
            listed = (f"    {shortened(one.name, package)} {one.subject}" for one in suspects)
            lines += [printable(line.rstrip()) for line in listed]
    if is_likely:
        sides = f"--base-with {package}=={good} --head-with {package}=={bad}"
        again = f"crucible-timer check {sides if package else f'{good} {bad}'}"
        lines.append(text.remark(f"too noisy to prove; on a quieter machine, run {again}"))
    return lines


def _shares(causes: Sequence[Culprit]) -> list[str]:
    return [text.remark(f"{c.label}: {_share(c.step or c.overall, c.overall)}") for c in causes]


def _reasons(causes: Sequence[Culprit]) -> list[str]:
    """What changed at the step itself, which may be less than between GOOD and BAD."""
    findings = findings_of([c.verdict for c in causes if c.verdict and _is_shown(c)])
    return [
        text.remark(f"{finding.title}: {remark}" if len(findings) > 1 else remark)
        for finding in findings
        for remark in finding.remarks
    ]


def _share(step: Judgement, overall: Judgement) -> str:
    if step.ratio is None:  # a count that was zero, or has become zero
        return "worse"
    change = format_change_interval(step.ratio, step.ratio_ci)
    whole, part = (worse_upwards(one, overall).ratio_ci for one in (overall, step))
    # Less than 1% is not worth another search.
    if not (overall.ratio and whole and part) or whole[0] / part[1] < 1.01:
        return change
    return f"{change} of {format_change(overall.ratio)}; bisect on either side for the rest"
