"""The experiments of the replay. Each runs the product's own code on one recording."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.random import Generator

from crucible_timer.model.case import Budget, Case, Method, Thresholds
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.record import Kernel, Record, Step, StepKind
from crucible_timer.model.result import Measured
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.history import steps
from crucible_timer.stats.history.series import Indices
from crucible_timer.stats.interval import Floats, estimate
from crucible_timer.stats.paired.check_plan import PairedPlan
from measurements.replay_rounds import Recording

ROUNDS = Budget().rounds
COMMITS = 300
DRIFT_COMMITS = 50
COMMON_DRIFT = 0.05
_MOST_ROUNDS = 3 * Budget().max_rounds
_CASE = Case("benchmarks", "replayed", (), "", Method("cuda"))


def record_of(code: str, packed: str = "") -> Record:
    kernel = Kernel((1, 1, 1), (1, 1, 1), 0, 0, 0, 1, 1.0, code, packed=packed)
    return Record((Step(StepKind.LAUNCH, "kernel", kernel=kernel),))


# What the two sides' records may show, which decides how early a case can be settled.
SAME_WORK = record_of("a"), record_of("a")
OTHER_PADDING = record_of("a", "1"), record_of("a", "2")
OTHER_KERNEL = record_of("a"), record_of("b")

# Deals a case's rounds to the base and the head.
Deal = Callable[[Floats, Generator], tuple[Floats, Floats]]
# Each commit's true level, from how many commits after the planted one it comes.
Shape = Callable[[Indices], Floats]


def at_random(rounds: Floats, generator: Generator) -> tuple[Floats, Floats]:
    return generator.choice(rounds, _MOST_ROUNDS), generator.choice(rounds, _MOST_ROUNDS)


def in_abba_order(rounds: Floats, generator: Generator) -> tuple[Floats, Floats]:
    """Consecutive rounds, as a paired check takes them."""
    return _abba(_consecutive(rounds, generator))


def in_blocks(rounds: Floats, generator: Generator) -> tuple[Floats, Floats]:
    """Consecutive rounds, 8 of the base and then 8 of the head, so that drift does not cancel."""
    blocks = _consecutive(rounds, generator).reshape(-1, 2, ROUNDS)
    return blocks[:, 0].ravel(), blocks[:, 1].ravel()


def under_common_drift(rounds: Floats, generator: Generator) -> tuple[Floats, Floats]:
    """Rounds at random, with both of a pair scaled by a level whose standard deviation is 5%."""
    levels = generator.lognormal(0, COMMON_DRIFT, _MOST_ROUNDS)
    base, head = at_random(rounds, generator)
    return base * levels, head * levels


def under_a_wave(rounds: Floats, generator: Generator) -> tuple[Floats, Floats]:
    """Rounds at random, in ABBA order on a level that swings 5% either way, even within a pair."""
    turns = np.arange(2 * _MOST_ROUNDS) / (2 * _MOST_ROUNDS) + generator.random()
    run = generator.choice(rounds, len(turns)) * (1 + COMMON_DRIFT * np.sin(2 * np.pi * turns))
    return _abba(run)


def _abba(run: Floats) -> tuple[Floats, Floats]:
    is_head = np.resize([False, True, True, False], len(run))
    return run[~is_head], run[is_head]


def _consecutive(rounds: Floats, generator: Generator) -> Floats:
    """Once through the recording, and then at random: wrapping again would repeat each draw."""
    once = np.roll(rounds, generator.integers(len(rounds)))
    return np.concatenate([once, generator.choice(rounds, 2 * _MOST_ROUNDS)])[: 2 * _MOST_ROUNDS]


@dataclass(frozen=True)
class Checks:
    verdicts: dict[str, list[Verdict]]  # by case
    rounds: list[int]  # on each side

    def share(self, *verdicts: Verdict) -> float:
        return fmean(given in verdicts for case in self.verdicts.values() for given in case)

    def worst_case(self, verdict: Verdict) -> tuple[str, float]:
        shares = {name: case.count(verdict) / len(case) for name, case in self.verdicts.items()}
        return min(shares.items(), key=lambda item: item[1])


def paired_checks(
    recording: Recording,
    generator: Generator,
    trials: int,
    deal: Deal,
    slowdown: float = 0.0,
    records: tuple[Record, Record] | None = None,
) -> Checks:
    """`trials` checks of every case, with the head's readings scaled by the slowdown."""
    verdicts: dict[str, list[Verdict]] = defaultdict(list)
    taken = []
    for name, rounds in recording.cases.items():
        for _ in range(trials):
            base, head = deal(rounds, generator)
            plan = PairedPlan(_CASE, early=records is not None)
            while not plan.is_settled:
                sides = base[: plan.rounds], head[: plan.rounds] * (1 + slowdown)
                results = map(recording.result, sides, records or (None, None))
                plan.look(*map(Measured, results))
            assert plan.pair
            verdicts[name].append(plan.pair.judgement.verdict)
            taken.append(plan.rounds)
    return Checks(verdicts, taken)


def coverage(recording: Recording, generator: Generator, trials: int, count: int) -> float:
    """How often the interval of `count` rounds holds the value of all the recorded rounds."""
    covered = []
    for rounds in recording.cases.values():
        truth = estimate(rounds.tolist()).value
        for drawn in generator.choice(rounds, (trials, count)).tolist():
            _, low, high = estimate(drawn, recording.facts.tick_s)
            covered.append(low <= truth <= high)
    return fmean(covered)


def across_cards(one: Recording, other: Recording, generator: Generator, trials: int) -> Checks:
    """Stored results of two GPUs, from the default number of rounds up to all there are."""
    verdicts: dict[str, list[Verdict]] = defaultdict(list)
    counts = []
    for name in sorted(one.cases.keys() & other.cases.keys()):
        for _ in range(trials):
            count = ROUNDS * 2 ** int(generator.integers(5))
            base, head = (
                card.result(generator.permutation(card.cases[name])[:count])
                for card in (one, other)
            )
            verdicts[name].append(judge_results(base, head, Thresholds()).verdict)
            counts.append(count)
    return Checks(verdicts, counts)


def histories(
    recording: Recording, generator: Generator, trials: int, shape: Shape
) -> Iterator[tuple[int, list[steps.HistoryStep]]]:
    """For each case of each trial: the commit at which the shape starts, and what was found."""
    for rounds in recording.cases.values():
        for _ in range(trials):
            planted = int(generator.integers(1, COMMITS - DRIFT_COMMITS))
            drawn = generator.choice(rounds, (COMMITS, ROUNDS))
            drawn *= shape(np.arange(COMMITS) - planted)[:, None]
            yield planted, steps.find_steps([recording.result(row) for row in drawn], Thresholds())
