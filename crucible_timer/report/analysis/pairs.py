"""What two results alone can tell the history, where its search for steps has too little."""

from dataclasses import replace

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.points import Points
from crucible_timer.report.results.profiles import StoredProfiles
from crucible_timer.stats.cases import judge_results, level_of, weakness_of
from crucible_timer.stats.history.steps import HistoryStep, Kind
from crucible_timer.stats.paired.early import has_same_work
from crucible_timer.stats.rule import separate
from crucible_timer.store.details import read_details
from crucible_timer.timing.sampling.gpu_case import HOST_TIME


def withheld_if_unreproduced(step: HistoryStep, series: Series, points: Points) -> HistoryStep:
    """Withhold a step that rests on one result a side, if `compare` would withhold it."""
    if not step.judgement.verdict.is_change or (step.start, step.end) != (step.before, step.after):
        return step
    base, head = (points.result(series.rows[index]) for index in (step.before, step.after))
    if _judge(series, base, head).reason is not Reason.NOT_REPRODUCED:
        return step
    return replace(step, judgement=step.judgement.withheld(Reason.NOT_REPRODUCED), fixed_at=None)


def refuted_by_records(step: HistoryStep, series: Series, points: Points) -> HistoryStep:
    """Refute a step between two GPUs if both were asked for exactly the same work."""
    if not step.unproven:
        return step
    rows = series.rows[[step.before, step.after]]
    conditions = [points.condition(row) for row in rows]
    # No record shows the host's time, where the clock has taken it in.
    notes = {note.code for one in conditions if one.facts for note in one.facts.notes}
    if HOST_TIME.code in notes:
        return step
    profiles = StoredProfiles(points)  # the search for causes names a file that cannot be read
    if not has_same_work(*(profiles.at(row, series.case.name) for row in rows)):
        return step
    judgement = replace(step.judgement, verdict=Verdict.SAME, reason=Reason.SAME_WORK)
    return replace(step, judgement=judgement, fixed_at=None)


def unsteady_step(series: Series, points: Points) -> HistoryStep | None:
    """A change at a newest result of tier C that its clocks cannot explain."""
    after = series.newest
    head = points.result(series.rows[after])
    is_unsteady = weakness_of(head) is Reason.UNSTEADY_CLOCKS and not series.off_branch[after]
    if not (is_unsteady and (new := level_of(head))):
        return None
    for before in reversed(range(after)):
        base = points.result(series.rows[before])
        if not series.off_branch[before] and (old := level_of(base)) and not weakness_of(base):
            # Most such results need no second look at their files.
            if not separate(old, new, series.thresholds.margin):
                return None
            base, head = (_with_telemetry(series, points, index) for index in (before, after))
            if not (judgement := _judge(series, base, head)).verdict.is_change:
                return None
            worse = (new.value > old.value) != series.higher_is_better
            return HistoryStep(before, after, Kind.STEP, judgement, old, new, before, after, worse)
    return None


def stopped_running(series: Series, points: Points) -> bool:
    """Whether the newest result is a skip of a case that last ran under the same conditions."""
    newest = points.result(series.rows[series.newest])
    if newest.status is not Status.SKIPPED:
        return False
    ran = series.rows[~series.off_branch & np.isfinite(points.table["value"][series.rows])]
    base = points.result(ran[-1]) if len(ran) else None
    return _judge(series, base, newest).reason is Reason.STOPPED_RUNNING


def _judge(series: Series, base: CaseResult | None, head: CaseResult) -> Judgement:
    return judge_results(base, head, series.thresholds, higher_is_better=series.higher_is_better)


def _with_telemetry(series: Series, points: Points, index: int) -> CaseResult:
    """A result with its GPU's clock readings, without which the history is read."""
    row = series.rows[index]
    result = points.result(row)
    try:
        details = read_details(points.run(row).path, with_samples=False).get(series.case.name)
    except CrucibleError:  # already among the history's problems
        return result
    if details is None or details.value != result.value:
        return result
    return replace(result, facts=details.facts)
