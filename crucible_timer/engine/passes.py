"""Choosing who takes part in the next pass through a source's cases."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.workers.capacity import MOST_OF_UNKNOWN_SIZE, workers_that_fit
from crucible_timer.processes import free_host_bytes
from crucible_timer.timing.clocks import fresh_process_for


class LaneSpec(NamedTuple):
    """A lane that is to start."""

    side: int
    surveys: bool
    runs: Sequence[CaseRun]


def lanes_to_list(sides: Sequence[int], rounds: int, most_workers: int) -> list[LaneSpec]:
    """The lanes that list a script whose cases are not yet known at these sides."""
    specs = [LaneSpec(side, True, ()) for side in sides]
    for number in range(rounds):
        specs += [LaneSpec(side, False, ()) for side in _in_turn(sides, number)]
    return _first(specs, min(most_workers, MOST_OF_UNKNOWN_SIZE), len(sides))


def lanes_for(runs: Sequence[CaseRun], sides: int, most_workers: int) -> list[LaneSpec]:
    """The lanes of the next pass: surveys first, then whole rounds.

    Cases that allow far fewer workers have to wait.
    """
    free_bytes = free_host_bytes()
    sizes = {run: min(most_workers, _fitting(run, free_bytes)) for run in runs}
    largest = max(sizes.values())
    sizes = {run: size for run, size in sizes.items() if 2 * size > largest}
    surveys = [
        LaneSpec(side, True, needed)
        for side in range(sides)
        if (needed := [run for run in sizes if run.needs_survey(side)])
    ]
    rounds = sorted(
        (turn for side in range(sides) for turn in _rounds_of(side, sizes, sides)),
        key=lambda turn: turn[0],
    )
    specs = [*surveys, *(spec for _, spec in rounds)]
    return _first(specs, min(sizes.values()), len({spec.side for spec in specs}))


def _rounds_of(
    side: int, runs: Mapping[CaseRun, int], sides: int
) -> list[tuple[tuple[int, int], LaneSpec]]:
    """Each with its number and its turn among the sides, which take them in the order ABBA."""
    due = {
        run: count
        for run in runs
        if (count := run.rounds_due(side))
        if run.states[side].surveyed or not fresh_process_for(run.case.method.clock)
    }
    taken = min((len(run.states[side].timed) for run in due), default=0)
    return [
        (
            (taken + number, _in_turn(range(sides), taken + number).index(side)),
            LaneSpec(side, False, [run for run in due if due[run] > number]),
        )
        for number in range(max(due.values(), default=0))
    ]


def _fitting(run: CaseRun, free_bytes: int) -> int:
    surveys = [state.surveyed for state in run.states if not state.stopped]
    fit = workers_that_fit((one.footprint for one in surveys if one and one.footprint), free_bytes)
    return min(fit, run.most_workers or fit, fit if all(surveys) else MOST_OF_UNKNOWN_SIZE)


def _in_turn(sides: Sequence[int], number: int) -> Sequence[int]:
    return sides[:: -1 if number % 2 else 1]


def _first(specs: list[LaneSpec], most: int, sides: int) -> list[LaneSpec]:
    return specs[: most - most % sides if most > sides else most]
