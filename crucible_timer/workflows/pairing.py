"""A project's cases, ready to measure any two sides paired."""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from crucible_timer.causes.environment import put_down_to
from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.measurement import Measurement, Watcher
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import VALUE, Case
from crucible_timer.model.judgement import Judgement
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.side import Contrast
from crucible_timer.model.verdicts import AnswerVerdict, CaseVerdict, JudgedPair
from crucible_timer.present.progress import Stopwatch, show_progress
from crucible_timer.present.text import say
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.present.words import name_in
from crucible_timer.sides.crossed import crossed_commit
from crucible_timer.sides.side import BuildTimeoutError, Environment, Side
from crucible_timer.stats.answers import how_inputs_differ
from crucible_timer.stats.baseline import mover_of
from crucible_timer.stats.edited import (
    Compared,
    never_faster_on_other_inputs,
    under_either_benchmark,
)
from crucible_timer.stats.sequence import AgainstBase
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.scripts.edits import Edit, edit_of
from crucible_timer.timing.sampler import why_no_gpu
from crucible_timer.workflows.project import Project


@dataclass
class Outcome:
    """The cases of one paired measurement, by name."""

    pairs: dict[str, JudgedPair] = field(default_factory=dict)  # as judged
    answers: dict[str, AnswerVerdict] = field(default_factory=dict)
    base: dict[str, Measured] = field(default_factory=dict)  # these two are raw, to be stored
    head: dict[str, Measured] = field(default_factory=dict)

    def update(self, other: "Outcome") -> None:
        for part, mine in vars(self).items():
            mine.update(vars(other)[part])

    @property
    def judgements(self) -> dict[str, Judgement]:
        return {name: pair.judgement for name, pair in self.pairs.items()}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured. The verdicts of unsettled cases are provisional."""

    def __init__(self, outcome: Outcome, unsettled: int) -> None:
        self.outcome, self.unsettled = outcome, unsettled


def no_gpu(why: str) -> CrucibleError:
    return CrucibleError(f"--require-gpu: {why}; `crucible-timer probe` says what this machine has")


class Pairing:
    """With `full`, no case is settled on a few rounds."""

    def __init__(
        self,
        project: Project,
        cases: Iterable[Case],
        require_gpu: bool = False,
        full: bool = True,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self._project, self._require_gpu, self._full = project, require_gpu, full
        self.chosen = {case.name: case for case in cases}  # a script's own stands for its calls
        self.cases = dict(self.chosen)  # also those that the scripts have turned out to have
        self._stopwatch = stopwatch or Stopwatch()

    def measure(
        self,
        environment: Environment,
        base: str,
        head: str,
        names: Collection[str] | None = None,
        *,
        to_store: bool = False,
    ) -> Outcome:
        sides = Side(environment, base), Side(environment, head)
        return self.measure_sides(*sides, names, to_store=to_store)

    def measure_sides(
        self,
        base: Side,
        head: Side,
        names: Collection[str] | None = None,
        *,
        to_store: bool = False,
        on_settled: Callable[[Outcome], None] = lambda outcome: None,
    ) -> Outcome:
        """`on_settled` is given each case as soon as it has its verdict."""
        cases = [self.chosen.get(name) or self.cases[name] for name in names or ()]
        cases = list(self.chosen.values()) if names is None else cases
        edits, outcome = self._edits(base, head, cases), Outcome()
        files = {path for edit in edits.values() for path in edit.files}
        crossed = None
        if files and base.commit and head.commit:
            commit = crossed_commit(self._project.repo, base.commit, head.commit, files)
            is_the_base = commit is None and base.environment == head.environment
            crossed = None if is_the_base else Side(head.environment, commit or base.commit)
        for is_crossed in (False, True):
            some = [case for case in cases if bool(crossed and case.source in edits) == is_crossed]
            sides = [base, crossed, head] if crossed and is_crossed else [base, head]
            try:
                if some:
                    outcome.update(self._measure(sides, some, edits, to_store, on_settled))
            except Interrupted as interrupted:
                interrupted.outcome.update(outcome)
                raise
        return outcome

    def verdict(self, outcome: Outcome, name: str, title: str | None = None) -> CaseVerdict:
        case, pair = self.cases[name], outcome.pairs[name]
        mover = mover_of(pair, outcome.pairs.get(case.baseline or ""), case.budget.thresholds)
        return case_verdict(
            *(case.titled(title or name), pair, case.unit, mover, outcome.answers[name]),
            thresholds=case.budget.thresholds,
            higher_is_better=case.higher_is_better,
        )

    def verdicts(
        self, environment: Environment, outcome: Outcome, contrast: Contrast | None = None
    ) -> list[CaseVerdict]:
        return [
            put_down_to(contrast, self.verdict(outcome, name, self.title(environment, name)))
            for name in outcome.pairs
        ]

    def title(self, environment: Environment, name: str) -> str:
        return name_in(name, environment.spec.name, len(self._project.environments))

    def _edits(self, base: Side, head: Side, cases: Sequence[Case]) -> dict[str, Edit]:
        """By script, for those that the head has edited."""
        suite = self._project.engine.suites.get("scripts")
        if not (isinstance(suite, ScriptSuite) and base.commit and head.commit):
            return {}
        return {
            source: edit
            for source in {case.source for case in cases if case.source}
            if (
                edit := edit_of(
                    suite.programs[source], self._project.repo, base.commit, head.commit
                )
            )
        }

    def _measure(
        self,
        sides: Sequence[Side],
        cases: Sequence[Case],
        edits: Mapping[str, Edit],
        to_store: bool,
        on_settled: Callable[[Outcome], None],
    ) -> Outcome:
        engine, lap = self._project.engine, self._stopwatch.lap
        engine.prepare(sides)
        with contextlib.ExitStack() as stack:
            measurement = Measurement(engine, sides, cases, to_store)
            stack.callback(measurement.close)
            old, new = measurement.sides[0], measurement.sides[-1]
            # Or any head would pass, as one that fixes the base.
            if not new.build_error and isinstance(old.build_error, BuildTimeoutError):
                raise BuildTimeoutError(f"nothing to compare with at {old.side}: {old.build_error}")
            asks = self._require_gpu and not new.build_error
            if asks and (why := engine.ask(new.side, why_no_gpu)[0]):
                raise no_gpu(why)
            context = (new if old.build_error else old).context
            lap("building and importing")
            turn = stack.enter_context(take_turn(context, say))
            lap("waiting for the GPU")
            show = stack.enter_context(show_progress(f"{new.side} against {old.side}", sys.stderr))

            def plan_for(case: Case) -> AgainstBase:
                has_records = context.gpu is not None and case.method.clock != "host"
                return AgainstBase(
                    case,
                    [side.environment == sides[0].environment for side in sides[1:]],
                    early=not self._full and (has_records or case.method.clock == VALUE),
                    to_store=to_store,
                )

            watcher = Watcher(show, lambda run: on_settled(self._outcome([run], edits)))
            try:
                measurement.take(plan_for, turn, watcher)
            except KeyboardInterrupt:
                runs = measurement.runs.values()
                known = [one for one in runs if one.is_settled or all(s.timed for s in one.states)]
                unsettled = max(sum(not one.is_settled for one in runs), 1)
                raise Interrupted(self._outcome(known, edits), unsettled) from None
            lap("measuring")
            return self._outcome(measurement.runs.values(), edits)

    def _outcome(self, runs: Iterable[CaseRun], edits: Mapping[str, Edit]) -> Outcome:
        outcome = Outcome()
        for run in runs:
            name, results = run.case.name, run.results()
            *crossed, own = (_compared(run, results, index) for index in range(1, len(results)))
            statuses = [one.result.status for one in results]
            if statuses == [Status.SKIPPED, Status.FAILED, Status.SKIPPED]:
                continue  # the base's script need not run on the head's project
            if edit := edits.get(run.case.source):
                own = under_either_benchmark(
                    own, next(iter(crossed), None), _holds_kernel(edit, run)
                )
            else:
                own = never_faster_on_other_inputs(own)
            self.cases[name] = run.case
            outcome.pairs[name], outcome.answers[name] = own.pair, own.answer
            outcome.base[name], outcome.head[name] = results[0], results[-1]
        return outcome


def _compared(run: CaseRun, results: Sequence[Measured], index: int) -> Compared:
    assert isinstance(run.plan, AgainstBase)
    base, side = run.states[0].answered, run.states[index].answered
    other_inputs = how_inputs_differ(base.answer, side.answer) if base and side else ""
    pair = run.plan.judged(index, results)
    return Compared(pair, run.answers.get(index, AnswerVerdict()), other_inputs)


def _holds_kernel(edit: Edit, run: CaseRun) -> bool:
    """Whether the edit changed code that the timed function calls, and not just that function."""
    base, head = run.states[0], run.states[-1]
    if not (base.profile and base.answered):
        return False
    called = {one.name for one in base.profile.functions} - {base.answered.timed_function}
    before, after = (
        {
            (step.kernel.code, step.kernel.block)
            for step in (profile.record.steps if profile and profile.record else ())
            if step.kernel and step.name in edit.functions
        }
        for profile in (base.profile, head.profile)
    )
    return before != after or not called.isdisjoint(edit.changed_functions)
