"""Dividing a history into eras, within which any two points may be compared."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from crucible_timer.model.amounts import LARGEST, SMALLEST
from crucible_timer.model.judgement import Reason
from crucible_timer.model.result import Metadata
from crucible_timer.model.round import Tier
from crucible_timer.stats import likeness
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.noise import ENOUGH_MOVES
from crucible_timer.stats.history.series import ComparablePoints, Indices, LogSeries


@dataclass(frozen=True)
class Era:
    series: LogSeries
    facts: Metadata | None  # of one of its points
    opened_by: Reason | None  # what set it apart from the era before


@dataclass(slots=True)
class _Setup:
    """Neighbouring points that were measured alike."""

    first: int  # among the points that count
    facts: Metadata | None
    version: str | None
    clocked: bool
    environment: int = 0
    card: int = 0


def eras(columns: Columns) -> Iterator[Era]:
    commits, setups = _scan(columns)
    if not setups:
        return
    _number(setups)
    lengths = np.diff([*(setup.first for setup in setups), len(commits)])
    cards = np.repeat([setup.card for setup in setups], lengths)
    environments = np.repeat([setup.environment for setup in setups], lengths)
    levels, rounds = columns.levels(commits), columns.rounds[commits]
    openings = [(0, None), *_breaks(setups)]
    for (opening, reason), (following, _) in pairwise([*openings, (len(setups), None)]):
        last = setups[following - 1]
        part = slice(setups[opening].first, last.first + lengths[following - 1])
        tick = last.facts.tick_s if last.facts else 0.0
        points = ComparablePoints(
            commits[part], levels[:, part], rounds[part], cards[part], environments[part], tick
        )
        yield Era(LogSeries(points), last.facts, reason)


def _scan(columns: Columns) -> tuple[Indices, list[_Setup]]:
    """The commits that count as evidence. One that lacks a fact takes it from those before."""
    nothing = [None] * len(columns.value)
    all_facts, versions = columns.facts or nothing, columns.versions or nothing
    clocked = (columns.rounds > 0).tolist()
    commits: list[int] = []
    setups: list[_Setup] = []
    current, unsteady = _Setup(0, None, None, False), Tier.C
    for commit in np.flatnonzero((columns.value > SMALLEST) & (columns.value < LARGEST)).tolist():
        facts, version, known = all_facts[commit], versions[commit], current.facts
        if facts is None or facts is known:
            facts = known
        elif facts.tier is unsteady or facts.sampling.quick:
            continue
        elif known and _are_alike(facts, known):
            facts = known
        version = current.version if version is None else version
        alike = facts is known and version == current.version and clocked[commit] is current.clocked
        if not (alike and setups):
            current = _Setup(len(commits), facts, version, clocked[commit])
            setups.append(current)
        commits.append(commit)
    return np.array(commits, dtype=np.intp), setups


def _are_alike(one: Metadata, other: Metadata) -> bool:
    has_same_work = one.script == other.script and one.inputs == other.inputs
    return has_same_work and one.context == other.context and one.sampling == other.sampling


def _number(setups: list[_Setup]) -> None:
    """Points from before the first known facts share the number 0 with those facts."""
    environments: dict[object, int] = {}
    cards: dict[object, int] = {}
    for setup in setups:
        if setup.facts:
            environment = frozenset(likeness.environment(setup.facts).items())
            setup.environment = environments.setdefault(environment, len(environments))
            card = setup.facts.context.card, setup.environment
            setup.card = cards.setdefault(card, len(cards))


def _breaks(setups: list[_Setup]) -> Iterator[tuple[int, Reason]]:
    """A pool of runners that keeps switching between two environments is one era, of two GPUs.

    A break at each switch would leave no two neighbours to compare.
    """
    pairs = [frozenset((old.environment, new.environment)) for old, new in pairwise(setups)]
    switches = Counter(pairs)
    for index, ((old, new), pair) in enumerate(zip(pairwise(setups), pairs, strict=True), 1):
        if old.clocked != new.clocked:
            yield index, Reason.CLOCK_CHANGED
        elif old.facts and new.facts and (why := likeness.why_incomparable(old.facts, new.facts)):
            yield index, why
        elif likeness.differ(old.version, new.version):
            yield index, Reason.BENCHMARK_CHANGED
        elif old.facts and new.facts and likeness.is_edited_to_other_inputs(old.facts, new.facts):
            yield index, Reason.INPUTS_CHANGED
        elif len(pair) == 2 and switches[pair] < ENOUGH_MOVES:
            assert old.facts and new.facts
            if likeness.environment_changes(old.facts, new.facts):
                yield index, Reason.ENVIRONMENT_CHANGED
