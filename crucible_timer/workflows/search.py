"""Narrowing a slowdown down to a commit, with no guess where the measurements do not tell."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from crucible_timer.model.judgement import Judgement, Verdict

# Measures the named cases paired, between two positions in a line of commits.
Judge = Callable[[int, int, Sequence[str]], Mapping[str, Judgement]]

_MOST_UNCLEAR_STEPS = 3  # noise that hides three will hide the others too


@dataclass(frozen=True)
class Finding:
    """The cause lies after the position `before`, up to and including `after`."""

    name: str
    before: int
    after: int
    step: Judgement | None  # between those two; None where no narrower range showed the slowdown


class _Place(Enum):
    GOOD = auto()
    BAD = auto()
    BROKEN = auto()
    UNCLEAR = auto()


def search(last: int, overall: Mapping[str, Judgement], judge: Judge) -> list[Finding]:
    """`overall` holds the cases that are slower at position `last` than at position 0."""
    findings = []
    # Cases share their measurements for as long as they go the same way.
    pending: list[tuple[list[str], int, int, dict[int, _Place]]] = [(list(overall), 0, last, {})]
    while pending:
        names, good, bad, passed = pending.pop()
        middle = _next_position(good, bad, passed)
        if middle is None:
            # A commit is named only if it is slower than its parent, in rounds of their own.
            steps = overall if (good, bad) == (0, last) else judge(good, bad, names)
            findings += [
                Finding(name, good, bad, steps[name])
                if steps[name].verdict is Verdict.SLOWER
                else Finding(name, 0, last, None)
                for name in names
            ]
            continue
        places = defaultdict(list)
        for name, judgement in judge(0, middle, names).items():
            places[_place(judgement, overall[name])].append(name)
        for place, some in places.items():
            if place is _Place.GOOD:
                pending.append((some, middle, bad, passed))
            elif place is _Place.BAD:
                pending.append((some, good, middle, passed))
            else:
                pending.append((some, good, bad, {**passed, middle: place}))
    return findings


def _next_position(good: int, bad: int, passed: Mapping[int, _Place]) -> int | None:
    """The middle of the longest untried stretch, which gets past a run of broken commits."""
    inside = sorted(position for position in passed if good < position < bad)
    if sum(passed[position] is _Place.UNCLEAR for position in inside) >= _MOST_UNCLEAR_STEPS:
        return None
    low, high = max(pairwise([good, *inside, bad]), key=lambda ends: ends[1] - ends[0])
    return (low + high) // 2 if high - low > 1 else None


def _place(judgement: Judgement, overall: Judgement) -> _Place:
    """By the nearer end. The verdict will not do: "same" allows a slowdown below the margin."""
    if judgement.ratio is None:
        return _Place.BROKEN
    if judgement.ratio_ci is None:
        return _Place.UNCLEAR
    assert overall.ratio is not None
    low, high = judgement.ratio_ci
    if judgement.ratio >= math.sqrt(overall.ratio):
        return _Place.BAD if low > 1 else _Place.UNCLEAR
    return _Place.GOOD if high < overall.ratio else _Place.UNCLEAR
