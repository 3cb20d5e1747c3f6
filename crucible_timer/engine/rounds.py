"""The one loop that takes rounds. Commands differ only in their sides and their plan."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.tally import Tally
from crucible_timer.model.result import CaseResult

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
    show_round: ShowRound = lambda done, total: None,
    *,
    to_store: bool = False,
) -> None:
    """The sides alternate ABBA, so that a drift of the card falls on all alike.

    Hold the card's turn meanwhile. With `to_store`, a side gets all its rounds of a case even
    where another side has no result.
    """

    def runs_everywhere(name: str) -> bool:
        return not any(side.tallies[name].stopped for side in sides)

    def lacks_lone_rounds(tally: Tally) -> bool:
        return tally.rounds_due > 0 and (to_store or len(tally.timed) < _LONE_ROUNDS)

    finished = max((len(tally.timed) for tally in sides[0].tallies.values()), default=0)
    while wanted := plan.next_rounds(lambda name: [side.result(name).result for side in sides]):
        for side in sides:
            side.prepare(wanted)
        total = finished + max(wanted.values())
        for number in itertools.count():
            due = [name for name in wanted if wanted[name] > number and runs_everywhere(name)]
            if not due:
                break
            show_round(finished, total)
            for side in reversed(sides) if finished % 2 else sides:
                side.add_round(due)
            finished += 1
        # Apart from the other rounds, in which every side's worker must have the same cases.
        lone = [name for name in wanted if not runs_everywhere(name)]
        for side in sides:
            while due := [name for name in lone if lacks_lone_rounds(side.tallies[name])]:
                side.add_round(due)
