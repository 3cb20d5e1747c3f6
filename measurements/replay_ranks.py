"""Replay recorded rounds through the ranking of eight candidates.

Needs no GPU, and gives the same figures on every run. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from crucible_timer.model.case import Case, Method
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.result import Measured
from crucible_timer.stats.interval import Floats
from crucible_timer.stats.paired.ranking_plan import AmongAll, in_order
from measurements.replay import Figure
from measurements.replay_rounds import RECORDINGS, Recording, load
from measurements.replay_trials import OTHER_KERNEL, at_random, paired_checks, record_of

_CASE = Case("benchmarks", "replayed", (), "", Method("cuda"))
LADDER = tuple(1.03**-step for step in range(1, 9))


class Ranked(NamedTuple):
    order: list[int]  # the candidates, best first
    places: list[int]
    verdicts: list[Verdict]  # against the base
    rounds: int  # of all sides together


def replayed_rank(
    recording: Recording,
    rounds: Floats,
    generator: np.random.Generator,
    levels: Sequence[float],
    kernels: Sequence[str] | None,
    drift: float = 0.0,
) -> Ranked:
    """`levels` are the candidates' true times, and `kernels` name their code. The base's is ""."""
    drawn = generator.choice(rounds, (1 + len(levels), _CASE.budget.max_rounds))
    drawn *= np.array([1.0, *levels])[:, None] * generator.lognormal(0, drift, drawn.shape[1])
    records = [record_of(code) for code in ("", *kernels)] if kernels else [None] * len(drawn)
    plan = AmongAll(_CASE, len(drawn), early=bool(kernels))
    taken, wanted = [0], [plan.first_rounds] * len(drawn)
    while taken != wanted:
        taken = wanted
        sides = zip(drawn, taken, records, strict=True)
        results = [Measured(recording.result(one[:count], record)) for one, count, record in sides]
        wanted = plan.rounds_wanted(results)
    pairs = [plan.judged(side, results) for side in range(1, len(drawn))]
    by_ratio = sorted(range(len(pairs)), key=lambda n: pairs[n].judgement.ratio or 1.0)
    order = in_order([{"": pairs[n]} for n in by_ratio], {"": _CASE.budget.thresholds})
    verdicts = [pair.judgement.verdict for pair in pairs]
    return Ranked([by_ratio[n] for n, _ in order], [p for _, p in order], verdicts, sum(taken))


def rank_figures(recording: Recording, trials: int, seed: int) -> Iterator[Figure]:
    generator = np.random.default_rng(seed)

    def ranks(levels: Sequence[float], kernels: str | None, drift: float = 0.0) -> list[Ranked]:
        return [
            replayed_rank(recording, rounds, generator, levels, kernels, drift)
            for rounds in recording.cases.values()
            for _ in range(trials)
        ]

    for about, kernels in (("one kernel", "a" * 8), ("eight kernels", "abcdefgh"), ("", None)):
        about, same = about or "no records", ranks([1.0] * 8, kernels)
        ties = fmean(set(one.places) == {1} for one in same)
        yield Figure(f"identical times, {about}: all eight tie", ties, 0.99)
        marks = fmean(verdict.is_change for one in same for verdict in one.verdicts)
        yield Figure("  called slower or faster than the base", marks, at_most=0.002)
        yield Figure("  median rounds in all", median(r.rounds for r in same), style=".0f")
    for about, drift in (("steps of 3%", 0.0), ("steps of 3% under a 5% drift", 0.05)):
        ladder = ranks(LADDER, "abcdefgh", drift)
        right = fmean(one.order == sorted(one.order, reverse=True) for one in ladder)
        yield Figure(f"{about}: the whole order is right", right, 0.97)
        parted = fmean(a < b for one in ladder for a, b in combinations(one.places, 2))
        yield Figure("  pairs that are not tied", parted)
        yield Figure("  the best wins", fmean(r.order[0] == 7 and r.places[1] > 1 for r in ladder))
        yield Figure("  median rounds in all", median(r.rounds for r in ladder), style=".0f")
    check = paired_checks(recording, generator, trials, at_random, 0.03, OTHER_KERNEL)
    yield Figure("one check of a 3% change: rounds in all", 2 * median(check.rounds), style=".0f")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="rankings of each case")
    arguments = parser.parse_args()
    missed = 0
    for recording in map(load, RECORDINGS):
        figures = list(rank_figures(recording, arguments.trials, seed=0))
        print(f"{recording.name}: {len(recording.cases)} cases", *figures, sep="\n", flush=True)
        missed += sum(not figure.met for figure in figures)
    print(f"Targets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
