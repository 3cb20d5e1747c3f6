"""The rounds of a whole program: each run of it is one round of all its cases."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from statistics import median

from crucible_timer.causes.parts import Sides
from crucible_timer.engine.case_run import CaseRun, FixedPlan, Plan
from crucible_timer.engine.inductor import share_inductor_choices
from crucible_timer.engine.programs.program_cases import ProgramCase, Readings, cases_in, nearest
from crucible_timer.engine.side_state import SideState
from crucible_timer.engine.workers.capacity import most_workers, sounds_crowded
from crucible_timer.engine.workers.handles import Worker, WorkerLostError
from crucible_timer.engine.workers.messages import Stopped, WantsGpu
from crucible_timer.engine.workers.worker import run_program
from crucible_timer.model.case import Case
from crucible_timer.model.program import PROGRAM_SUITE, Part, ProgramRun
from crucible_timer.model.result import ABSENT, Status
from crucible_timer.model.round import Note
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.processes import free_host_bytes
from crucible_timer.stats.paired.program_plan import (
    FIRST_ROUNDS,
    NEGLIGIBLE_SHARE,
    ProgramPlan,
    ShareOfProgram,
)
from crucible_timer.suites.scripts.script_cases import is_chosen

_KEPT_OUTPUT_LINES = 11
_MEMORY_SHARE = 0.5
_OnRun = Callable[[int, int], None]  # it is told how many runs of a pass are done, and of how many
_UNCOMPARED = AnswerVerdict("unknown", "a program's answers are not compared")
_TOGETHER = Note("starts_together", "its imports ran beside those of other runs")


class ProgramRuns:
    """The runs of one program at every side.

    A survey at each side warms the compilers' caches, and records the launches' code and lines.

    Several runs then do their imports together, and go on from there one at a time.
    """

    def __init__(
        self, sides: Sequence[SideState], cases: Sequence[Case], to_store: bool = False
    ) -> None:
        """`cases` are some of the program's, or its own, which stands for those that match."""
        self._sides, self._cases, first = sides, cases, cases[0]
        self._to_store = to_store
        method = replace(first.method, clock="host", l2="flush")
        self._whole = replace(
            first, benchmark=first.source, params=(), method=method, calls_matching=None
        )
        self._failures = {
            index: Stopped(Status.FAILED, str(side.build_error))
            for index, side in enumerate(sides)
            if side.build_error
        }
        self._surveys: dict[int, ProgramRun] = {}
        self._rounds: list[list[ProgramRun]] = [[] for _ in sides]
        self._most = most_workers([side.side for side in sides])
        self._notes: set[Note] = set()

    def take(self, plan_for: Callable[[Case], Plan], on_run: _OnRun) -> list[CaseRun]:
        """Run the program until no case asks for more."""
        self._run_all([n for n in range(len(self._sides)) if n not in self._surveys], True, on_run)
        share_inductor_choices(self._sides[index].site for index in sorted(self._surveys))
        plan = plan_for(self._whole)
        wanted, is_fixed = max(plan.first_rounds, 1), isinstance(plan, FixedPlan)
        if wanted < self._whole.budget.rounds and not is_fixed:
            wanted = self._whole.budget.rounds if self._to_store else FIRST_ROUNDS
        while True:
            if len(self._surveys) < min(len(self._sides), 2):
                wanted = min(wanted, plan.lone_rounds)
            indexes = range(len(self._sides))
            turns = [
                index
                for number in range(wanted)
                for index in indexes[:: -1 if number % 2 else 1]
                if len(self._rounds[index]) <= number
            ]
            self._run_all(turns, False, on_run)
            runs = self._case_runs(plan if is_fixed else None)
            asked = [max(run.plan.rounds_wanted(run.results())) for run in runs]
            is_alone = len(self._sides) - len(self._failures) < 2
            if is_fixed or is_alone or max(asked, default=0) <= wanted:
                return runs
            wanted = max(asked)

    def so_far(self) -> list[CaseRun]:
        """The cases of an interrupted comparison, from the rounds that every side has."""
        count = min((len(self._rounds[index]) for index in self._surveys), default=0)
        if self._to_store or not count:
            return []
        self._rounds = [rounds[:count] for rounds in self._rounds]
        runs = self._case_runs(None)
        for run in runs:
            assert isinstance(run.plan, ProgramPlan)
            run.is_settled, run.plan.is_interrupted = False, True
        return runs

    def _company(self, surveys: bool) -> int:
        """Runs that share a copy could find each other's files, such as a checkpoint."""
        known = self._surveys.values()
        if surveys:
            return self._most if len({side.side.commit for side in self._sides}) > 1 else 1
        if not all(one.launches and not one.writes_files for one in known):
            return 1
        largest = max(one.host_bytes for one in known) or 1
        cores = len(os.sched_getaffinity(0))
        most = min(self._most, cores // 2, int(_MEMORY_SHARE * free_host_bytes() / largest))
        return max(most - most % len(known), 1)

    def _run_all(self, turns: Sequence[int], surveys: bool, on_run: _OnRun) -> None:
        on_run(0, total := len(turns))
        while turns := [index for index in turns if index not in self._failures]:
            together = turns[: self._company(surveys)]
            outcomes = self._run_together(together, surveys)
            if len(together) > 1 and any(
                isinstance(one, Stopped) and (surveys or index == 0 or _may_be_crowded(one))
                for index, one in zip(together, outcomes, strict=True)
            ):
                self._most = 1  # another run may have held its port, or its memory
                continue
            self._notes |= {_TOGETHER} if len(together) > 1 and not surveys else set()
            for index, outcome in zip(together, outcomes, strict=True):
                if isinstance(outcome, Stopped):
                    self._failures[index] = outcome
                    self._surveys.pop(index, None)
                elif surveys:
                    self._surveys[index] = outcome
                else:
                    self._rounds[index].append(outcome)
            turns = turns[len(together) :]
            on_run(total - len(turns), total)

    def _run_together(self, indexes: Sequence[int], surveys: bool) -> list[ProgramRun | Stopped]:
        with contextlib.ExitStack() as stack:
            workers = []
            for side in (self._sides[index] for index in indexes):
                job: Callable[[Connection], None] = functools.partial(
                    run_program,
                    side.suite(PROGRAM_SUITE),
                    self._whole.source,
                    surveys,
                    len(indexes) > 1,
                )
                workers.append(side.engine.start_worker(side.side, job))
                stack.callback(workers[-1].close)
            began = time.monotonic()
            outcomes = [self._outcome(worker, began) for worker in workers]
            for at, worker in enumerate(workers):
                if outcomes[at] is None:
                    worker.send(None)
                    outcomes[at] = self._outcome(worker, time.monotonic())
                worker.close()  # with whatever the program has left running
            return [one for one in outcomes if one]

    def _outcome(self, worker: Worker, since: float) -> ProgramRun | Stopped | None:
        """None while it waits for the GPU."""
        try:
            message, timed_out = worker.receive(self._whole.timeout_s, since), False
        except WorkerLostError as lost:
            message, timed_out = f"it {lost}", lost.timed_out
        if not isinstance(message, str):
            return None if isinstance(message, WantsGpu) else message
        printed = worker.output.take().splitlines()[-_KEPT_OUTPUT_LINES:]
        return Stopped(Status.FAILED, "\n  ".join([message, *printed]), timed_out)

    def _case_runs(self, fixed: Plan | None) -> list[CaseRun]:
        if not fixed:
            self._refuse_unseen_work()
        alive = [index for index in sorted(self._surveys) if self._rounds[index]]
        rounds, surveys = [self._rounds[n] for n in alive], [self._surveys[n] for n in alive]
        has_gpu = any(side.context.gpu for side in self._sides)
        found = [ProgramCase(self._whole, [])]
        if alive:
            found = list(
                cases_in(self._whole, rounds, surveys, [*self._notes], has_gpu, self._to_store)
            )
        gpu_s = next(filter(None, (median(run.gpu_s for run in one) for one in rounds)), 0.0)
        family = sum(
            not one.part or any(s and s.seconds >= NEGLIGIBLE_SHARE * gpu_s for s in one.sides)
            for one in found
        )
        runs = []
        for one in self._chosen(found, rounds):
            runs.append(run := CaseRun(one.case, self._sides))
            by_side = dict(zip(alive, one.sides, strict=False))
            every = [by_side.get(index) for index in range(len(self._sides))]
            for index, (state, readings) in enumerate(zip(run.states, every, strict=True)):
                if readings:
                    state.timed, state.surveyed = readings.timed, readings.surveyed
                else:
                    state.stopped = self._failures.get(index, Stopped(Status.SKIPPED, ABSENT))
            run.plan = fixed or ProgramPlan(one.case, _standing(one.part, every, gpu_s, family))
            run.answers = dict.fromkeys(range(1, len(self._sides)), _UNCOMPARED)
            run.is_settled = True
        return runs

    def _refuse_unseen_work(self) -> None:
        """Launches that are seen only at the base would pass for a gain."""
        bases = {gap for run in self._rounds[0] for gap in run.gaps}
        for index, rounds in enumerate(self._rounds if 0 in self._surveys else ()):
            if rounds and (gaps := set.intersection(*(run.gaps for run in rounds)) - bases):
                why = f"unlike the base, it cannot be measured in full. Not seen: {min(gaps)}"
                self._failures[index] = Stopped(Status.FAILED, why)
                self._surveys.pop(index, None)

    def _chosen(self, found: Sequence[ProgramCase], rounds: Sides) -> list[ProgramCase]:
        """A failure is told once, and whatever -b says."""
        own = self._cases[0]
        if own.calls_matching is None:
            by_name = {one.case.name: one for one in found}
            return [
                by_name.get(case.name)
                or (
                    nearest(case, found, rounds)
                    if case.method.clock == "cupti" and not self._to_store
                    else ProgramCase(case, [])
                )
                for case in self._cases
            ]
        whole, *others = found
        if self._failures and len(self._sides) - len(self._failures) < 2:
            return [whole]
        others = [one for one in others if is_chosen(own, [one.case.name], ())]
        return (
            [whole, *others] if self._failures or is_chosen(own, [whole.case.name], ()) else others
        )


def _may_be_crowded(stopped: Stopped) -> bool:
    lines = stopped.why.splitlines()
    return stopped.timed_out or lines[0].endswith("137") or any(map(sounds_crowded, lines))


def _standing(
    part: Part | None, sides: Sequence[Readings | None], gpu_s: float, family: int
) -> ShareOfProgram:
    if not part:
        return ShareOfProgram(gpu_s, family)
    return ShareOfProgram(
        gpu_s or 1.0,
        family,
        seconds=[side.seconds if side else 0.0 for side in sides],
        is_same_work=[bool(side and side.is_same_work) for side in sides],
        waits_for_others=any(one.waits_for_others for some in part.variants for one in some),
    )
