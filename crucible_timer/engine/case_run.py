"""One case at every side: what each still needs, and when the case is settled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from crucible_timer.engine.case_state import CaseState
from crucible_timer.engine.side_state import SideState
from crucible_timer.engine.workers.capacity import sounds_crowded
from crucible_timer.engine.workers.messages import Stopped, Timed
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.round import Audit, Tier
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.timing.answers.answerer import Loan


class Plan(Protocol):
    """How many rounds one case gets."""

    first_rounds: int
    lone_rounds: int  # the most for a side that has no other to be compared with
    # Given one round of each side, whether that has settled the case as unchanged.
    glance: Callable[[Sequence[Measured]], bool] | None

    def rounds_wanted(self, results: Sequence[Measured]) -> Sequence[int]:
        """How many rounds each side should have in all. Asked once the last ones are taken."""


class FixedPlan:
    def __init__(self, rounds: int) -> None:
        self.first_rounds = self.lone_rounds = rounds
        self.glance: Callable[[Sequence[Measured]], bool] | None = None

    def rounds_wanted(self, results: Sequence[Measured]) -> Sequence[int]:
        return [self.first_rounds] * len(results)


class CaseRun:
    """One case's state at every side, and the plan that gives it rounds.

    The first side is the base, with which each other one is compared.
    """

    def __init__(self, case: Case, sides: Sequence[SideState]) -> None:
        self.case, self._sides = case, sides
        self.states = [CaseState(case) for _ in sides]
        for state, side in zip(self.states, sides, strict=True):
            if side.build_error:
                state.stopped = Stopped(Status.FAILED, str(side.build_error))
        self.answers: dict[int, AnswerVerdict] = {}  # by the side's index
        self.loan: Loan | None = None  # in files, for the sides that did not meet the base
        self.doubted: set[int] = set()  # changed, unless the base differs from itself too
        self.is_alone = False  # it gets workers of its own
        self.most_workers: int | None = None
        self.is_settled = False
        self._discarded = 0  # rounds, for unsteady clocks
        self.follow(FixedPlan(0))

    def follow(self, plan: Plan) -> None:
        self.plan, self.is_settled = plan, False
        for state in self.states:
            state.rounds_wanted = plan.first_rounds

    def rename(self, case: Case) -> None:
        self.case = case
        for state in self.states:
            state.case = case

    def as_assigned(self) -> Case:
        return replace(self.case, isolate=True) if self.is_alone else self.case

    def results(self) -> list[Measured]:
        return [
            one.measured(side.context) for one, side in zip(self.states, self._sides, strict=True)
        ]

    def awaited_answers(self) -> list[int]:
        """The sides whose answers have still to be compared with the base's."""
        running = [index for index, state in enumerate(self.states) if not state.stopped]
        compared = [
            index for index in running[1:] if running[0] == 0 and self._sides[index].has_base
        ]
        return [index for index in compared if index not in self.answers]

    def needs_survey(self, index: int) -> bool:
        state, awaited = self.states[index], self.awaited_answers()
        if state.stopped or not state.surveyed:
            return not state.stopped
        ready = [other for other in awaited if self.states[other].surveyed]
        if index == 0:
            return bool(self.doubted or (ready and not self.loan))
        return index in ready and bool(self.states[0].surveyed)

    def rounds_due(self, index: int) -> int:
        state, wanted = self.states[index], self.states[index].rounds_wanted
        others = self.states[:1] if index else self.states[1:]
        if all(other.stopped for other in others):
            wanted = min(wanted, self.plan.lone_rounds)
        return 0 if state.stopped else max(wanted - len(state.timed), 0)

    def audit_for(self, index: int) -> Audit:
        """The audit by which this side's rounds are taken.

        Every side gets the same streams and tracing, as they move a reading a little.
        """
        own = self.states[index].surveyed
        assert own
        audits = [state.surveyed.audit for state in self.states if state.surveyed]
        return replace(
            own.audit,
            spare_streams=min(one.spare_streams for one in audits),
            times_kernels=any(one.escapes_gate for one in audits),
        )

    def fail(self, index: int, stopped: Stopped, company: int, follows_others: bool) -> None:
        """Note a side's failure.

        A failure that other workers or cases may have caused is tried again without them.
        """
        state = self.states[index]
        may_retry = stopped.status is Status.FAILED and not stopped.is_certain
        if may_retry and company > 1 and (stopped.timed_out or sounds_crowded(stopped.why)):
            self.most_workers = 1 if stopped.timed_out else company // 2
            self.is_alone |= self.most_workers == 1
        elif may_retry and follows_others:
            self.is_alone = True
            state.crash = state.crash if sounds_crowded(stopped.why) else stopped.why
        else:
            state.stopped = state.stopped or stopped
            if stopped.timed_out:  # it hangs alone too, so the other sides need not stay apart
                self.most_workers, self.is_alone = None, False

    def glance(self, rounds: Mapping[int, Timed]) -> bool:
        """Whether each side's first round is all that the case needs."""
        if not self.plan.glance or len(rounds) < len(self.states):
            return False
        results = [
            replace(state, timed=[rounds[index]]).measured(self._sides[index].context)
            for index, state in enumerate(self.states)
        ]
        is_answered_alike = all(one.verdict != "changed" for one in self.answers.values())
        if is_enough := is_answered_alike and self.plan.glance(results):
            for state in self.states:
                state.rounds_wanted = 1
        return is_enough

    def look(self) -> bool:
        """Ask the plan for more, if nothing is due. Returns whether this has settled the case."""
        self._discard_unsteady_rounds()
        if self.is_settled or self._has_work_due():
            return False
        for state, wanted in zip(self.states, self.plan.rounds_wanted(self.results()), strict=True):
            state.rounds_wanted = wanted
        self.is_settled = not self._has_work_due()
        return self.is_settled

    def _has_work_due(self) -> bool:
        return any(self.needs_survey(n) or self.rounds_due(n) for n in range(len(self.states)))

    def _discard_unsteady_rounds(self) -> None:
        """Drop tier C rounds, with their partners, while the case may still take others."""
        unsteady = {
            number
            for state in self.states
            for number, one in enumerate(state.timed)
            if one.round.tier is Tier.C
        }
        most = 0 if self.case.method.quick else -(-self.case.budget.rounds // 2)
        if unsteady and not self.is_settled and self._discarded + len(unsteady) <= most:
            self._discarded += len(unsteady)
            for state in self.states:
                state.timed = [one for n, one in enumerate(state.timed) if n not in unsteady]
