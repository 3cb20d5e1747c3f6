"""Whether a comparison passes. Exit 0 claims that the head was compared, and is no worse."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.verdicts import FAIL_ON_NAMES, CaseVerdict, Exit, JudgedPair, Verdicts
from crucible_timer.stats.cases import level_of
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.rule import judge_estimates

_NO_BASE = (Reason.BASE_FAILED, Reason.BASE_INVALID, Reason.BASE_MISSING)
# With these, no slowdown of any size could have been called one.
_NO_EVIDENCE = (Reason.QUICK_RUN, Reason.TOO_FEW_ROUNDS, Reason.UNUSABLE_VALUES)


class Gap(Enum):
    """A way in which a slowdown could have gone unjudged."""

    NOTHING_MEASURED = auto()
    NOTHING_COMPARED = auto()
    NOTHING_TIMED = auto()  # only values were compared, and timed cases did not run
    NO_HEAD = auto()  # a case of the base has no comparison at the head
    NO_BASE = auto()  # a case that the head did not add has no result at the base
    LOOKS_WORSE = auto()
    NO_EVIDENCE = auto()


def exit_of(verdicts: Verdicts, fail_on: Collection[str]) -> Exit:
    """The exit code of `check`, `compare` and `asv continuous`."""
    if verdicts.unfinished:
        return Exit.INTERRUPTED
    if has_broken_base_environment(verdicts):
        return Exit.FAILED
    status = exit_code(verdicts.cases, fail_on)
    if verdicts.expect and status is not Exit.FAILED:
        is_worse = exit_code(verdicts.cases, ["all"]) is Exit.SLOWER
        status = Exit.SLOWER if is_worse or not has_checked_gain(verdicts) else status
    is_unjudged = "unjudged" in gates_in(fail_on) and gaps_of(verdicts)
    return Exit.UNJUDGED if status is Exit.NOTHING_SLOWER and is_unjudged else status


def exit_code(cases: Sequence[CaseVerdict], fail_on: Collection[str] = ()) -> Exit:
    """Whether a case failed, one is worse, or none was measured. It does not look for gaps."""
    if any(case.verdict is Verdict.FAILED for case in cases):
        return Exit.FAILED
    if any(case.is_worse_in(gate) for case in cases for gate in gates_in(fail_on)):
        return Exit.SLOWER
    return Exit.NOTHING_SLOWER if any(map(ran_at_head, cases)) else Exit.NOTHING_MEASURED


def has_checked_gain(verdicts: Verdicts) -> bool:
    """What `--expect faster` asks for."""
    return any(case.verdict is Verdict.FASTER and case.answer == "same" for case in verdicts.cases)


def gates_in(fail_on: Collection[str]) -> Collection[str]:
    return FAIL_ON_NAMES if "all" in fail_on else fail_on


def gaps_of(verdicts: Verdicts) -> dict[Gap, list[CaseVerdict]]:
    """Each gap with the cases that it is about, the widest first."""
    cases = verdicts.cases
    compared = [case for case in cases if _was_compared(case)]
    skipped = [case for case in cases if case.verdict is Verdict.SKIPPED]
    untimed = [case for case in skipped if case.unit == "seconds"]
    gaps: dict[Gap, list[CaseVerdict]] = {}
    if not any(map(ran_at_head, cases)):
        return {Gap.NOTHING_MEASURED: list(cases)}
    if not compared and any(case.reason != Reason.NEW for case in cases):
        gaps[Gap.NOTHING_COMPARED] = []
    elif (untimed or verdicts.left_out) and not any(case.is_timed for case in compared):
        gaps[Gap.NOTHING_TIMED] = untimed
    tests: dict[Gap, Callable[[CaseVerdict], bool]] = {
        Gap.NO_HEAD: _is_lost,
        Gap.NO_BASE: lambda case: lacks_base(case) and not (case.is_added and compared),
        Gap.LOOKS_WORSE: lambda case: case.looks_worse,
        Gap.NO_EVIDENCE: lambda case: case.reason in _NO_EVIDENCE,
    }
    return gaps | {gap: some for gap, test in tests.items() if (some := list(filter(test, cases)))}


def looks_worse(pair: JudgedPair, thresholds: Thresholds, higher_is_better: bool) -> bool:
    """Whether an inconclusive case is worse by `margin` or more, beyond what noise explains."""
    base, head, judgement = pair
    if judgement.verdict is not Verdict.INCONCLUSIVE or not (base and head):
        return False
    ratio, ratio_ci = judgement.ratio, judgement.ratio_ci
    if judgement.reason is Reason.ENVIRONMENT_CHANGED:  # the readings differ, whatever the cause
        costs = judge_costs(base, head, paired=False)
        if any(costs[name].verdict == "worse" for name in costs.keys() & FAIL_ON_NAMES):
            return True
        if ratio is None:  # an exact value of zero or less
            return ((head.value or 0.0) > (base.value or 0.0)) != higher_is_better
        ratio_ci = ratio_ci or (ratio, ratio)
    # Unsteady clocks withhold the interval, but the rounds still say how far the sides lie apart.
    if judgement.reason is Reason.UNSTEADY_CLOCKS:
        before, after = level_of(base), level_of(head)
        ratio_ci = before and after and judge_estimates(before, after, thresholds).ratio_ci
    if not (ratio and ratio_ci):
        return False
    if higher_is_better:
        return ratio * (1 + thresholds.margin) <= 1 and ratio_ci[1] < 1
    return ratio >= 1 + thresholds.margin and ratio_ci[0] > 1


def has_broken_base_environment(verdicts: Verdicts) -> bool:
    """Whether one commit runs at the head only, so that the base's environment is at fault."""
    reasons = {case.reason for case in verdicts.cases if case.verdict is not Verdict.SKIPPED}
    is_one_commit = verdicts.environments and verdicts.environments.one_commit
    return bool(is_one_commit) and reasons == {Reason.BASE_FAILED}


def lacks_base(case: CaseVerdict) -> bool:
    return case.reason in _NO_BASE


def ran_at_head(case: CaseVerdict) -> bool:
    """Whether the case ran at the head.

    It goes by the verdict, since a JSON file need not hold the values.
    """
    if case.verdict is Verdict.INCOMPARABLE:
        return case.reason not in (Reason.HEAD_MISSING, Reason.GONE)
    return case.verdict.is_compared


def _was_compared(case: CaseVerdict) -> bool:
    return case.verdict.is_compared or case.answer == "changed"


def _is_lost(case: CaseVerdict) -> bool:
    ran_at_base = case.reason == Reason.GONE or (case.base and case.base.value is not None)
    return bool(ran_at_base) and not (_was_compared(case) or case.verdict is Verdict.FAILED)
