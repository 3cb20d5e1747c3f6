"""The steps of each series, and the state of each once its confirmation is taken into account."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crucible_timer.config import Accepted
from crucible_timer.errors import CrucibleError
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import Metadata
from crucible_timer.model.verdicts import Cause
from crucible_timer.report.analysis.marks import Marks, came_back_at
from crucible_timer.report.results.answer_series import ANSWER, what_changed
from crucible_timer.report.results.commits import Commit, Span
from crucible_timer.report.results.history import History, Series
from crucible_timer.report.results.points import Points
from crucible_timer.stats import likeness
from crucible_timer.stats.history.standing import Standing, standing_of
from crucible_timer.stats.history.steps import HistoryStep, Kind, mark_fixed
from crucible_timer.stats.history.swings import swings_like
from crucible_timer.store.confirmations import Confirmation, confirmations_in_force

# The results folder of the machine, the environment, the case, its version, before and after.
Confirmations = Mapping[tuple[Path, str, str, str | None, str, str], Confirmation]

_UNKNOWN = Standing(0.0, 0.0, False)


class State(StrEnum):
    """Where a change stands today. changes.json holds these, so none may change."""

    OPEN = "open"
    ACCEPTED = "accepted"
    FIXED = "fixed"
    RETIRED = "retired"  # a regression of a case that has left the suite
    STALE = "stale"  # a regression of a case that was last measured long ago
    IMPROVED = "improved"
    UNPROVEN = "unproven"
    REFUTED = "refuted"
    BREAK = "break"  # the environment or the benchmark changed


# Regressions that have not come back.
LOSSES = (State.OPEN, State.STALE, State.ACCEPTED, State.RETIRED)


class KernelRow(NamedTuple):
    """A kernel's seconds in one call, before and after a step. None where it is not launched."""

    name: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class Change:
    """One step of one series, with its state and its causes."""

    series: Series
    step: HistoryStep  # its indices are into the series
    state: State
    machine: str  # the host that measured `after`
    machine_dir: Path
    version: str | None  # of the benchmark at `after`
    labels: tuple[str, ...]
    span: Span  # where its cause lies, by all the machines that show it
    confirmation: Confirmation | None = None
    needs_proof: bool = False  # it is marked only once it holds side by side
    accepted: Accepted | None = None
    standing: Standing = _UNKNOWN
    spans_several: bool = False  # it may hold more than the event that gave it `span`
    swings: int = 0  # how often the case swung as far, where that leaves the step unproven
    kernels: tuple[KernelRow, ...] = ()
    causes: tuple[Cause, ...] = ()  # the likeliest first
    why_no_cause: str = ""
    how_answer_changed: str = ""
    # At a break: each part that is not what it was, with its old and its new version.
    environment_changes: tuple[tuple[str, str, str], ...] = ()

    @property
    def name(self) -> str:
        return self.series.case.name

    @property
    def case(self) -> str:
        """The case's name, also where `name` is that of one of its costs."""
        return self.series.owner.name

    @property
    def env_name(self) -> str:
        return self.series.track.env_name

    @property
    def judgement(self) -> Judgement:
        return self.step.judgement

    @property
    def before(self) -> Commit:
        return self.series.commit(self.step.before)

    @property
    def after(self) -> Commit:
        return self.series.commit(self.step.after)

    @property
    def fixed_at(self) -> Commit | None:
        return None if self.step.fixed_at is None else self.series.commit(self.step.fixed_at)

    @cached_property
    def own_span(self) -> Span:
        """The range that this series alone shows."""
        return Span(self.before, self.after, self.series.track.line)

    @property
    def told_span(self) -> Span:
        """The narrowest range that holds all of this change."""
        return self.own_span if self.spans_several else self.span

    @property
    def suspects(self) -> int | None:
        """How many commits may be the cause, where git can tell."""
        return self.told_span.count

    @property
    def reasons(self) -> list[str]:
        """Its causes, and what the records leave open."""
        causes = (cause.text for cause in self.causes)
        return list(filter(None, [self.how_answer_changed, *causes, self.why_no_cause]))

    @property
    def is_answer(self) -> bool:
        return self.series.cost == ANSWER

    @property
    def what_broke(self) -> str:
        parts = (f"{name} {old} → {new}" for name, old, new in self.environment_changes)
        is_environment = self.step.kind is Kind.ENVIRONMENT
        otherwise = "another environment" if is_environment else self.judgement.reason.words
        return ", ".join(parts) or otherwise

    @property
    def standing_ratio(self) -> float | None:
        """The level that is left over the one before the step, turned so that above 1 is worse."""
        ratio = None if self.is_answer else self.standing.ratio
        return 1 / ratio if ratio and self.series.higher_is_better else ratio

    @property
    def loss(self) -> float:
        """What is left of it, on the scale of `size`."""
        return math.log(self.standing_ratio or 2.0)

    @property
    def has_moved(self) -> bool:
        """Whether the value moved.

        It has not at a refuted step, or at a break with no visible move.
        """
        if self.state is State.BREAK:
            return self.judgement.reason is Reason.ENVIRONMENT_CHANGED
        return self.state is not State.REFUTED

    @property
    def size(self) -> float:
        """The absolute logarithm of its ratio. A change from or to zero counts as a doubling."""
        return abs(math.log(self.judgement.ratio or (2.0 if self.has_moved else 1.0)))


