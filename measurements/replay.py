"""Replay recorded rounds through the verdict, the paired check and the step finder.

Needs no GPU, and gives the same figures on every run. Exits 1 if a target is missed.
"""

import argparse
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.judgement import Verdict
from crucible_timer.stats.history.steps import Kind
from measurements import replay_trials as trials
from measurements.replay_rounds import EVENT_TICK_S, RECORDINGS, Recording, load, synthetic

_CHANGED = (Verdict.SLOWER, Verdict.FASTER)
_CHECKS_A_HISTORY = 25  # a history costs far more than a check, so fewer are tried
_DEALS = {
    "consecutive, ABBA": trials.in_abba_order,
    "consecutive, in blocks": trials.in_blocks,
}
_RECORDS = {
    "no records": None,
    "equal records": trials.SAME_WORK,
    "other padding": trials.OTHER_PADDING,
    "another kernel": trials.OTHER_KERNEL,
}
_DRIFTS = {
    "5% drift common to both sides": trials.under_common_drift,
    "5% wave": trials.under_a_wave,
}


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    style: str = ".2%"

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        line = f"  {self.what:<62}{self.value:>9{self.style}}"
        for words, bound in (("at least", self.at_least), ("at most", self.at_most)):
            if bound is not None:
                line += f"   {words} {bound:{self.style}}{'' if self.met else '   MISSED'}"
        return line


def check_figures(recording: Recording, count: int, seed: int) -> Iterator[Figure]:
    generator = np.random.default_rng(seed)
    check = functools.partial(trials.paired_checks, recording, generator, count)
    # A shorter recording would wrap round, and give each side the same processes again.
    is_long = min(map(len, recording.cases.values())) >= 32
    runs: dict[str, Any] = {name: (deal, None) for name, deal in _DEALS.items() if is_long}
    runs |= {name: (trials.at_random, records) for name, records in _RECORDS.items()}
    alarms = []
    for name, (deal, records) in runs.items():
        checks, about = check(deal, records=records), f"identical time, {name}"
        alarms.append(checks.share(*_CHANGED))
        yield Figure(f"{about}: false alarms", alarms[-1], style=".3%")
        yield Figure(f"{about}: inconclusive", checks.share(Verdict.INCONCLUSIVE), at_most=0.03)
        yield Figure(f"{about}: rounds a case", fmean(checks.rounds), style=".1f")
    yield Figure("false alarms in all of those", fmean(alarms), at_most=0.0002, style=".3%")
    for slowdown, target in ((0.03, 0.90), (0.05, 0.99)):
        checks = check(trials.at_random, slowdown, trials.OTHER_KERNEL)
        found = checks.share(Verdict.SLOWER)
        yield Figure(f"{slowdown:.0%} slowdowns of a changed kernel found", found, target)
        name, share = checks.worst_case(Verdict.SLOWER)
        yield Figure(f"  in the hardest case, {name}", share)
        hidden = check(trials.at_random, slowdown, trials.OTHER_PADDING).share(Verdict.SLOWER)
        yield Figure("  where only a word of a struct differs", hidden)
    for rounds in (8, 16, 24):
        covered = trials.coverage(recording, generator, count, rounds)
        yield Figure(f"99% interval of {rounds} rounds covers the truth", covered, 0.98)


def drift_figures(
    recording: Recording, count: int, seed: int, found: float = 0.85
) -> Iterator[Figure]:
    generator = np.random.default_rng(seed)
    for about, deal in _DRIFTS.items():
        checks = trials.paired_checks(recording, generator, count, deal)
        yield Figure(f"{about}: false alarms", checks.share(*_CHANGED), at_most=0.002)
        yield Figure(f"{about}: inconclusive", checks.share(Verdict.INCONCLUSIVE))
        checks = trials.paired_checks(recording, generator, count, deal, 0.03)
        yield Figure(f"{about}: 3% slowdowns found", checks.share(Verdict.SLOWER), found)


def history_figures(recording: Recording, count: int, seed: int) -> Iterator[Figure]:
    generator = np.random.default_rng(seed)
    about = f"{trials.COMMITS} commits"

    def marks(shape: trials.Shape) -> list[list[tuple[Kind, Verdict, int]]]:
        """Each history's marks, with their places counted from the planted commit."""
        return [
            [(step.kind, step.judgement.verdict, step.after - planted) for step in steps]
            for planted, steps in trials.histories(recording, generator, count, shape)
        ]

    in_13 = 13 * fmean(map(len, marks(lambda since: np.ones(len(since)))))
    yield Figure(f"{about}, identical code: marks in 13 cases", in_13, at_most=1, style=".2f")

    stepped = marks(lambda since: np.where(since >= 0, 1.06, 1.0))
    exact = fmean(found == [(Kind.STEP, Verdict.SLOWER, 0)] for found in stepped)
    yield Figure(f"{about}, 6% step: one mark, at its exact commit", exact, 0.98)

    spike = [(Kind.STEP, Verdict.SLOWER, 0), (Kind.STEP, Verdict.FASTER, 1)]
    spiked = marks(lambda since: np.where(since == 0, 1.1, 1.0))
    yield Figure(f"{about}, 10% spike: slower, then faster", fmean(f == spike for f in spiked))

    drifted = marks(lambda since: np.power(1.002, np.clip(since + 1, 0, trials.DRIFT_COMMITS)))
    drifts = fmean([mark[:2] for mark in f] == [(Kind.DRIFT, Verdict.SLOWER)] for f in drifted)
    yield Figure(f"{about}, 0.2% lost on each of {trials.DRIFT_COMMITS}: one drift", drifts)


def card_figures(one: Recording, other: Recording, count: int, seed: int) -> Iterator[Figure]:
    checks = trials.across_cards(one, other, np.random.default_rng(seed), count)
    yield Figure("called slower or faster", checks.share(*_CHANGED), at_most=0)


def _sections(
    recordings: list[Recording], count: int, seed: int
) -> Iterator[tuple[str, list[Figure]]]:
    for recording in recordings:
        figures = [
            *check_figures(recording, count, seed),
            *drift_figures(recording, count, seed),
            *history_figures(recording, max(count // _CHECKS_A_HISTORY, 1), seed),
        ]
        yield f"{recording.name}: {len(recording.cases)} cases", figures
    # The recordings' noisiest cases hide 3% with or without a drift. These rounds do not.
    yield "normal rounds under a drift", list(drift_figures(synthetic(seed)[0], count, seed, 0.95))
    for one, other in combinations(recordings, 2):
        if one.facts.context.gpu == other.facts.context.gpu and one.cases.keys() & other.cases:
            yield f"{one.name} against {other.name}", list(card_figures(one, other, count, seed))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m measurements.replay", description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, default=RECORDINGS)
    parser.add_argument("--synthetic", action="store_true", help="replay generated rounds instead")
    parser.add_argument("--trials", type=int, default=500, help="checks of each case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tick", type=float, default=EVENT_TICK_S, help="of the clock, in seconds")
    arguments = parser.parse_args()
    if arguments.trials < 1 or arguments.seed < 0:
        parser.error("--trials must be at least 1, and --seed at least 0")
    try:
        recorded = [load(path, arguments.tick) for path in arguments.recordings]
    except CrucibleError as error:
        parser.error(str(error))
    recordings = synthetic(arguments.seed) if arguments.synthetic else recorded
    missed = 0
    for title, figures in _sections(recordings, arguments.trials, arguments.seed):
        print(title, *figures, sep="\n", flush=True)
        missed += sum(not figure.met for figure in figures)
    print(f"Targets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
