"""The one loop. Commands differ only in their sides and in the plan that they give each case."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crucible_timer.engine import script_runs
from crucible_timer.engine.case_run import CaseRun, Plan
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.gpu_lock import GpuLock
from crucible_timer.engine.instructions import instruction_mixes, with_mixes
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.lane import Lane, advance
from crucible_timer.engine.meeting import Meeting
from crucible_timer.engine.passes import LaneSpec, lanes_for, lanes_to_list
from crucible_timer.engine.programs.program_runs import ProgramRuns
from crucible_timer.engine.side_state import SideState, Source, source_of
from crucible_timer.engine.workers.capacity import CrowdedError, most_workers
from crucible_timer.engine.workers.messages import Stopped
from crucible_timer.files import temporary_folder
from crucible_timer.model.case import Case
from crucible_timer.model.program import PROGRAM_SUITE
from crucible_timer.model.progress import Progress
from crucible_timer.model.record import MachineCode
from crucible_timer.model.result import RUNS_TO_ITS_END, Measured, Status
from crucible_timer.sides.side import Side
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.scripts.script_cases import is_chosen
from crucible_timer.suites.suite import Wanted
from crucible_timer.timing.clocks import fresh_process_for

_JOURNAL_EVERY_S = 2


@dataclass(frozen=True)
class Watcher:
    on_progress: Callable[[Progress], None] = lambda progress: None
    on_settled: Callable[[CaseRun], None] = lambda run: None


class Measurement:
    """Some cases at any number of sides. The first side is the base.

    A script's own case, with `calls_matching`, stands for the calls that its first pass finds.
    With `to_store`, the answers are sampled for a history. Without `has_base`, each side's
    answers and crashes are its own affair, as for a run of commits.
    """

    def __init__(
        self,
        engine: Engine,
        sides: Sequence[Side],
        cases: Iterable[Case],
        to_store: bool = False,
        has_base: bool = True,
    ) -> None:
        self._engine, self._to_store = engine, to_store
        # The head first: where an environment holds one commit at a time, the base is needed next.
        base = sides[0].commit if has_base else None
        states = [SideState(engine, side, base, has_base) for side in sides[:0:-1]]
        self.sides = [SideState(engine, sides[0]), *states[::-1]]
        self._cases = list(cases)
        self._programs: dict[str, ProgramRuns] = {}
        self._scripts = {
            source_of(case): case
            for case in self._cases
            if case.calls_matching is not None and case.suite != PROGRAM_SUITE
        }
        self._unlisted = dict(self._scripts)
        self.runs = {
            c.name: CaseRun(c, self.sides) for c in self._cases if c.calls_matching is None
        }
        self._most_workers: dict[Source, int] = {}
        self._journals: dict[int, Journal] = {}  # by side
        self._journalled_at = 0.0
        self._held = contextlib.ExitStack()
        self._scratch = functools.cache(lambda: self._held.enter_context(temporary_folder()))

    def take(
        self, plan_for: Callable[[Case], Plan], lock: GpuLock, watcher: Watcher | None = None
    ) -> None:
        """Pass through each source's cases until every one is settled."""
        self._plan_for, self._lock, self._watcher = plan_for, lock, watcher or Watcher()
        for run in self.runs.values():
            run.follow(plan_for(run.case))
        self._fill_setup_caches()
        sources = list(dict.fromkeys(map(source_of, self._cases)))
        for number, source in enumerate(sources):
            self._progress = Progress(source[1] or source[0], number, len(sources))
            if source[0] == PROGRAM_SUITE:
                self._take_program([case for case in self._cases if source_of(case) == source])
                continue
            try:
                while specs := self._next_pass(source):
                    self._take_pass(source, specs)
                    self._keep_rounds()
            finally:
                self._keep_rounds()
                for side in self.sides:
                    side.stop_servers()
            self._finish(source)
            own = self._scripts.get(source)
            if own and (
                whole := script_runs.as_program(own, self.sides, bool(self._runs_of(source)))
            ):
                self._take_program([whole])
        head = self.sides[-1]
        if self._scripts and not head.build_error:
            suite = self._engine.suites["scripts"]
            assert isinstance(suite, ScriptSuite)
            heads = {own: head.runs[source] for source, own in self._scripts.items()}
            script_runs.say_what_is_missing(suite, heads)
        self._disassemble()

    def results(self, side: int = 0) -> dict[str, Measured]:
        context = self.sides[side].context
        return {name: run.states[side].measured(context) for name, run in self.runs.items()}

    def resume(self, journal: Journal, side: int = 0) -> int:
        """Take over an interrupted run's rounds, and note ours. Gives how many cases have some."""
        self._journals[side] = journal
        recalled = journal.recall(r.case for r in self.runs.values() if not r.states[side].timed)
        for case, timed in recalled.items():
            self.runs[case.name].states[side].timed = timed[: case.budget.rounds]
        return len(recalled)

    def close(self) -> None:
        """End the workers and drop the journals. Call it once the results are stored."""
        for side in self.sides:
            side.close()
        self._held.close()
        for journal in self._journals.values():
            journal.forget(run.case for run in self.runs.values())

    def _take_program(self, cases: Sequence[Case]) -> None:
        program = self._programs.setdefault(
            cases[0].source, ProgramRuns(self.sides, cases, self._to_store)
        )

        def on_run(done: int, total: int) -> None:
            progress = self._progress if done else self._progress.next_pass(total)
            self._show(replace(progress, cases_done=done, noun="run"))

        try:
            runs = program.take(self._plan_for, on_run)
        except KeyboardInterrupt:
            self.runs |= {run.case.name: run for run in program.so_far()}
            raise
        self.runs |= {run.case.name: run for run in runs}

    def _next_pass(self, source: Source) -> list[LaneSpec]:
        most = most_workers([one.side for one in self.sides])
        most = min(most, self._most_workers.get(source, most))
        if own := self._unlisted.get(source):
            sides = [
                index
                for index, side in enumerate(self.sides)
                if not (side.build_error or side.runs[source].is_listed)
            ]
            if sides:
                is_fresh = fresh_process_for(own.method.clock)
                return lanes_to_list(
                    sides, 0 if is_fresh else self._plan_for(own).first_rounds, most
                )
            self._settle_listing(self._unlisted.pop(source))
        runs = self._runs_of(source)
        for run in runs:
            self._look(run)
        runs = [run for run in runs if not run.is_settled]
        return lanes_for(runs, len(self.sides), most) if runs else []

    def _take_pass(self, source: Source, specs: Sequence[LaneSpec]) -> None:
        own = self._unlisted.get(source)
        total = None if own else len({run for spec in specs for run in spec.runs})
        self._show(self._progress.next_pass(total))
        for index in {spec.side for spec in specs}:
            self.sides[index].drop_server_that_stopped_short(source)
        with contextlib.ExitStack() as stack:
            lanes = [self._lane(own, slot, spec, len(specs)) for slot, spec in enumerate(specs)]
            for lane in lanes:
                stack.callback(lane.close)
                if lane.inherits:
                    lane.side.start_server([own] if own else self._cases_to_import(source))
            try:
                self._walk(lanes)
            except CrowdedError as crowded:
                self._most_workers[source] = crowded.most_workers
                return
        for lane in lanes:
            if lane.fatal_crash:  # so it was that side's own fault, and not the crowd's
                self._most_workers.pop(source, None)
            if lane.lists:
                lane.side.runs[source].is_listed = True
                lane.side.runs[source].fatal_crash = lane.fatal_crash
            for name, case in () if own else lane.left.items():
                state = self.runs[name].states[lane.index]
                state.stopped = state.stopped or script_runs.why_unreached(
                    lane.side, case, lane.fatal_crash
                )

    def _walk(self, lanes: Sequence[Lane]) -> None:
        """The lanes meet by name. One that is behind goes first, until it has caught up."""
        met: set[str] = set()
        advance(lanes)
        while waiting := {lane.case.name: lane.case for lane in lanes if lane.case}:
            names = [name for name in waiting if name in met] or list(waiting)
            moving = [lane for lane in lanes if not lane.case or lane.case.name in names]
            for name in names:
                self._meet(
                    waiting[name], [one for one in lanes if one.case and one.case.name == name]
                )
            met.update(names)
            self._show(replace(self._progress, cases_done=len(met)))
            # Only the lane that lists a script runs what follows its last case.
            advance(lane for lane in moving if lane.lists)
            ended = {lane.side for lane in lanes if lane.lists and lane.has_ended}
            for lane in lanes:
                if lane.side in ended:
                    lane.close()
            advance(lane for lane in moving if not lane.lists)

    def _meet(self, case: Case, lanes: Sequence[Lane]) -> None:
        run = self._run_of(case)
        for lane in lanes if self._to_store else ():
            run.states[lane.index].script = lane.side.script_of(case)
        Meeting(run, lanes, self._scratch).hold(self._lock, self._to_store)
        if case.source and case.name not in self._engine.told_seconds:
            timed = [one for state in run.states for one in state.timed]
            samples = sorted(timed[0].round.samples_s) if timed and lanes[0].is_open else [None]
            self._engine.told_seconds[case.name] = samples[len(samples) // 2]
        self._look(run)
        if time.monotonic() > self._journalled_at + _JOURNAL_EVERY_S:
            self._keep_rounds()

    def _lane(self, own: Case | None, slot: int, spec: LaneSpec, company: int) -> Lane:
        cases = [own] if own else [run.as_assigned() for run in spec.runs]
        folders = {run.case.name: run.states[spec.side].cache_dir for run in spec.runs}
        wanted = Wanted(
            cases, cache_dirs={name: one for name, one in folders.items() if one}, slot=slot
        )
        # A survey seeds a benchmark's imports, and a doubted answer is taken from a new start.
        inherits = not spec.surveys or (
            bool(cases[0].source) and not any(run.doubted for run in spec.runs)
        )
        return Lane(self.sides[spec.side], spec.side, wanted, spec.surveys, company, inherits)

    def _run_of(self, case: Case) -> CaseRun:
        if case.name not in self.runs:
            self.runs[case.name] = CaseRun(case, self.sides)
            self.runs[case.name].follow(self._plan_for(case))
        return self.runs[case.name]

    def _runs_of(self, source: Source) -> list[CaseRun]:
        return [run for run in self.runs.values() if source_of(run.case) == source]

    def _cases_to_import(self, source: Source) -> list[Case]:
        return list({run.case.benchmark: run.case for run in self._runs_of(source)}.values())

    def _look(self, run: CaseRun) -> None:
        if run.look():
            self._watcher.on_settled(run)

    def _show(self, progress: Progress) -> None:
        self._progress = replace(progress, settled=sum(r.is_settled for r in self.runs.values()))
        self._watcher.on_progress(self._progress)

    def _settle_listing(self, own: Case) -> None:
        runs = self._runs_of(source_of(own))
        for run in runs:
            del self.runs[run.case.name]
        script_runs.settle_listing(own, runs, self.sides)
        self.runs |= {
            run.case.name: run
            for run in runs
            if is_chosen(own, [run.case.name], run.case.param_names)
        }

    def _finish(self, source: Source) -> None:
        runs = self._runs_of(source)
        if own := self._scripts.get(source):
            failures = script_runs.failures_of(own, self.sides, has_cases=bool(runs))
            if failures:
                runs.append(run := self._run_of(replace(own, calls_matching=None)))
                for index, state in enumerate(run.states):
                    status = Status.FAILED if index in failures else Status.SKIPPED
                    state.stopped = Stopped(status, failures.get(index, RUNS_TO_ITS_END))
        for run in runs:
            script_runs.blame_crashes(run, self.sides)
            self._look(run)

    def _fill_setup_caches(self) -> None:
        cached = [run for run in self.runs.values() if run.case.setup_cache_key]
        timeouts: dict[str | None, float] = {}
        for case in sorted((run.case for run in cached), key=lambda case: case.timeout_s):
            timeouts[case.setup_cache_key] = case.timeout_s
        for index, side in enumerate(self.sides):
            for run in cached:
                if not (state := run.states[index]).stopped:
                    cache = side.cache_for(run.case, timeouts[run.case.setup_cache_key])
                    state.cache_dir = cache if isinstance(cache, Path) else None
                    state.stopped = cache if isinstance(cache, Stopped) else None

    def _keep_rounds(self) -> None:
        self._journalled_at = time.monotonic()
        for side, journal in self._journals.items():
            states = (run.states[side] for run in self.runs.values())
            journal.keep({state.case: state.timed for state in states if state.timed})

    def _disassemble(self) -> None:
        """It is slow, so not the code that all sides have."""
        wanted: dict[str, MachineCode] = {}
        for run in self.runs.values():
            codes = [state.answered.machine_code for state in run.states if state.answered]
            is_alone = len(codes) == 1 or not self.sides[-1].has_base
            for own in codes:
                shared = {digest for digest in own if all(digest in other for other in codes)}
                wanted |= {d: own[d] for d in own if is_alone or d not in shared}
        mixes = instruction_mixes(wanted)
        for run in self.runs.values() if wanted else ():
            for state in run.states:
                if state.surveyed and (profile := state.profile) and profile.record:
                    profile = replace(profile, record=with_mixes(profile.record, mixes))
                    state.surveyed = replace(state.surveyed, profile=profile)
