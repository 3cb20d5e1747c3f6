"""What a history shows, before any page is written."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from crucible_timer.model.case import CaseName
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.phrases import counted
from crucible_timer.report.analysis.acceptance import with_acceptance
from crucible_timer.report.analysis.changes import Change, State, changes_of, load_confirmations
from crucible_timer.report.analysis.findings import HistoryFinding, findings_of
from crucible_timer.report.analysis.kernel_changes import kernel_changes
from crucible_timer.report.analysis.marks import marks_of
from crucible_timer.report.analysis.overlaps import with_joined_spans
from crucible_timer.report.analysis.pairs import stopped_running
from crucible_timer.report.analysis.step_causes import with_causes
from crucible_timer.report.parallel import run_all
from crucible_timer.report.results.history import History, Series, load_history
from crucible_timer.report.results.tracks import Track
from crucible_timer.report.setup import ReportSetup
from crucible_timer.stats.cases import judge_results, level_of, weakness_of
from crucible_timer.stats.history.abridged import is_abridged


@dataclass(frozen=True)
class Analysis:
    """A history with its changes, and what the pages ask about them."""

    project: ReportSetup
    history: History
    changes_by_series: Mapping[Series, Sequence[Change]]  # oldest first, breaks included
    exact: Collection[Series]  # those whose values have no noise
    unmatched: Sequence[str]  # a message for each entry of `accepted` that matches nothing

    @cached_property
    def changes(self) -> list[Change]:
        """Every change, the largest first. What two branches share is listed once."""
        distinct = {}
        for series, changes in reversed(list(self.changes_by_series.items())):
            for change in changes:
                where = (series.track.machine, change.env_name, change.before, change.after)
                distinct[change.name, change.state, *where] = change
        return sorted(distinct.values(), key=lambda change: (-change.size, change.name))

    @cached_property
    def findings(self) -> list[HistoryFinding]:
        return findings_of(self.changes)

    @cached_property
    def states_of_cases(self) -> Mapping[tuple[Track, CaseName], set[State]]:
        """The states of each case's changes, in any cost."""
        states: dict[tuple[Track, CaseName], set[State]] = defaultdict(set)
        for series, changes in self.changes_by_series.items():
            states[series.track, series.owner].update(change.state for change in changes)
        return states

    def in_state(self, *states: State) -> list[Change]:
        return [change for change in self.changes if change.state in states]

    @cached_property
    def failing(self) -> list[Series]:
        """The series whose newest result is a failure, no measurement, or a skip of what ran."""
        return [
            series
            for series in self._current
            if self.history.points.condition(series.rows[series.newest]).status
            in (Status.FAILED, Status.INVALID)
            or stopped_running(series, self.history.points)
        ]

    @cached_property
    def unjudged(self) -> dict[Series, str]:
        """The series in which a regression at the newest commit could not show, and why."""
        reasons = {series: self._why_unjudged(series) for series in self._current}
        return {series: reason for series, reason in reasons.items() if reason}

    @cached_property
    def noisy(self) -> dict[Series, float]:
        """For each case too noisy to judge at the newest commit, the change that could hide."""
        judged = (one for one in self._current if one not in self.unjudged)
        return {one: size for one in judged if (size := self._could_hide(one))}

    @cached_property
    def cases_with_value(self) -> int:
        values = self.history.points.table["value"]
        series = [one for one in self.history.series if not one.cost]
        return len({one.case.name for one in series if np.isfinite(values[one.rows]).any()})

    @property
    def judged_anything(self) -> bool:
        return len(self._current) > len(self.unjudged) + len(self.failing)

    @cached_property
    def headline(self) -> str:
        states = Counter(finding.state for finding in self.findings)
        counts = (
            (states[State.OPEN], "open regression"),
            (len({series.case.name for series in self.failing}), "failing case"),
            (states[State.UNPROVEN], "unproven step"),
        )
        findings = [counted(count, noun) for count, noun in counts if count]
        if findings:
            return ", ".join(findings)
        return "No open regressions" if self.judged_anything else "Nothing could be judged yet"

    @property
    def mood(self) -> str:
        """The overall state: "bad", "unsure" or "good".

        It is good only where a change could have been seen, and every file was read.
        """
        if self.failing or self.in_state(State.OPEN):
            return "bad"
        is_mostly_noise = 2 * len(self.noisy) > len(self._current) - len(self.unjudged)
        has_doubts = self.in_state(State.UNPROVEN) or self.history.problems or is_mostly_noise
        return "good" if self.judged_anything and not has_doubts else "unsure"

    @cached_property
    def _current(self) -> list[Series]:
        """The series of the cases that are still measured, less their further costs."""
        return [
            one
            for one in self.history.series
            if not (one.cost or one.retired or one.off_branch.all() or one.dormant)
        ]

    def _could_hide(self, series: Series) -> float | None:
        results = [self.history.points.result(row) for row in series.rows[~series.off_branch][-2:]]
        if len(results) < 2 or not results[1].rounds:
            return None
        judgement = judge_results(results[0], results[1], series.thresholds)
        is_noise = judgement.reason in (Reason.TOO_NOISY, Reason.INTERVALS_OVERLAP)
        return judgement.could_hide if is_noise else None

    def _why_unjudged(self, series: Series) -> str | None:
        points = self.history.points
        newest = points.result(series.rows[series.newest])
        if newest.status is not Status.OK:
            declined = newest.status is Status.SKIPPED and not stopped_running(series, points)
            return Reason.HEAD_SKIPPED.words if declined else None
        if series.behind:
            return "it was not measured there"
        is_exact = series in self.exact
        if level_of(newest) is None and not is_exact:
            return Reason.UNUSABLE_VALUES.words
        changes = self.changes_by_series[series]
        if changes and changes[-1].step.after == series.newest:
            step = changes[-1].step
            is_unjudged = step.kind.is_break and step.judgement.verdict is not Verdict.SAME
            return step.judgement.reason.words if is_unjudged else None
        if weakness := _weakness(newest):
            return weakness.words
        earlier = map(points.result, series.rows[~series.off_branch][-2::-1])
        if any(
            (result.value is not None if is_exact else level_of(result)) and not _weakness(result)
            for result in earlier
        ):
            return None
        return "there is no earlier result to compare with"