def load_confirmations(history: History) -> tuple[Confirmations, list[str]]:
    """Read the confirmations, and give a message for each file that could not be read."""
    known: dict[tuple[Path, str, str, str | None, str, str], Confirmation] = {}
    problems = []
    for folder in sorted({run.path.parent for run in history.points.runs}):
        try:
            entries = confirmations_in_force(folder)
        except CrucibleError as error:
            problems.append(str(error))
            continue
        known |= {(folder, *key): entry for key, entry in entries.items()}
    return known, problems


def confirmation_between(
    series: Series, points: Points, before: int, after: int, confirmations: Confirmations
) -> Confirmation | None:
    old, new = (points.run(row) for row in series.rows[[before, after]])
    case = series.case.name, points.condition(series.rows[after]).version
    return confirmations.get((new.path.parent, new.env_name, *case, old.commit, new.commit))


def changes_of(
    series: Series, marks: Marks, points: Points, confirmations: Confirmations
) -> Iterator[Change]:
    drafts = [_draft(series, points, step, confirmations) for step in marks.steps]
    steps = [draft.step for draft in drafts]
    steps = steps if marks.is_exact else mark_fixed(steps, series.thresholds)
    for index, (draft, step) in enumerate(zip(drafts, steps, strict=True)):
        if step.judgement.verdict is Verdict.SLOWER and step.fixed_at is None:
            step = replace(step, fixed_at=came_back_at(series, steps, index))
        change = replace(draft, step=step, standing=standing_of(steps, index))
        change = _unproven_if_a_swing(change, points)
        yield replace(change, state=_state(change))


def _unproven_if_a_swing(change: Change, points: Points) -> Change:
    """Mark an open loss unproven if it may be one more of the history's swings."""
    series, step = change.series, change.step
    is_counted = series.cost and not series.cost.sampled
    is_proven = is_counted or (change.confirmation and change.confirmation.decision)
    if is_proven or step.judgement.verdict is not Verdict.SLOWER or step.fixed_at is not None:
        return change
    values = np.where(series.off_branch, np.nan, points.table["value"][series.rows])
    if not (swings := swings_like(step, values)):
        return change
    unproven = replace(step, judgement=step.judgement.withheld(Reason.TOO_NOISY))
    return replace(change, step=unproven, swings=swings)


def _draft(
    series: Series, points: Points, step: HistoryStep, confirmations: Confirmations
) -> Change:
    before, after = series.rows[step.before], series.rows[step.after]
    run, condition = points.run(after), points.condition(after)
    confirmation = confirmation_between(series, points, step.before, step.after, confirmations)
    confirmation = None if step.kind.is_break else confirmation
    old, new = points.condition(before).facts, condition.facts
    is_counted = series.cost and not series.cost.sampled and series.cost != ANSWER
    needs_proof = not is_counted and any(one and one.needs_proof for one in (old, new))
    if confirmation and (judgement := confirmation.decision or _refutation(confirmation, step)):
        worse = judgement.verdict is Verdict.SLOWER
        step = replace(step, judgement=judgement, worse=worse, fixed_at=None)
    elif needs_proof and step.judgement.verdict.is_change:
        step = replace(step, judgement=step.judgement.withheld(Reason.NOT_PAIRED), fixed_at=None)
    labels = tuple(dict.fromkeys(condition.labels + points.condition(before).labels))
    span = Span(series.commit(step.before), series.commit(step.after), series.track.line)
    change = Change(
        series,
        step,
        State.OPEN,
        run.machine,
        run.path.parent,
        condition.version,
        labels,
        span,
        confirmation,
        needs_proof,
    )
    if change.is_answer and (how := what_changed(points, before, after)):
        change = replace(change, how_answer_changed=how)
    if step.kind is Kind.ENVIRONMENT and old and new:
        return replace(change, environment_changes=_unlike_parts(old, new))
    return change


def _unlike_parts(old: Metadata, new: Metadata) -> tuple[tuple[str, str, str], ...]:
    before, after = ({"GPU": one.context.gpu, **likeness.environment(one)} for one in (old, new))
    return tuple(
        (name, was, now)
        for name, was in before.items()
        if was is not None and (now := after.get(name)) is not None and was != now
    )


def _refutation(confirmation: Confirmation, step: HistoryStep) -> Judgement | None:
    """The verdict "same", if rounds too noisy for one still rule out half of the step."""
    if not (confirmation.ratio_ci and step.judgement.ratio):
        return None
    (low, high), half = confirmation.ratio_ci, math.sqrt(step.judgement.ratio)
    if not low <= 1 <= high or low <= half <= high:
        return None
    return Judgement(Verdict.SAME, Reason.NOT_REPRODUCED, confirmation.ratio, confirmation.ratio_ci)


def _state(change: Change) -> State:
    step = change.step
    if step.kind.is_break:
        return State.BREAK
    if step.judgement.verdict is Verdict.FASTER:
        return State.IMPROVED
    if step.judgement.verdict is not Verdict.SLOWER:
        return State.REFUTED if step.judgement.verdict is Verdict.SAME else State.UNPROVEN
    if step.fixed_at is not None:
        return State.FIXED
    if change.series.retired:
        return State.RETIRED
    return State.STALE if change.series.stale else State.OPEN
