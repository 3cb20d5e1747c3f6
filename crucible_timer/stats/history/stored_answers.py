"""Whether two stored results show a changed answer."""

from collections.abc import Iterable

from crucible_timer.model.result import CaseResult
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.stats import likeness
from crucible_timer.stats.history.sketches import how_sketches_differ, sketches_agree


def judge_stored_answers(
    base: CaseResult | None, head: CaseResult | None, others: Iterable[str]
) -> AnswerVerdict:
    """The verdict on two stored results' answers.

    `others` are the case's sketches at other commits, and are read only if needed.

    An answer may vary by itself, so one of the two must have come twice. A sketch is too coarse to
    show that answers are the same.
    """
    if not (base and base.answer and head and head.answer):
        return AnswerVerdict()
    if likeness.differ(base.version, head.version):
        return AnswerVerdict()
    how = how_sketches_differ(base.answer, head.answer)
    repeats = how and any(
        sketches_agree(side.answer, other) for other in others for side in (base, head)
    )
    return AnswerVerdict("changed", how) if repeats else AnswerVerdict()
