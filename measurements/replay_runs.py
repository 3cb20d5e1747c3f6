"""Recorded rounds, replayed as histories that are measured in runs of commits. Needs no GPU.

python -m measurements.replay_runs [--trials N]

Each history has 32 commits, one of which changes the kernel and costs 4%.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from crucible_timer.model.case import Case, Method
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.record import Kernel, Record, Step, StepKind
from crucible_timer.model.result import CaseResult, Measured
from crucible_timer.stats.history.run_plan import RunPlan
from crucible_timer.stats.history.steps import find_steps
from crucible_timer.stats.interval import Floats
from crucible_timer.stats.paired.check_plan import PairedPlan
from crucible_timer.workflows.commit_run import MOST_IN_A_RUN
from measurements.replay_rounds import RECORDINGS, Recording, load

_CASE = Case("benchmarks", "a", (), "1", Method("cuda"))
_COMMITS, _STEP = 4 * MOST_IN_A_RUN, 1.04
_KERNEL = Kernel((1, 1, 1), (32, 1, 1), 0, 16, 0, 1, 1.0)
_OLD, _NEW = (
    Record((Step(StepKind.LAUNCH, "a", kernel=replace(_KERNEL, code=code)),)) for code in "ab"
)


def history(recording: Recording, readings: Floats, changed_at: int) -> list[CaseResult]:
    """`readings` has a row for each commit."""

    def result(commit: int, rounds: int) -> Measured:
        factor, record = (_STEP, _NEW) if commit >= changed_at else (1.0, _OLD)
        return Measured(recording.result(factor * readings[commit, :rounds], record))

    results: list[Measured] = []
    for first in range(0, _COMMITS, MOST_IN_A_RUN):
        commits = range(first, first + MOST_IN_A_RUN)
        plan = RunPlan(_CASE, len(commits), [len(commits) - 1] * (commits.stop == _COMMITS))
        taken, wanted = [0], [plan.first_rounds] * len(commits)
        while taken != wanted:
            run = list(map(result, commits, taken := wanted))
            wanted = plan.rounds_wanted(run)
        results += run
    return [one.result for one in results]


def holds_side_by_side(
    recording: Recording, rounds: Floats, generator: np.random.Generator
) -> bool:
    readings = generator.choice(rounds, (2, _CASE.budget.max_rounds)) * [[1.0], [_STEP]]
    plan = PairedPlan(_CASE)
    while not plan.is_settled:
        plan.look(*map(Measured, map(recording.result, readings[:, : plan.rounds], (_OLD, _NEW))))
    return bool(plan.pair and plan.pair.judgement.verdict is Verdict.SLOWER)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="for each recorded case")
    trials, generator = parser.parse_args().trials, np.random.default_rng(0)
    for recording in map(load, RECORDINGS):
        counts = Counter[str]()
        for rounds in [*recording.cases.values()] * trials:
            readings = generator.choice(rounds, (_COMMITS, _CASE.budget.rounds))
            changed_at = int(generator.integers(1, _COMMITS))
            results = history(recording, readings, changed_at)
            steps = find_steps(results, _CASE.budget.thresholds)
            old, new = (results[changed_at + n].value or 0.0 for n in (-1, 0))
            is_tried = new > old * (1 + _CASE.budget.thresholds.min_effect / 2)
            marks = [one.after for one in steps if one.judgement.verdict.is_change]
            counts["histories"] += 1
            holds = holds_side_by_side(recording, rounds, generator)
            counts["checks"] += holds
            counts["found"] += holds and (is_tried or changed_at in marks)
            counts["other"] += len(set(marks) - {changed_at})
            counts["rounds"] += sum(len(one.rounds) for one in results)
        each = {name: count / counts["histories"] for name, count in counts.items()}
        print(
            f"{recording.name}: the step is marked in {each['found']:.1%}, where a check finds it "
            f"in {each['checks']:.1%}. There are {each['other']:.3f} other steps to refute, and "
            f"{each['rounds'] / _COMMITS:.1f} rounds a commit"
        )


if __name__ == "__main__":
    main()
