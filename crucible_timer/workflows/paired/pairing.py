"""A project's cases, ready to measure a base and one or more heads side by side."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from crucible_timer.causes.environment import put_down_to
from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.engine.measurement import Measurement, Watcher
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import VALUE, Case
from crucible_timer.model.environment import Contrast
from crucible_timer.model.judgement import Judgement
from crucible_timer.model.program import PROGRAM_SUITE
from crucible_timer.model.progress import Progress
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.verdicts import AnswerVerdict, CaseVerdict, JudgedPair
from crucible_timer.present.progress import Stopwatch, show_progress
from crucible_timer.present.text import say
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.present.words import name_in
from crucible_timer.sides.crossed import crossed_commit
from crucible_timer.sides.side import BuildTimeoutError, Environment, Side
from crucible_timer.stats.answers import how_inputs_differ
from crucible_timer.stats.baseline import mover_of
from crucible_timer.stats.paired.check_plan import AgainstBase
from crucible_timer.stats.paired.edited import (
    Compared,
    never_faster_on_other_inputs,
    under_either_benchmark,
)
from crucible_timer.stats.paired.ranking_plan import AmongAll
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.scripts.edits import Edit, edit_of
from crucible_timer.timing.sampler import why_no_gpu
from crucible_timer.workflows.projects.project import Project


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


# Is called after each case of each pass, with a function that gives the verdicts so far.
OnProgress = Callable[[Callable[[], list[CaseVerdict]]], None]


@dataclass
class _Head:
    """A side that is compared with the base."""

    side: Side
    edits: Mapping[str, Edit]  # by script, for those that it has edited
    crossed: Side | None  # its project with the base's scripts, measured just before it
    index: int = 0  # among the measurement's sides


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured. The verdicts of unsettled cases are provisional."""

    def __init__(self, outcome: Outcome, unsettled: int) -> None:
        self.outcome, self.unsettled = outcome, unsettled


def no_gpu(why: str) -> CrucibleError:
    return CrucibleError(f"--require-gpu: {why}; `crucible-timer probe` says what this machine has")


