"""The one line that sums a comparison up, and what to do where it cannot tell."""

import re
from collections.abc import Callable, Sequence

from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.model.verdicts import CaseVerdict, Exit, Verdicts
from crucible_timer.phrases import counted, some_of
from crucible_timer.present.words import answers_checked, tally
from crucible_timer.stats.exit_codes import (
    Gap,
    exit_of,
    gaps_of,
    has_broken_base_environment,
    has_checked_gain,
    ran_at_head,
)

# For each gap, what the headline says and what to do about it.
_GAPS = {
    Gap.NOTHING_TIMED: (
        "nothing was timed",
        "Run them where they can run, on a GPU if they need one, and give each a `clock`.",
    ),
    Gap.NO_HEAD: (
        "no comparison at the head for {cases} of the base",
        "Measure the base's cases the same way at the head, or leave them out with -b.",
    ),
    Gap.NO_BASE: (
        "no result at the base for {cases}",
        "Choose a base at which they run, or leave them out with -b.",
    ),
    Gap.LOOKS_WORSE: (
        "a likely slowdown in {cases} is unproven",
        "Check both commits in one environment on a quiet machine, or raise `max_rounds`.",
    ),
    Gap.NO_EVIDENCE: (
        "too few usable readings to judge {cases}",
        f"`check` without --quick takes the {MIN_ROUNDS} rounds of positive readings needed.",
    ),
}


def headline(verdicts: Verdicts) -> str:
    """The line that sums up a comparison.

    It holds none of the user's text, so it is safe to print and to post as it is.
    """
    gaps, counts = gaps_of(verdicts), tally(verdicts.cases)
    if verdicts.left_out:
        counts = ", ".join(filter(None, [counts, f"{verdicts.left_out:,} left out"]))
    if any(side.cpu_timing for case in verdicts.cases for side in case.sides) or is_all_on_host(
        verdicts
    ):
        counts += " (measured on the CPU)"
    # A run that cannot tell claims nothing that unchecked answers would have to qualify.
    if not gaps or any(
        case.answer != "unknown" or case.is_unchecked_gain for case in verdicts.cases
    ):
        counts = ". ".join(filter(None, [counts, answers_checked(verdicts.cases)]))
    if verdicts.unfinished:
        return f"Unfinished: {counts or 'no case has a verdict yet'}"
    if Gap.NOTHING_MEASURED in gaps:
        return f"Nothing was measured: {counts or 'no benchmark was selected'}"
    why = reasons_unjudged(verdicts)
    if has_broken_base_environment(verdicts):
        why = "no case runs in the base's environment"
    if Gap.NOTHING_COMPARED in gaps:
        return f"Nothing was compared: {'. '.join(filter(None, [why, counts]))}"
    if verdicts.expect and not has_checked_gain(verdicts):
        counts = f"No checked gain: {counts}"
    if why and exit_of(verdicts, ["all"]) is Exit.UNJUDGED:
        return f"Cannot tell: {why}. {counts}"
    return "; ".join(filter(None, [counts, why]))


def is_all_on_host(verdicts: Verdicts) -> bool:
    return {case.head and case.head.clock for case in verdicts.cases if ran_at_head(case)} == {
        "host"
    }


def reasons_unjudged(verdicts: Verdicts) -> str:
    return "; ".join(
        _GAPS[gap][0].format(cases=counted(len(cases), "case"))
        for gap, cases in gaps_of(verdicts).items()
        if gap in _GAPS
    )


def advice(verdicts: Verdicts, quote: Callable[[str], str]) -> list[str]:
    """For each gap, which cases it is about and what to do. `quote` makes a user's text safe."""
    gaps = gaps_of(verdicts)
    if Gap.NOTHING_MEASURED in gaps and not verdicts.unfinished:
        return _why_nothing_ran(verdicts, quote)
    return [
        f"Not judged: {_names(cases, quote) or 'the cases with no clock'}. {_GAPS[gap][1]}"
        for gap, cases in gaps.items()
        if gap in _GAPS
    ]


def _names(cases: Sequence[CaseVerdict], quote: Callable[[str], str]) -> str:
    return some_of([quote(case.title) for case in cases], between="; ")


def _why_nothing_ran(verdicts: Verdicts, quote: Callable[[str], str]) -> list[str]:
    if any(case.head for case in verdicts.cases) or verdicts.left_out:
        return []  # the table says why
    if verdicts.bench and not verdicts.cases:
        lines = [f"No case matches {some_of([quote(f'-b {one!r}') for one in verdicts.bench])}."]
        if any(re.search(r"(?<!\\)\(", pattern) for pattern in verdicts.bench):
            left, right = quote(r"\("), quote(r"\)")
            lines.append(f"-b is a regular expression, so write parentheses as {left} and {right}.")
        if verdicts.nearest:
            lines += ["The nearest labels are:", *(f"  - {quote(one)}" for one in verdicts.nearest)]
        return lines
    if verdicts.paired:
        return ["The suite has no benchmark."]
    return [f"The head has no stored results; run `asv run {verdicts.head[:8]}^!`."]
