"""The one loop that takes rounds. Commands differ only in their sides and their plan."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from crucible_timer.engine import steps
from crucible_timer.engine.deaths import blame_deaths
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.pool import Assignment, pool_size, run_assignments
from crucible_timer.engine.survey import survey, treat_alike
from crucible_timer.engine.tally import Tally
from crucible_timer.engine.turns import Turn
from crucible_timer.model.result import CaseResult
from crucible_timer.model.round import Tier

# Called before each round with the rounds finished, and the rounds now expected in all.
ShowRound = Callable[[int, int], None]
# Where one side has no result, the other has only to show that it works.
_LONE_ROUNDS = 2


class Plan(Protocol):
    def next_rounds(self, results_of: Callable[[str], Sequence[CaseResult]]) -> Mapping[str, int]:
        """How many more rounds each case needs, given its result on each side. Empty to stop."""


class FixedPlan:
    """Each case's `rounds`, less `held_back` for a later visit."""

    def __init__(self, measurement: Measurement, held_back: int = 0) -> None:
        self._tallies, self._held_back = measurement.tallies, held_back

    def next_rounds(self, results_of: Callable[[str], Sequence[CaseResult]]) -> Mapping[str, int]:
        due = {name: tally.rounds_due - self._held_back for name, tally in self._tallies.items()}
        return {name: count for name, count in due.items() if count > 0}


def take_rounds(
    sides: Sequence[Measurement],
    plan: Plan,
    turn: Turn,
    show_round: ShowRound = lambda done, total: None,
    *,
    to_store: bool = False,
) -> None:
    """The sides alternate ABBA, so that a drift of the card falls on all alike.

    With `to_store`, a side gets all its rounds of a case even where another has no result.
    """

    def runs_everywhere(name: str) -> bool:
        return not any(side.tallies[name].stopped for side in sides)

    def lone_rounds_due(tally: Tally) -> int:
        return (
            tally.rounds_due if to_store else min(tally.rounds_due, _LONE_ROUNDS - len(tally.timed))
        )

    finished = max((len(tally.timed) for tally in sides[0].tallies.values()), default=0)
    while wanted := plan.next_rounds(lambda name: [side.result(name).result for side in sides]):
        survey(sides, wanted)
        turn.include(context for side in sides for context in side.other_cards())
        due = dict(wanted)
        while due := {
            name: count for name, count in due.items() if count > 0 and runs_everywhere(name)
        }:
            show_round(finished, finished + max(due.values()))
            taken = _take_batch(sides, due, finished)
            blame_deaths(sides)
            finished += taken
            due = {
                name: max(count - taken, 0) + _discard_unsteady(sides, name)
                for name, count in due.items()
            }
            for side in sides:
                side.keep_rounds()
        # Apart from the other rounds, in which every side's worker must have the same cases.
        lone = [name for name in wanted if not runs_everywhere(name)]
        for side in sides:
            while due := {
                name: n for name in lone if (n := lone_rounds_due(side.tallies[name])) > 0
            }:
                _take_batch([side], due, 0)
        blame_deaths(sides)


def _take_batch(sides: Sequence[Measurement], due: Mapping[str, int], finished: int) -> int:
    """As many rounds as fit in one pool. Gives how many that was."""
    size = pool_size(sides, due)
    count = min(max(size // len(sides), 1), max(due.values()))
    assignments = []
    for number in range(count):
        names = [name for name in due if due[name] > number]
        random.shuffle(names)  # once for all the sides, so that a case's turns are neighbours
        in_order = reversed(sides) if (finished + number) % 2 else sides
        assignments += [Assignment(side, side.running(names)) for side in in_order]
    run_assignments(steps.time_round, assignments, size)
    for name in due:
        treat_alike([side.tallies[name] for side in sides])
    return count


def _discard_unsteady(sides: Sequence[Measurement], name: str) -> int:
    """Drop a case's tier C rounds, with their partners, while it may still take others."""
    tallies = [side.tallies[name] for side in sides]
    partners = list(enumerate(zip(*(tally.timed for tally in tallies), strict=False)))
    unsteady = [n for n, both in partners if any(one.round.tier is Tier.C for one in both)]
    case = tallies[0].case
    if case.method.quick or tallies[0].discarded + len(unsteady) > -(-case.budget.rounds // 2):
        return 0  # the card is unsteady for good, and the result will say so
    for tally in tallies:
        tally.timed = [one for n, one in enumerate(tally.timed) if n not in unsteady]
        tally.discarded += len(unsteady)
    return len(unsteady)
