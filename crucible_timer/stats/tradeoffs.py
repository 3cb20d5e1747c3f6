"""How a gain in time stands when the answer or another cost changed with it."""

from dataclasses import replace

from crucible_timer.model.judgement import Judgement, Reason, Verdict

# Any other cost, such as the number of launches, matters only for the time that it takes.
_COSTS_IN_THEIR_OWN_RIGHT = ("peak_memory", "host_time", "syncs")


def given_the_answer(judgement: Judgement, has_changed: bool) -> Judgement:
    """Withhold a gain whose answer has changed."""
    if has_changed and judgement.verdict is Verdict.FASTER:
        return replace(judgement, verdict=Verdict.INCOMPARABLE, reason=Reason.ANSWER_CHANGED)
    return judgement


def is_outweighed(cost: str, time: Verdict) -> bool:
    """Whether a change in this cost is no finding, because the call got faster."""
    return time is Verdict.FASTER and cost not in _COSTS_IN_THEIR_OWN_RIGHT