def _weakness(result: CaseResult) -> Reason | None:
    """Why a result is too weak to judge. An abridged one is not, given its neighbours' rounds."""
    return None if is_abridged(result) else weakness_of(result)


def analyse(
    project: ReportSetup,
    only: Collection[str] | None = None,
    new_commits: Collection[str] = (),
) -> Analysis:
    """Read the results and find their changes. `only` limits it to some commits.

    At `new_commits`, a change of kernels that seems to move a time is a step to be proved.
    """
    history = load_history(project, None if only is None else set(only))
    confirmations, problems = load_confirmations(history)
    history.problems.extend(problems)
    points = history.points
    suspects = kernel_changes(history, confirmations, set(new_commits))
    jobs = [
        partial(marks_of, series, points, suspects.get(series, ())) for series in history.series
    ]
    marks = dict(zip(history.series, run_all(jobs, large=points.is_large), strict=True))
    changes = {
        series: list(changes_of(series, found, points, confirmations))
        for series, found in marks.items()
    }
    changes, problems = with_causes(changes, points)
    history.problems.extend([one for one in problems if one not in history.problems])
    exact = {series for series, found in marks.items() if found.is_exact}
    joined = list(with_joined_spans(change for some in changes.values() for change in some))
    joined, unmatched = with_acceptance(joined, project.settings.accepted, history.series)
    if project.has_stray_accepted:
        unmatched.append(
            'The config has "accepted" at its top level, where it accepts nothing. Move it inside '
            '"crucible".'
        )
    changes = {series: [] for series in history.series}
    for change in sorted(joined, key=lambda change: change.step.after):
        changes[change.series].append(change)
    return Analysis(project, history, changes, exact, unmatched)