class Pairing:
    """Measures a project's cases at several sides together. With `full`, none is settled early."""

    def __init__(
        self,
        project: Project,
        cases: Iterable[Case],
        require_gpu: bool = False,
        full: bool = True,
        stopwatch: Stopwatch | None = None,
        on_progress: OnProgress = lambda so_far: None,
    ) -> None:
        self._project, self._require_gpu, self._full = project, require_gpu, full
        self.chosen = {case.name: case for case in cases}  # a script's own stands for its calls
        self.cases = dict(self.chosen)  # also those that the scripts have turned out to have
        self._stopwatch, self._on_progress = stopwatch or Stopwatch(), on_progress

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
        """Measure a head against a base.

        `on_settled` gets each case as soon as it has its verdict.
        """
        return self._measure_heads(base, [head], names, to_store, on_settled)[0]

    def rank_sides(self, base: Side, heads: Sequence[Side]) -> list[Outcome]:
        """Measure each head against the base, with the rounds that it takes to tell them apart."""
        return self._measure_heads(base, heads, None, False, lambda outcome: None)

    def verdict(self, outcome: Outcome, name: str, title: str | None = None) -> CaseVerdict:
        case, pair = self.cases[name], outcome.pairs[name]
        mover = mover_of(pair, outcome.pairs.get(case.baseline or ""), case.budget.thresholds)
        return case_verdict(
            *(case.titled(title or name), pair, case.unit, mover, outcome.answers[name]),
            thresholds=case.budget.thresholds,
            higher_is_better=case.higher_is_better,
            param_names=case.param_names,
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
        """The head's edit of each script that it has edited."""
        suite = self._project.engine.suites.get("scripts")
        if not (isinstance(suite, ScriptSuite) and base.commit and head.commit):
            return {}
        return {
            source: edit
            for source in {case.source for case in cases if case.source in suite.scripts}
            if (
                edit := edit_of(suite.scripts[source], self._project.repo, base.commit, head.commit)
            )
        }

    def _head(self, base: Side, side: Side, cases: Sequence[Case]) -> _Head:
        edits = self._edits(base, side, cases)
        files = {path for edit in edits.values() for path in edit.files}
        if not (files and base.commit and side.commit):
            return _Head(side, edits, None)
        commit = crossed_commit(self._project.repo, base.commit, side.commit, files)
        if commit is None and base.environment == side.environment:
            return _Head(side, edits, None)
        return _Head(side, edits, Side(side.environment, commit or base.commit))

    def _measure_heads(
        self,
        base: Side,
        sides: Sequence[Side],
        names: Collection[str] | None,
        to_store: bool,
        on_settled: Callable[[Outcome], None],
    ) -> list[Outcome]:
        cases = [self.chosen.get(name) or self.cases[name] for name in names or ()]
        cases = list(self.chosen.values()) if names is None else cases
        heads = [self._head(base, side, cases) for side in sides]
        # The cases that need the same crossed sides are measured together.
        groups: dict[tuple[Side | None, ...], list[Case]] = defaultdict(list)
        for case in cases:
            groups[tuple(h.crossed if case.source in h.edits else None for h in heads)].append(case)
        outcomes = [Outcome() for _ in heads]
        for crossed, some in groups.items():
            grouped_heads = [
                replace(h, crossed=side) for h, side in zip(heads, crossed, strict=True)
            ]
            try:
                measured = self._measure(base, grouped_heads, some, to_store, on_settled)
            except Interrupted as interrupted:
                interrupted.outcome.update(outcomes[0])
                raise
            for outcome, more in zip(outcomes, measured, strict=True):
                outcome.update(more)
        return outcomes

    def _measure(
        self,
        base: Side,
        heads: Sequence[_Head],
        cases: Sequence[Case],
        to_store: bool,
        on_settled: Callable[[Outcome], None],
    ) -> list[Outcome]:
        engine, lap, sides = self._project.engine, self._stopwatch.lap, [base]
        for head in heads:
            sides += [head.crossed, head.side] if head.crossed else [head.side]
            head.index = len(sides) - 1
        engine.prepare(sides)
        with contextlib.ExitStack() as stack:
            measurement = Measurement(engine, sides, cases, to_store)
            stack.callback(measurement.close)
            old, *own = (measurement.sides[n] for n in (0, *(head.index for head in heads)))
            new = next((one for one in own if not one.build_error), own[0])
            # Or any head would pass, as one that fixes the base.
            if not new.build_error and isinstance(old.build_error, BuildTimeoutError):
                raise BuildTimeoutError(f"nothing to compare with at {old.side}: {old.build_error}")
            asks = self._require_gpu and not new.build_error
            if asks and (why := engine.ask(new.side, why_no_gpu)[0]):
                raise no_gpu(why)
            context = (new if old.build_error else old).context
            lap("building and importing")
            lock = stack.enter_context(lock_gpu(context, say))
            lap("waiting for another run")
            title = f"{len(heads)} candidates" if len(heads) > 1 else new.side
            show = stack.enter_context(show_progress(f"{title} against {old.side}", sys.stderr))

            def plan_for(case: Case) -> AgainstBase | AmongAll:
                has_records = context.gpu is not None and case.method.clock != "host"
                is_value, is_program = case.method.clock == VALUE, case.suite == PROGRAM_SUITE
                early = not self._full and (has_records or is_value or is_program)
                if len(heads) > 1 and not is_value:
                    return AmongAll(case, len(sides), early)
                return AgainstBase(
                    case,
                    [side.environment == sides[0].environment for side in sides[1:]],
                    early=early,
                    to_store=to_store,
                )

            def so_far() -> Outcome:
                runs = measurement.runs.values()
                known = [one for one in runs if one.is_settled or all(s.timed for s in one.states)]
                return self._outcome(known, heads[0])

            def on_progress(progress: Progress) -> None:
                show(progress)
                self._on_progress(lambda: self.verdicts(base.environment, so_far()))

            watcher = Watcher(on_progress, lambda run: on_settled(self._outcome([run], heads[0])))
            try:
                measurement.take(plan_for, lock, watcher)
            except KeyboardInterrupt:
                unsettled = max(sum(not one.is_settled for one in measurement.runs.values()), 1)
                raise Interrupted(so_far(), unsettled) from None
            lap("measuring")
            return [self._outcome(measurement.runs.values(), head) for head in heads]

    def _outcome(self, runs: Iterable[CaseRun], head: _Head) -> Outcome:
        outcome = Outcome()
        for run in runs:
            name, results = run.case.name, run.results()
            ran = {n for n, one in enumerate(results) if one.result.status is not Status.SKIPPED}
            if ran and ran.isdisjoint({0, head.index}):
                continue  # another candidate's, or the base's script failing on the head's project
            own = _compared(run, results, head.index)
            if edit := head.edits.get(run.case.source):
                crossed = _compared(run, results, head.index - 1) if head.crossed else None
                own = under_either_benchmark(own, crossed, _holds_kernel(edit, run, head.index))
            else:
                own = never_faster_on_other_inputs(own)
            self.cases[name] = run.case
            outcome.pairs[name], outcome.answers[name] = own.pair, own.answer
            outcome.base[name], outcome.head[name] = results[0], results[head.index]
        return outcome


def _compared(run: CaseRun, results: Sequence[Measured], index: int) -> Compared:
    assert isinstance(run.plan, AgainstBase | AmongAll)
    base, side = run.states[0].answered, run.states[index].answered
    other_inputs = how_inputs_differ(base.answer, side.answer) if base and side else ""
    pair = run.plan.judged(index, results)
    return Compared(pair, run.answers.get(index, AnswerVerdict()), other_inputs)


def _holds_kernel(edit: Edit, run: CaseRun, index: int) -> bool:
    """Whether the edit changed code that the timed function calls, and not just that function."""
    base, head = run.states[0], run.states[index]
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
