"""A project's cases, ready to measure any two commits paired."""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from crucible_timer.causes import find_causes
from crucible_timer.causes.environment import put_down_to
from crucible_timer.engine.measurement import Measurement, Surveys
from crucible_timer.engine.rounds import take_rounds
from crucible_timer.engine.survey import compare_answers, survey
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import VALUE, Case
from crucible_timer.model.judgement import Judgement
from crucible_timer.model.record import Profile
from crucible_timer.model.result import Measured
from crucible_timer.model.side import Contrast
from crucible_timer.model.verdicts import AnswerVerdict, CaseVerdict, JudgedPair
from crucible_timer.present.progress import Stopwatch, show_progress
from crucible_timer.present.text import say
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.present.words import name_in
from crucible_timer.sides.side import BuildTimeoutError, Environment, Side
from crucible_timer.stats.baseline import mover_of
from crucible_timer.stats.guard import (
    Guard,
    GuardedPlan,
    bears_out_same_work,
    has_same_work,
    repeats_its_value,
)
from crucible_timer.stats.values import judge_paired_values
from crucible_timer.timing.sampler import why_no_gpu
from crucible_timer.workflows.project import Project


@dataclass(frozen=True)
class Outcome:
    """The cases of one paired measurement, by name."""

    pairs: Mapping[str, JudgedPair] = field(default_factory=dict)  # as judged
    answers: Mapping[str, AnswerVerdict] = field(default_factory=dict)
    base: Mapping[str, Measured] = field(default_factory=dict)  # these two are raw, to be stored
    head: Mapping[str, Measured] = field(default_factory=dict)

    def __or__(self, other: "Outcome") -> "Outcome":
        """With the other's cases too."""
        return Outcome(*({**mine, **vars(other)[part]} for part, mine in vars(self).items()))

    @property
    def judgements(self) -> dict[str, Judgement]:
        return {name: pair.judgement for name, pair in self.pairs.items()}


def no_gpu(why: str) -> CrucibleError:
    return CrucibleError(f"--require-gpu: {why}; `crucible-timer probe` says what this machine has")


class Pairing:
    """With `full`, the records save no rounds. `base_surveys` are used again, and added to."""

    def __init__(
        self,
        project: Project,
        cases: Iterable[Case],
        require_gpu: bool = False,
        full: bool = True,
        stopwatch: Stopwatch | None = None,
        base_surveys: Surveys | None = None,
    ) -> None:
        self._project, self._require_gpu, self._full = project, require_gpu, full
        self.cases = {case.name: case for case in cases}
        self._stopwatch = stopwatch or Stopwatch()
        self._base_surveys = base_surveys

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
        """`on_settled` is given what is known, each time that more rounds are still to come."""
        cases = {name: case for name, case in self.cases.items() if names is None or name in names}
        if not cases:
            return Outcome()
        engine, lap = self._project.engine, self._stopwatch.lap
        engine.prepare([base, head])
        with contextlib.ExitStack() as stack:
            new, old = (
                stack.enter_context(contextlib.closing(Measurement(engine, one, cases.values())))
                for one in (head, base)
            )
            # Or any head would pass, as one that fixes the base.
            if new.is_built and isinstance(old.build_error, BuildTimeoutError):
                raise BuildTimeoutError(f"nothing to compare with at {base}: {old.build_error}")
            if self._require_gpu and new.is_built and (why := engine.ask(new.side, why_no_gpu)[0]):
                raise no_gpu(why)
            lap("building and importing")
            turn = stack.enter_context(take_turn((old if old.is_built else new).context, say))
            lap("waiting for the card")
            title = f"{head} against {base}"
            told = 0
            progress = show_progress(title, stream=sys.stderr, settled=lambda: (told, len(cases)))
            show = stack.enter_context(progress)
            with old.sharing_surveys({} if self._base_surveys is None else self._base_surveys):
                survey([old, new], cases)
            answers = compare_answers([old, new], cases)
            lap("the survey")
            plan = self._plan(old, new)

            def show_round(finished: int, total: int) -> None:
                nonlocal told
                if len(plan.settled) > told:
                    told = len(plan.settled)
                    on_settled(Outcome(self._settled(plan), answers))
                show(finished, total)

            take_rounds([old, new], plan, turn, show_round, to_store=to_store)
            lap("rounds")
            settled = self._settled(plan)
            pairs = {name: settled[name] for name in cases}
            return Outcome(pairs, answers, old.results(), new.results())

    def verdict(self, outcome: Outcome, name: str, title: str | None = None) -> CaseVerdict:
        case, pair = self.cases[name], outcome.pairs[name]
        mover = mover_of(pair, outcome.pairs.get(case.baseline or ""), case.budget.thresholds)
        named = case.titled(title or name)
        return case_verdict(named, pair, case.unit, mover, outcome.answers[name])

    def verdicts(
        self, environment: Environment, outcome: Outcome, contrast: Contrast | None = None
    ) -> list[CaseVerdict]:
        return [
            put_down_to(contrast, self.verdict(outcome, name, self.title(environment, name)))
            for name in outcome.pairs
        ]

    def title(self, environment: Environment, name: str) -> str:
        return name_in(name, environment.spec.name, len(self._project.environments))

    def _settled(self, plan: GuardedPlan) -> dict[str, JudgedPair]:
        settled = dict(plan.settled)
        for name, (base, head, judgement) in plan.settled.items():
            if (case := self.cases[name]).method.clock == VALUE and base and head:
                judgement = judge_paired_values(
                    *(base, head, judgement, case.unit, case.budget.thresholds),
                    higher_is_better=case.higher_is_better,
                )
                settled[name] = JudgedPair(base, head, judgement)
        return settled

    def _plan(self, old: Measurement, new: Measurement) -> GuardedPlan:
        def profiles(name: str) -> list[Profile | None]:
            return [side.tallies[name].profile for side in (old, new)]

        def is_explained(name: str) -> bool:
            before, after = profiles(name)
            if self._full or not (before and before.record and after and after.record):
                return False
            # An autotuner may choose otherwise in the next process.
            if any(side.tallies[name].task.tunes for side in (old, new)):
                return False
            return any(cause.kind != "input" for cause in find_causes(before, after, 0.0, False))

        guards: dict[str, Guard] = {}
        # Another library, or another allocator, can do the same recorded work at another speed.
        is_alike = old.side.environment == new.side.environment
        for name in () if self._full else new.tallies:
            if is_alike and has_same_work(*profiles(name)):
                guards[name] = bears_out_same_work
            elif self.cases[name].method.clock == VALUE:
                guards[name] = repeats_its_value
        return GuardedPlan(
            {name: tally.case.budget for name, tally in new.tallies.items()},
            guards,
            lambda name: [side.result(name).samples for side in (old, new)],
            is_explained,
        )
