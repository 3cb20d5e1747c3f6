"""What the proofs of single steps say about two commits that have those steps between them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from crucible_timer.model.judgement import Judgement, Verdict

Proof = tuple[str, str, Judgement]  # the commits before and after, and the change between them


def proved_along(proofs: Iterable[Proof], places: Mapping[str, int]) -> Judgement | None:
    """The sum of the changes that were proved on the way, unless they go both ways.

    `places` numbers the commits from the base to the head, so a step may be walked backwards.
    """
    spans = []
    for before, after, step in proofs:
        if before in places and after in places:
            first, last = sorted((places[before], places[after]))
            spans.append((last, first, step if first == places[before] else _backwards(step)))
    steps, reached = [], 0
    for last, first, step in sorted(spans, key=lambda span: (span[0], -span[1])):
        if first >= reached:  # a wider proof may hold a step that is counted already
            steps.append(step)
            reached = last
    if len({step.verdict for step in steps}) != 1:
        return None
    return steps[0] if len(steps) == 1 else _sum_of(steps)


def borne_out(proved: Judgement | None, stored: float | None, margin: float) -> Judgement | None:
    """The proof, if the stored ratio goes its way. Where that lies far off, it is the figure."""
    if not (proved and proved.ratio and stored) or (proved.ratio > 1) != (stored > 1):
        return None
    is_near = abs(math.log(stored / proved.ratio)) < math.log1p(margin)
    return proved if is_near else Judgement(proved.verdict, proved.reason, stored)


def _backwards(step: Judgement) -> Judgement:
    verdict = Verdict.FASTER if step.verdict is Verdict.SLOWER else Verdict.SLOWER
    low, high = step.ratio_ci or (0.0, 0.0)
    ratio_ci = (1 / high, 1 / low) if low else None
    return Judgement(verdict, step.reason, 1 / step.ratio if step.ratio else None, ratio_ci)


def _sum_of(steps: list[Judgement]) -> Judgement:
    """With no interval, as the commits between the steps were not measured side by side."""
    return replace(steps[0], ratio=math.prod(step.ratio or 1.0 for step in steps), ratio_ci=None)
