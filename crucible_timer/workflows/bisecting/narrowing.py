"""Narrowing a slowdown down to one step of a line, with no guess where measurements do not tell."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from crucible_timer.model.judgement import Judgement, Reason, Verdict

# Measures the named cases paired, between two positions in a line of commits or releases.
Judge = Callable[[int, int, Sequence[str]], Mapping[str, Judgement]]

_MOST_UNCLEAR_STEPS = 3  # noise that hides three will hide the others too
_MOST_TRIES = 3  # at the last step, on which the whole search rests
_EXACT = (Reason.EXACTLY_WITHIN, Reason.EXACTLY_BEYOND)


@dataclass(frozen=True)
class Narrowed:
    """Where one case's cause lies: after the position `before`, up to and including `after`."""

    name: str
    before: int
    after: int
    # Between those two, and only likely unless it is `slower`. None where no narrower range
    # showed the slowdown.
    step: Judgement | None
    gradual: bool = False  # the commit at which half of it had come is known to add little


class _Place(Enum):
    """What a measurement says of a position."""

    GOOD = auto()
    BAD = auto()
    BROKEN = auto()
    UNCLEAR = auto()


def search(last: int, overall: Mapping[str, Judgement], judge: Judge) -> list[Narrowed]:
    """Bisect the line for each slower case.

    `overall` holds the cases that are slower at position `last` than at position 0.
    """
    findings = []
    seen = {
        name: {last: worse_upwards(one, one)} for name, one in overall.items()
    }  # against position 0
    # Cases share their measurements for as long as they go the same way.
    pending: list[tuple[list[str], int, int, dict[int, _Place]]] = [(list(overall), 0, last, {})]
    while pending:
        names, good, bad, passed = pending.pop()
        middle = _next_position(good, bad, passed)
        if middle is None:
            # A commit is named only if it is slower than its parent, in rounds of their own.
            if (good, bad) == (0, last):
                findings += [Narrowed(name, 0, last, overall[name]) for name in names]
            else:
                findings += _last_step(names, good, bad, overall, seen, judge)
            continue
        places = defaultdict(list)
        for name, judgement in judge(0, middle, names).items():
            seen[name][middle] = worse_upwards(judgement, overall[name])
            places[_place(seen[name][middle], seen[name][last])].append(name)
        for place, some in places.items():
            if place is _Place.GOOD:
                pending.append((some, middle, bad, passed))
            elif place is _Place.BAD:
                pending.append((some, good, middle, passed))
            else:
                pending.append((some, good, bad, {**passed, middle: place}))
    return findings


def worse_upwards(judgement: Judgement, overall: Judgement) -> Judgement:
    """Turn a judgement so that worse is above 1, and give an exact ratio itself as its interval."""
    ratio, ci = judgement.ratio, judgement.ratio_ci
    if ratio and judgement.reason in _EXACT:
        ci = ratio, ratio
    if ratio and overall.ratio and overall.ratio < 1:  # higher is better
        ratio, ci = 1 / ratio, ci and (1 / ci[1], 1 / ci[0])
    return replace(judgement, ratio=ratio, ratio_ci=ci)


def _last_step(
    names: Sequence[str],
    good: int,
    bad: int,
    overall: Mapping[str, Judgement],
    seen: Mapping[str, Mapping[int, Judgement]],
    judge: Judge,
) -> list[Narrowed]:
    found: dict[str, Narrowed] = {}
    for _ in range(_MOST_TRIES):
        unsettled = []
        for name, step in judge(good, bad, names).items():
            last, jump = max(seen[name]), worse_upwards(step, overall[name])
            half = math.sqrt(seen[name][last].ratio or math.inf)
            if step.verdict is Verdict.SLOWER:
                found[name] = Narrowed(name, good, bad, step)
            elif jump.ratio_ci and _least_jump(seen[name], good, bad) <= jump.ratio_ci[1] < half:
                found[name] = Narrowed(name, 0, last, None, gradual=True)
            else:
                unsettled.append(name)
                if jump.ratio and jump.ratio >= half:
                    found[name] = Narrowed(name, good, bad, step)
                found.setdefault(name, Narrowed(name, 0, last, None))
        if not (names := unsettled):
            break
    return list(found.values())


def _least_jump(seen: Mapping[int, Judgement], good: int, bad: int) -> float:
    """The ratio between two positions that the search itself has vouched for."""
    before, after = seen[good].ratio_ci if good else (1.0, 1.0), seen[bad].ratio_ci
    return after[0] / before[1] if before and after else 0.0


def _next_position(good: int, bad: int, passed: Mapping[int, _Place]) -> int | None:
    """The middle of the longest untried stretch, which gets past a run of broken commits."""
    inside = sorted(position for position in passed if good < position < bad)
    if sum(passed[position] is _Place.UNCLEAR for position in inside) >= _MOST_UNCLEAR_STEPS:
        return None
    low, high = max(pairwise([good, *inside, bad]), key=lambda ends: ends[1] - ends[0])
    return (low + high) // 2 if high - low > 1 else None


def _place(judgement: Judgement, overall: Judgement) -> _Place:
    """Call a position good or bad by the nearer end.

    The verdict will not do, as "same" allows a slowdown below the margin.
    """
    if judgement.reason in _EXACT and not (judgement.ratio and overall.ratio):  # a count of zero
        return _Place.BAD if judgement.verdict is Verdict.SLOWER else _Place.GOOD
    if judgement.ratio is None:
        return _Place.BROKEN
    if judgement.ratio_ci is None or overall.ratio is None:
        return _Place.UNCLEAR
    low, high = judgement.ratio_ci
    if judgement.ratio >= math.sqrt(overall.ratio):
        return _Place.BAD if low > 1 else _Place.UNCLEAR
    return _Place.GOOD if high < overall.ratio else _Place.UNCLEAR
