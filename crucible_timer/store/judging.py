"""What the verdict needs to know about a stored result, alike for `compare` and the report."""

from crucible_timer.config import Settings
from crucible_timer.model.case import Benchmark, Thresholds
from crucible_timer.model.environment import Context
from crucible_timer.model.result import CaseResult, Metadata, Sampling, Status
from crucible_timer.stats.cases import weakness_of
from crucible_timer.store.runs import Run


def thresholds_for(benchmark: Benchmark, settings: Settings) -> Thresholds:
    return Thresholds(
        settings.min_effect if benchmark.min_effect is None else benchmark.min_effect,
        settings.margin if benchmark.margin is None else benchmark.margin,
    )


def worth(result: CaseResult) -> int:
    """Rank a result.

    Of two results for one commit, a later one replaces the earlier unless it is worth less.
    """
    if result.status is Status.SKIPPED:
        return 0
    return 1 if weakness_of(result) else 2


def stock_facts(run: Run) -> Metadata:
    """Make metadata for stock asv results, so a new GPU or library is not blamed on a commit."""
    apart = ("machine", "ram", "gpu")
    versions = {key: value for key, value in run.params.items() if key not in apart}
    return Metadata(Context(gpu=run.params.get("gpu"), versions=versions), Sampling("asv"))
