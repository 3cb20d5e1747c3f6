"""A project's cases, ready to measure any two commits paired."""

import contextlib
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.rounds import take_rounds
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.judgement import Judgement
from crucible_timer.model.result import CaseResult, Measured
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair
from crucible_timer.present.progress import show_progress
from crucible_timer.present.text import say
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.present.words import name_in
from crucible_timer.sides.side import Environment, Side
from crucible_timer.stats.baseline import mover_of
from crucible_timer.stats.sequence import PairedPlan
from crucible_timer.timing.sampler import why_no_gpu
from crucible_timer.workflows.project import Project


@dataclass(frozen=True)
class Outcome:
    """The cases of one paired measurement, by name."""

    base: Mapping[str, Measured]
    head: Mapping[str, Measured]
    judgements: Mapping[str, Judgement]
    sides: Mapping[str, tuple[CaseResult, CaseResult]]  # as judged; `base` and `head` are raw

    def pair(self, name: str) -> JudgedPair:
        return JudgedPair(*self.sides[name], self.judgements[name])


def no_gpu(why: str) -> CrucibleError:
    return CrucibleError(f"--require-gpu: {why}; `crucible-timer probe` says what this machine has")


class Pairing:
    def __init__(self, project: Project, cases: Iterable[Case], require_gpu: bool = False) -> None:
        self._project, self._require_gpu = project, require_gpu
        self.cases = {case.name: case for case in cases}

    def measure(
        self,
        environment: Environment,
        base: str,
        head: str,
        names: Collection[str] | None = None,
        *,
        to_store: bool = False,
    ) -> Outcome:
        cases = [case for name, case in self.cases.items() if names is None or name in names]
        if not cases:
            return Outcome({}, {}, {}, {})
        engine = self._project.engine
        with contextlib.ExitStack() as stack:
            new, old = (
                stack.enter_context(
                    contextlib.closing(Measurement(engine, Side(environment, commit), cases))
                )
                for commit in (head, base)
            )
            if self._require_gpu and new.is_built and (why := engine.ask(new.side, why_no_gpu)[0]):
                raise no_gpu(why)
            plan = PairedPlan(
                {case.name: case.budget for case in cases},
                lambda name: [side.result(name).samples for side in (old, new)],
            )
            with (
                take_turn((old if old.is_built else new).context, say),
                show_progress(f"{head[:8]} against {base[:8]}", stream=sys.stderr) as show_round,
            ):
                take_rounds([old, new], plan, show_round, to_store=to_store)
            return Outcome(old.results(), new.results(), plan.judgements, plan.sides)

    def verdict(self, outcome: Outcome, name: str, title: str | None = None) -> CaseVerdict:
        case, pair = self.cases[name], outcome.pair(name)
        baseline = (
            outcome.pair(case.baseline)
            if case.baseline and case.baseline in outcome.judgements
            else None
        )
        mover = mover_of(pair, baseline, case.budget.thresholds)
        return case_verdict(title or name, pair, mover=mover)

    def verdicts(self, environment: Environment, outcome: Outcome) -> list[CaseVerdict]:
        return [self.verdict(outcome, name, self.title(environment, name)) for name in outcome.head]

    def title(self, environment: Environment, name: str) -> str:
        return name_in(name, environment.spec.name, len(self._project.environments))
