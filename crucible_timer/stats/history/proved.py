"""What the proofs of single steps say about two commits that have those steps between them."""

from collections.abc import Iterable, Mapping

from crucible_timer.model.judgement import Judgement, Verdict

Proof = tuple[str, str, Judgement]  # the commits before and after, and the change between them


def proved_along(
    proofs: Iterable[Proof], places: Mapping[str, int], stored_ratio: float | None
) -> Judgement | None:
    """The verdict of the proofs on the way, if they and the two stored results all go one way.

    `places` numbers the commits from the base to the head. Only a proof of those very two lends its
    figures, since the other commits on the way may have moved the time a little too.
    """
    steps = []
    for before, after, step in proofs:
        if before in places and after in places:
            steps.append(step if places[before] < places[after] else _backwards(step))
            if abs(places[after] - places[before]) == len(places) - 1:
                return steps[-1]
    if not (steps and stored_ratio):
        return None
    agree = all(step.ratio and (step.ratio > 1) == (stored_ratio > 1) for step in steps)
    return Judgement(steps[0].verdict, steps[0].reason, stored_ratio) if agree else None


def _backwards(step: Judgement) -> Judgement:
    verdict = Verdict.FASTER if step.verdict is Verdict.SLOWER else Verdict.SLOWER
    low, high = step.ratio_ci or (0.0, 0.0)
    ratio_ci = (1 / high, 1 / low) if low else None
    return Judgement(verdict, step.reason, 1 / step.ratio if step.ratio else None, ratio_ci)
