"""Why each case changed, from the records and profiles that are stored with its results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from crucible_timer.causes.cases import causes_of
from crucible_timer.model.case import CaseName
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.record import Profile
from crucible_timer.model.result import CaseResult
from crucible_timer.model.verdicts import Cause, CostVerdict, JudgedPair
from crucible_timer.report.analysis.changes import Change, KernelRow, State
from crucible_timer.report.parallel import run_all
from crucible_timer.report.results.history import Series
from crucible_timer.report.results.points import Points
from crucible_timer.report.results.profiles import StoredProfiles
from crucible_timer.report.results.tracks import Track
from crucible_timer.stats.kernel_time import kernel_times
from crucible_timer.stats.tradeoffs import given_the_answer, is_outweighed

_MOST_KERNELS = 8

_EVENTS_IN_A_BATCH = 40
_UNCHANGED = Judgement(Verdict.SAME, Reason.WITHIN_MARGIN)

# All that moved in one case between two of its results: its own value, and its other costs.
_Event = list[Change]
_Why = tuple[tuple[Cause, ...], str, tuple[KernelRow, ...]]


def with_causes(
    changes: Mapping[Series, Sequence[Change]], points: Points
) -> tuple[dict[Series, list[Change]], list[str]]:
    """Add each change's causes, and give a message for each file that could not be read."""
    grouped: dict[object, _Event] = defaultdict(list)
    for series, some in changes.items():
        for change in some:
            if change.has_moved:
                grouped[series.track, series.owner, change.before, change.after].append(change)
    # Neighbours in this order share their files.
    events = sorted(grouped.values(), key=lambda event: (event[0].after.date, event[0].machine))
    owners = {(series.track, series.case): series for series in changes}
    jobs = [
        partial(_explain_all, events[at : at + _EVENTS_IN_A_BATCH], owners, points)
        for at in range(0, len(events), _EVENTS_IN_A_BATCH)
    ]
    batches = run_all(jobs, large=len(jobs) > 2)
    whys = [why for some, _ in batches for why in some]
    explained = {
        id(change): replace(change, causes=causes, why_no_cause=why_not, kernels=kernels)
        for event, (causes, why_not, kernels) in zip(events, whys, strict=True)
        for change in event
    }
    dropped = {id(change) for event in events for change in _overruled(event)}
    kept = {
        series: [explained.get(id(one), one) for one in some if id(one) not in dropped]
        for series, some in changes.items()
    }
    return kept, list(dict.fromkeys(problem for _, some in batches for problem in some))


def _overruled(event: _Event) -> list[Change]:
    """The changes that do not stand once the event is taken as a whole, as in `check`."""
    has_new_answer = any(
        change.is_answer and change.state is not State.BREAK and change.step.worse
        for change in event
    )
    times = [change for change in event if not change.series.cost]
    standing = [given_the_answer(time.judgement, has_new_answer).verdict for time in times]
    return [
        time
        for time, verdict in zip(times, standing, strict=True)
        if verdict is not time.judgement.verdict
    ] + [
        one
        for one in event
        if one.step.worse and (cost := one.series.cost) and not one.is_answer
        if any(is_outweighed(cost.name, verdict) for verdict in standing)
    ]


def _explain_all(
    events: Sequence[_Event], owners: Mapping[tuple[Track, CaseName], Series], points: Points
) -> tuple[list[_Why], list[str]]:
    profiles = StoredProfiles(points)
    whys: list[_Why] = []
    for event in events:
        series, step = event[0].series, event[0].step
        owner = owners[series.track, series.owner]
        before, after = owner.rows[
            owner.places.searchsorted(series.places[[step.before, step.after]])
        ]
        new = profiles.at(after, owner.case.name)
        old = new and profiles.at(before, owner.case.name)
        base, head = points.result(before), points.result(after)
        whys.append(_explain(event, replace(base, profile=old), replace(head, profile=new)))
    return whys, profiles.problems


def _explain(event: _Event, base: CaseResult, head: CaseResult) -> _Why:
    """Find an event's causes, by the levels of the history and not of these two results."""
    judgement, costs = _UNCHANGED, {}
    for change in event:
        step, cost = change.step, change.series.cost
        old, new = step.level_before.value, step.level_after.value
        if cost:
            costs[cost.name] = CostVerdict("worse" if step.worse else "better", old, new, cost.unit)
        else:
            judgement = replace(
                step.judgement, verdict=Verdict.SLOWER if step.worse else Verdict.FASTER
            )
            base, head = replace(base, value=old), replace(head, value=new)
    causes, why_not = causes_of(JudgedPair(base, head, judgement), costs)
    return tuple(causes), why_not, _largest_moves(base.profile, head.profile)


def _largest_moves(old: Profile | None, new: Profile | None) -> tuple[KernelRow, ...]:
    """Each kernel's times, the largest move first. Empty unless both sides were timed."""
    times = [
        KernelRow(one.name, one.base or None, one.head or None) for one in kernel_times(old, new)
    ]
    if len(rest := times[_MOST_KERNELS - 1 :]) > 1:
        sums = sum(one.before or 0.0 for one in rest), sum(one.after or 0.0 for one in rest)
        times[_MOST_KERNELS - 1 :] = [KernelRow(f"{len(rest):,} others", *sums)]
    return tuple(times)
