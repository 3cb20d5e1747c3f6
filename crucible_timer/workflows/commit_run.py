"""A run of a history's commits, measured side by side so that the machine's drift cancels."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from crucible_timer.engine.case_run import FixedPlan, Plan
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.gpu_lock import GpuLock
from crucible_timer.engine.journal import Journal
from crucible_timer.engine.measurement import Measurement, Watcher
from crucible_timer.errors import CrucibleError
from crucible_timer.git import try_git
from crucible_timer.model.case import Case
from crucible_timer.model.environment import Context
from crucible_timer.model.result import Measured, Status
from crucible_timer.sides.side import Environment, Side
from crucible_timer.stats.history.abridged import abridged
from crucible_timer.stats.history.run_plan import RunPlan
from crucible_timer.store.confirmations import Confirmation

# Each has two rounds in one pass of the most workers, and an interrupt delays few results.
MOST_IN_A_RUN = 8


def build_ahead(engine: Engine, environment: Environment, commits: Sequence[str]) -> list[str]:
    """Build these commits at once. Gives those that were built, and leaves the others for later."""
    with contextlib.suppress(CrucibleError):
        engine.prepare([Side(environment, commit) for commit in commits])
    ready = []
    for commit in commits:
        with contextlib.suppress(CrucibleError):
            environment.install(commit)
            ready.append(commit)
    return ready


def run_title(commits: Sequence[str]) -> str:
    """Name a run by its commits, which come oldest first."""
    if len(commits) == 1:
        return f"commit {commits[0][:8]}"
    return f"{len(commits)} commits, {commits[0][:8]} to {commits[-1][:8]}"


class RunOfCommits:
    """Measures several commits together, and gives each one's results.

    `sides` are by commit, the newest first. Those `in_full` get all their rounds in any case.

    With `needs_proof`, a step at one of its results is marked only once it holds side by side.
    """

    def __init__(
        self,
        engine: Engine,
        repo: Path,
        sides: Mapping[str, Side],
        cases: Sequence[Case],
        in_full: Collection[str],
        needs_proof: bool = True,
    ) -> None:
        self.commits = list(sides)[::-1]
        if len(sides) > 1:
            self.commits.sort(key=lambda commit: _depth(repo, commit))
        ordered = [sides[commit] for commit in self.commits]
        self._measurement = Measurement(engine, ordered, cases, to_store=True, has_base=False)
        self.context = self._measurement.sides[0].context
        self._env_name, self._needs_proof = ordered[0].environment.spec.name, needs_proof
        self._in_full = [place for place, one in enumerate(self.commits) if one in in_full]
        self._resumed: set[int] = set()

    def resume(self, commit: str, journal: Journal) -> int:
        """Take over an interrupted run's rounds, and note ours. Gives how many cases have some."""
        place = self.commits.index(commit)
        if count := self._measurement.resume(journal, place):
            self._resumed.add(place)
        return count

    def take(self, lock: GpuLock, watcher: Watcher | None = None, held_back: int = 0) -> None:
        """Take the rounds, but for `held_back` of them, which are left for a later call."""

        def plan_for(case: Case) -> Plan:
            if held_back:
                return FixedPlan(case.budget.rounds - held_back)
            has_records = _has_records(self.context, case)
            count = len(self.commits)
            return RunPlan(case, count, self._in_full if has_records else range(count))

        self._measurement.take(plan_for, lock, watcher)

    def results(self, commit: str) -> dict[str, Measured]:
        measured = self._measurement.results(place := self.commits.index(commit))
        for name, one in measured.items():
            result, run = one.result, self._measurement.runs[name]
            if result.status is Status.OK and result.facts:
                result = replace(result, facts=replace(result.facts, needs_proof=self._needs_proof))
                is_short = len(result.rounds) < run.case.budget.rounds
                if is_short and isinstance(run.plan, RunPlan) and run.plan.abridges:
                    result = abridged(result)
                if (profile := result.profile) and profile.record:
                    others = (state.profile for n, state in enumerate(run.states) if n != place)
                    record = profile.record.without_padding(
                        p.record for p in others if p and p.record
                    )
                    result = replace(result, profile=replace(profile, record=record))
                measured[name] = replace(one, result=result)
        return measured

    def proofs(self) -> list[Confirmation]:
        """The steps that the run's own rounds prove, so that they need no second measurement."""
        return [
            Confirmation(
                *(self._env_name, name, run.case.version, self.commits[old], self.commits[new]),
                *(judgement.verdict.value, judgement.reason.value),
                ratio=judgement.ratio,
                ratio_ci=judgement.ratio_ci,
                card=self.context.card,
            )
            for run in self._measurement.runs.values()
            if isinstance(run.plan, RunPlan) and len(self.commits) > 1
            for old, new, name, judgement in run.plan.proven_steps(run.results())
            if self._resumed.isdisjoint((old, new))
        ]

    def close(self) -> None:
        """End the measurement, once its results are stored."""
        self._measurement.close()


def _has_records(context: Context, case: Case) -> bool:
    return context.gpu is not None and case.method.clock != "host"


def _depth(repo: Path, commit: str) -> int:
    return int(try_git(repo, "rev-list", "--count", "--first-parent", commit) or 0)
