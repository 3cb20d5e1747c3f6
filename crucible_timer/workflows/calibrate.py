"""`calibrate`: one commit against itself, where every change that is found is a false alarm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from crucible_timer.git import is_bare, resolve_commit
from crucible_timer.model.result import Status
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.present.text import say
from crucible_timer.sides.side import Environment
from crucible_timer.stats.cases import weakness_of
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.paired.check_plan import Sensitivity, sensitivity
from crucible_timer.workflows.paired.pairing import Outcome, Pairing
from crucible_timer.workflows.projects.project import Project


@dataclass(frozen=True)
class Calibrated:
    """One case's checks against itself, and the sensitivity that they show."""

    checks: Sequence[CaseVerdict]
    value_s: float | None = None
    sensitivity: Sensitivity | None = None  # None where no check could have had a verdict


@dataclass(frozen=True)
class Calibration:
    """Every case's calibration, and how many cases have no clock."""

    cases: Sequence[Calibrated]
    left_out: int


def run_calibrate(project: Project, patterns: Sequence[str], checks: int) -> Calibration:
    repo = project.repo
    commit = resolve_commit(repo, "HEAD") if is_bare(repo) else project.working_tree()
    selection = project.select([commit], patterns)
    pairing = Pairing(project, selection.cases(project.config))
    cases = [
        _calibrated(pairing, name, pairing.title(env, name), outcomes)
        for env in project.environments
        for name, outcomes in _repeat(pairing, env, commit, checks).items()
    ]
    return Calibration(cases, len(selection.without_clock))


def _repeat(
    pairing: Pairing, environment: Environment, commit: str, checks: int
) -> dict[str, list[Outcome]]:
    """By case, the checks in which it took part."""
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    running: list[str] | None = None
    for number in range(checks):
        say(f"Check {number + 1} of {checks}")
        outcome = pairing.measure(environment, commit, commit, running)
        for name in outcome.pairs:
            outcomes[name].append(outcome)
        # The others have failed or were skipped.
        if not (running := [name for name, one in outcome.judgements.items() if one.ratio]):
            break
    return outcomes


def _calibrated(pairing: Pairing, name: str, title: str, outcomes: Sequence[Outcome]) -> Calibrated:
    case, pairs = pairing.cases[name], [outcome.pairs[name] for outcome in outcomes]
    checks = [pairing.verdict(outcome, name, title) for outcome in outcomes]
    sides = [
        [one for one in (base, head) if one and one.status is Status.OK and not weakness_of(one)]
        for base, head, _ in pairs
    ]
    usable = [side for both in sides for side in both]
    tick_s = max((side.facts.tick_s for side in usable if side.facts), default=0.0)
    by_check = [[value for side in both for value in side.rounds] for both in sides if both]
    levels = [estimate(rounds).value for rounds in by_check]
    if levels and min(levels) > 0:
        # A check is paired, so a drift from one check to the next is no part of its noise.
        value_s = fmean(levels)
        rounds = [
            value * value_s / level
            for level, some in zip(levels, by_check, strict=True)
            for value in some
        ]
        if found := sensitivity(rounds, case.budget, tick_s):
            return Calibrated(checks, value_s, found)
    return Calibrated(checks)
