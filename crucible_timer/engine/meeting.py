"""What happens at one case, among the lanes that have reached it."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.gpu_lock import GpuLock
from crucible_timer.engine.inductor import share_inductor_choices
from crucible_timer.engine.instructions import uses_tensor_cores
from crucible_timer.engine.lane import Lane, Order, give_orders
from crucible_timer.engine.workers.messages import Timed
from crucible_timer.engine.workers.visit import Visit
from crucible_timer.model.answer import Answer
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.stats import answers
from crucible_timer.timing.answers.answerer import Loan
from crucible_timer.timing.clocks import fresh_process_for


class Meeting:
    """The steps that the lanes take at one case.

    The lanes set up together, and then each has the GPU and the CPU to itself.
    """

    def __init__(self, run: CaseRun, lanes: Iterable[Lane], scratch: Callable[[], Path]) -> None:
        self._run, self._states, self._scratch = run, run.states, scratch
        self._lanes = [lane for lane in lanes if self._admits(lane)]
        self._visitors: list[Lane] = []  # those that have set the case up, and not failed
        self._rounds: dict[Lane, Timed] = {}  # which count once their lanes have left unharmed

    def hold(self, lock: GpuLock, with_samples: bool) -> None:
        run, states, began = self._run, self._states, time.monotonic()
        surveyors = [lane for lane in self._lanes if lane.surveys]
        self._visitors += surveyors
        for lane, set_up in self._ask(dict.fromkeys(surveyors, Visit.set_up_to_survey)).items():
            states[lane.index].set_up = set_up
        share_inductor_choices(lane.side.site for lane in surveyors)

        orders: dict[Lane, Order]
        orders = dict.fromkeys(
            surveyors, partial(Visit.answer_and_record, with_samples=with_samples)
        )
        samplers = self._samplers(surveyors)
        # One a side may be enough to show that nothing has changed, and the others then rest.
        firsts = {lane.index: lane for lane in reversed(samplers)}.values()
        may_glance = run.plan.glance and not any(state.timed for state in states)
        reserve = [lane for lane in samplers if may_glance and lane not in firsts]
        samplers = [lane for lane in samplers if lane not in reserve]
        for lane, answered in self._ask(orders | self._set_up_orders(samplers)).items():
            if lane.surveys and lane.index == 0 and run.doubted:
                self._compare_base_with_itself(lane, answered.answer)
            elif lane.surveys:
                states[lane.index].answered = answered
        present = {lane.index: lane for lane in self._present(surveyors)}
        self._compare_answers(present)
        if run.doubted and not run.loan and 0 in present:
            keep = partial(Visit.put_loan_in_files, folder=self._scratch())
            run.loan = self._ask({present[0]: keep}).get(present[0])
        self._ask(dict.fromkeys(surveyors, Visit.finish_answering))

        for lane in surveyors:
            for surveyed in self._ask({lane: Visit.finish_survey}).values():
                states[lane.index].surveyed = surveyed
        lock.include(s.surveyed.context for s in states if s.surveyed and s.surveyed.context)
        self._take_rounds(samplers)
        if not (may_glance and run.glance({one.index: t for one, t in self._rounds.items()})):
            self._ask(self._set_up_orders(reserve))
            self._take_rounds(reserve)
            profile = partial(Visit.profile_functions, sides=len(states))
            for lane in surveyors:
                for functions in self._ask({lane: profile}).values():
                    states[lane.index].add_functions(functions)
        for lane in self._ask(dict.fromkeys(self._visitors, Visit.leave), is_last=True):
            states[lane.index].output = lane.take_output() or states[lane.index].output
            if lane in self._rounds:
                states[lane.index].add_round(self._rounds[lane])
        for state in states:
            state.duration_s += (time.monotonic() - began) / len(states)
        if not (run.awaited_answers() or run.doubted):
            self._return_loan(run.loan)

    def _admits(self, lane: Lane) -> bool:
        run = self._run
        if lane.company > (run.most_workers or lane.company):
            return False
        if run.is_alone and lane.follows_others:
            return False
        return run.needs_survey(lane.index) if lane.surveys else run.rounds_due(lane.index) > 0

    def _samplers(self, surveyors: Sequence[Lane]) -> list[Lane]:
        """As many as each side has rounds due, if its survey is done or under way."""
        # Such a clock would count the imports that the server has yet to learn from the survey.
        waits_for_survey = fresh_process_for(self._run.case.method.clock)
        surveying = set() if waits_for_survey else {one.index for one in self._present(surveyors)}
        chosen: list[Lane] = []
        for lane in self._lanes:
            is_known = self._states[lane.index].surveyed or lane.index in surveying
            taken = sum(other.index == lane.index for other in chosen)
            if not lane.surveys and is_known and taken < self._run.rounds_due(lane.index):
                chosen.append(lane)
        return chosen

    def _set_up_orders(self, samplers: Sequence[Lane]) -> dict[Lane, Order]:
        """For those that may set up together. One that may tune does so now, by itself."""
        orders: dict[Lane, Order] = {}
        for lane in samplers:
            set_up = self._states[lane.index].set_up
            assert set_up
            self._visitors.append(lane)
            orders[lane] = partial(Visit.set_up_to_sample, seen=set_up)
            if set_up.may_tune:
                self._ask({lane: orders.pop(lane)})
        return orders

    def _take_rounds(self, samplers: Sequence[Lane]) -> None:
        """The blocks go forth and back through the lanes, so that a drift falls on all alike."""
        going = [lane for lane in samplers if self._states[lane.index].surveyed]
        audits = {lane: self._run.audit_for(lane.index) for lane in going}
        while going:
            for lane in going:
                block = partial(Visit.take_block, audit=audits[lane])
                if timed := self._ask({lane: block}).get(lane):
                    self._rounds[lane] = timed
            going = [lane for lane in self._present(going) if lane not in self._rounds][::-1]

    def _present(self, lanes: Iterable[Lane]) -> list[Lane]:
        run = self._run
        return [
            lane
            for lane in lanes
            if lane in self._visitors and not self._states[lane.index].stopped
            if lane.company <= (run.most_workers or lane.company)
        ]

    def _ask(self, orders: Mapping[Lane, Order], is_last: bool = False) -> dict[Lane, Any]:
        """The replies of the lanes that did not fail."""
        lanes = list(orders) if is_last else self._present(orders)
        give_orders({lane: orders[lane] for lane in lanes})
        for lane in lanes:
            if lane.stopped:
                self._visitors.remove(lane)
                self._run.fail(lane.index, lane.stopped, lane.company, lane.follows_others)
        return {lane: lane.reply for lane in lanes if not lane.stopped}

    def _compare_answers(self, surveyors: Mapping[int, Lane]) -> None:
        """Digests settle most. Otherwise the base lends its arrays, in files if it must leave."""
        run, open_sides = self._run, []
        for index in run.awaited_answers() if self._states[0].answered else ():
            if self._states[index].answered:
                if verdict := answers.judge_outlines(self._answer(0), self._answer(index)):
                    run.answers[index] = verdict
                else:
                    open_sides.append(index)
        here = [index for index in open_sides if index in surveyors]
        for in_place in (True, False) if here == open_sides else (False,):
            if not open_sides:
                return
            loan = run.loan or (0 in surveyors and self._lend(surveyors[0], open_sides, in_place))
            if isinstance(loan, str):
                run.answers |= dict.fromkeys(open_sides, answers.unknown(loan))
                return
            for index in here if loan else ():
                assert isinstance(loan, Loan)
                found = self._compare(surveyors[index], self._answer(index), loan)
                if isinstance(found, str) and in_place:  # sharing GPU memory may not be allowed
                    continue
                if found:
                    run.answers[index] = answers.unknown(found) if isinstance(found, str) else found
                    if run.answers[index].verdict == "changed":
                        run.doubted.add(index)
            open_sides = here = [index for index in here if index not in run.answers]
            if in_place and not run.loan:
                self._return_loan(loan or None)
            else:
                run.loan = loan or None

    def _lend(self, base: Lane, to: Sequence[int], in_place: bool) -> Loan | str | None:
        ours = self._answer(0)
        inputs = {place for n in to for place in answers.inputs_to_lend(ours, self._answer(n))}
        limits = answers.element_limits(answers.tolerances(ours, self._run.case.tolerance, False))
        lend = partial(
            Visit.lend, limits=limits, inputs=inputs, folder=self._scratch(), in_place=in_place
        )
        return self._ask({base: lend}).get(base)

    def _compare_base_with_itself(self, lane: Lane, again: Answer) -> None:
        """An answer that depends on its process, as an address does, is no change of the head's."""
        run = self._run
        doubted, run.doubted = run.doubted, set()
        found = answers.judge_outlines(self._answer(0), again)
        own = found or (run.loan and self._compare(lane, again, run.loan))
        if isinstance(own, AnswerVerdict) and own.verdict == "changed":
            why = "the base gives another answer in each process"
            run.answers |= dict.fromkeys(doubted, answers.unknown(why))

    def _compare(self, lane: Lane, head: Answer, loan: Loan) -> AnswerVerdict | str | None:
        """On the side's own inputs, and then on the base's if they were others."""
        base, stated = self._answer(0), self._run.case.tolerance
        tolerances = answers.tolerances(base, stated, on_tensor_cores=False)
        limits = answers.element_limits(tolerances)
        limits = {place: limits[place] for place in limits if place in head.outputs}
        lent = [place for place in answers.inputs_to_lend(base, head) if place in loan.inputs]
        loan = loan._replace(inputs={place: loan.inputs[place] for place in lent})
        for borrows in (False, True)[: 1 + bool(lent)]:
            compare = partial(Visit.compare, limits=limits, loan=loan, borrows_inputs=borrows)
            found = self._ask({lane: compare}).get(lane)
            if found is None or isinstance(found, str):
                return found
            verdict = answers.judge_comparison(base, head, found, tolerances)
            if verdict.verdict == "changed":
                # Tensor cores round their float32 inputs, to 11 bits or fewer.
                looser = answers.tolerances(base, stated, on_tensor_cores=True)
                second = answers.judge_comparison(base, head, found, looser)
                answered = self._states[0].answered
                if (
                    second.verdict == "same"
                    and answered
                    and uses_tensor_cores(answered.machine_code)
                ):
                    verdict = second
            if verdict.verdict == "same":
                break
        return answers.doubt_lent_inputs(verdict, base, head)

    def _return_loan(self, loan: Loan | None) -> None:
        self._run.loan = None
        for lent in (*loan.outputs.values(), *loan.inputs.values()) if loan else ():
            if isinstance(lent, Path):
                lent.unlink(missing_ok=True)

    def _answer(self, index: int) -> Answer:
        answered = self._states[index].answered
        assert answered
        return answered.answer
