"""Saying, for a case with a `baseline`, whether it moved or its baseline did."""

from collections.abc import Sequence
from dataclasses import replace

from crucible_timer.results.catalog import Benchmark
from crucible_timer.results.comparison import CaseVerdict
from crucible_timer.results.model import baseline_params, case_name
from crucible_timer.stats.baseline import Mover, what_moved
from crucible_timer.stats.verdict import Reason, Thresholds


def baseline_name(benchmark: Benchmark, params: Sequence[str]) -> str | None:
    """None where there is no baseline, or this case is it."""
    theirs = baseline_params(benchmark.param_names, params, benchmark.baseline)
    is_another = benchmark.baseline and len(theirs) == len(params) and theirs != tuple(params)
    return case_name(benchmark.name, theirs) if is_another else None


def with_mover(
    case: CaseVerdict, baseline: CaseVerdict | None, thresholds: Thresholds
) -> CaseVerdict:
    if baseline is None:
        return case
    # The pooled rounds of such a case would show what its verdict has withdrawn.
    withdrawn = {Reason.NOT_REPRODUCED, Reason.WILD_ROUNDS}
    if withdrawn & {case.judgement.reason, baseline.judgement.reason}:
        return replace(case, mover=Mover.UNKNOWN)
    mover = what_moved(case.base, case.head, baseline.base, baseline.head, thresholds)
    return replace(case, mover=mover)
