"""Whether two sides leave the same behind, give or take another order of summing."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from crucible_timer.model.answer import (
    NO_GRADIENT,
    RESULT,
    Answer,
    AnswerComparison,
    Difference,
    Outline,
)
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.phrases import some_of

# For the error's norm. Whole numbers must be equal. "float" is Python's, which may be a tensor's.
_TOLERANCES = {"float64": 1e-8, "float32": 1e-4, "float16": 5e-3, "bfloat16": 2e-2, "float8": 0.08}
_TOLERANCES |= {"complex128": 1e-8, "complex64": 1e-4, "complex32": 5e-3, "float": 1e-4}
_ONE_ELEMENT, _BIAS = 4, 1 / 3  # as multiples of the tolerance
_TIMES_ITS_OWN_SPREAD = 3
_RANDOM_FROM = 0.1  # an array that varies by this much between calls has only a distribution
_FEWEST_FOR_A_DISTRIBUTION = 100
_STANDARD_ERRORS = 6

SAME = AnswerVerdict("same")


def unknown(why: str) -> AnswerVerdict:
    return AnswerVerdict("unknown", why)


def judge_outlines(base: Answer, head: Answer) -> AnswerVerdict | None:
    """The verdict from shapes, dtypes and digests. None if the elements must be compared."""
    if why := base.why_none or head.why_none:
        return unknown(why)
    if not base.outputs.keys() - base.timings:
        return unknown("the call returns and writes no array or number that can be seen")
    if change := _change_of_outline(base, head):
        return AnswerVerdict("changed", change)
    shared = base.outputs.keys() & head.outputs.keys()
    if not shared:
        return unknown("the two sides' outputs have no name in common")
    is_equal = all(base.outputs[place] == head.outputs[place] for place in shared)
    is_same = is_equal and (head.repeats or not base.repeats)
    return _unless_cached(SAME, base, head) if is_same else None


def tolerances(base: Answer, stated: float | None, on_tensor_cores: bool) -> dict[str, float]:
    """Each output's tolerance. Only the base's dtypes count, so the head cannot loosen its own."""
    # A result is no more exact than what it was worked out from, which kernels widen to 16 bits.
    given = [_tolerance(one.dtype) for one in base.inputs.values() if one.shape]
    least = min(max(given, default=0.0), _TOLERANCES["bfloat16"])
    least = _TOLERANCES["bfloat16"] if on_tensor_cores else least
    return {
        place: stated if stated is not None else own and max(own, least)
        for place, one in base.outputs.items()
        for own in [_tolerance(one.dtype)]
    } | dict.fromkeys(base.timings, math.inf)


def element_limits(tolerances: Mapping[str, float]) -> dict[str, float]:
    return {place: _ONE_ELEMENT * tolerance for place, tolerance in tolerances.items()}


def inputs_to_lend(base: Answer, head: Answer) -> list[str]:
    """The inputs that hold other values on the two sides."""
    return [
        place
        for place, one in base.inputs.items()
        if one != (other := head.inputs.get(place, one)) and one.is_shaped_like(other)
    ]


def how_inputs_differ(base: Answer, head: Answer) -> str:
    """How an input's shape or dtype differs between the sides, or else nothing."""
    for place, one in base.inputs.items():
        if not one.is_shaped_like(other := head.inputs.get(place, one)):
            return f"{place} is {_kind(other)}, not {_kind(one)}"
    return ""


def judge_comparison(
    base: Answer, head: Answer, found: AnswerComparison, tolerances: Mapping[str, float]
) -> AnswerVerdict:
    verdicts = [
        _judge_array(place, base, head, found, tolerances[place])
        for place in base.outputs
        if place in found.differences
    ]
    worst_first = ("changed", "unknown", "same")
    worst = min(verdicts, key=lambda one: worst_first.index(one.verdict), default=SAME)
    return _unless_cached(worst, base, head)


def doubt_lent_inputs(verdict: AnswerVerdict, base: Answer, head: Answer) -> AnswerVerdict:
    """Withhold a change that the lent inputs may have caused.

    What the head's autograd graph saved still comes from its own inputs, and not the base's.
    """
    lent = [place for place in inputs_to_lend(base, head) if place not in base.outputs]
    if verdict.verdict == "changed" and lent and head.has_graph:
        return unknown(f"the sides' forward passes had other inputs: {some_of(lent)}")
    return verdict


def _change_of_outline(base: Answer, head: Answer) -> str | None:
    before, after = ([p for p in one.outputs if p.startswith(RESULT)] for one in (base, head))
    # An object may gain attributes, but a tuple that grows breaks its callers.
    if before and set(before) != {p for p in after if p in base.outputs or "." not in p}:
        return f"the call returned {_listed(before)}, and now returns {_listed(after)}"
    for place, one in base.outputs.items():
        other = head.outputs.get(place)
        owner, _, last = place.rpartition(".")
        has_lost_gradient = other == NO_GRADIENT or (not other and owner in head.inputs)
        if last == "grad" and one != NO_GRADIENT and has_lost_gradient:
            return f"{owner} no longer gets a gradient"
        if other is None and place in head.inputs:
            return f"the call no longer writes to {place}"
        if other and not one.is_shaped_like(other):
            return f"{place} is {_kind(other)}, not {_kind(one)}"
        if other and place.startswith(RESULT) and one.requires_grad > other.requires_grad:
            return f"{place} no longer requires grad, so no backward pass can follow"
    clobbered = [p for p in head.outputs if p in base.inputs and p not in base.outputs]
    return f"the call now overwrites {some_of(clobbered)}" if clobbered else None


def _unless_cached(verdict: AnswerVerdict, base: Answer, head: Answer) -> AnswerVerdict:
    """A head that keeps its first result gives the right answer, and does none of the work."""
    if verdict.verdict == "same" and base.repeats and base.inputs.keys() <= head.inputs.keys():
        for place, follows in base.follows_inputs.items():
            if follows and head.follows_inputs.get(place) is False:
                text = f"{place} no longer changes with the inputs, as if it were cached"
                return AnswerVerdict("changed", text)
    return verdict


def _judge_array(
    place: str, base: Answer, head: Answer, found: AnswerComparison, tolerance: float
) -> AnswerVerdict:
    difference, shape = found.differences[place], base.outputs[place].shape
    own, heads_own = found.base_spread.get(place), found.head_spread.get(place)
    is_steady = own is None or _is_within(own, tolerance)
    if is_steady and heads_own and not _is_within(heads_own, tolerance, own):
        text = f"{place} now varies from call to call, as in a race: {_where(heads_own, shape)}"
        return AnswerVerdict("changed", text)
    if _is_within(difference, tolerance):
        return SAME
    if base.generators != head.generators or (own and own.norm >= _RANDOM_FROM):
        return _judge_distribution(place, difference, own, tolerance)
    if _is_within(difference, tolerance, own):
        return SAME
    return AnswerVerdict("changed", f"{place} {_how(difference, shape, tolerance)}")


def _is_within(difference: Difference, tolerance: float, own: Difference | None = None) -> bool:
    """`own` is how the base differs from itself, which widens each limit."""
    norm, element = tolerance, _ONE_ELEMENT * tolerance
    if own:
        norm = max(norm, _TIMES_ITS_OWN_SPREAD * own.norm)
        element = max(element, _TIMES_ITS_OWN_SPREAD * own.worst_error)
    is_unbiased = max(abs(difference.bias), abs(difference.offset)) <= _bias(norm, difference.count)
    return difference.worst_error <= element and difference.norm <= norm and is_unbiased


def _bias(tolerance: float, count: int) -> float:
    """Rounding averages out, but only over many elements."""
    return tolerance * (_BIAS + 1 / math.sqrt(count))


def _judge_distribution(
    place: str, difference: Difference, own: Difference | None, tolerance: float
) -> AnswerVerdict:
    (old, new), count = difference.moments, difference.count
    again = own.moments if own else (old, old)
    if not (old.not_finite or again[0].not_finite) and new.not_finite:
        return AnswerVerdict("changed", f"{place} now has {new.not_finite:,} NaNs or infinities")
    if count < _FEWEST_FOR_A_DISTRIBUTION:
        return unknown(f"{place} is random, and too small to have a distribution")
    chance = _STANDARD_ERRORS * math.sqrt(2 / (count * max(1 - old.zeros, 1 / count))) + tolerance
    names = {"mean": "mean", "rms": "root mean square", "zeros": "share of zeros"}
    for field, name in names.items():
        before, after, first, second = (getattr(one, field) for one in (old, new, *again))
        allowed = chance * (1 if field == "zeros" else old.rms)
        if abs(after - before) > allowed + _TIMES_ITS_OWN_SPREAD * abs(second - first):
            text = f"{place} is random, and its {name} is now {after:.3g}, not {before:.3g}"
            return AnswerVerdict("changed", text)
    return AnswerVerdict("same", f"{place} is random, so only its distribution was compared")


def _how(difference: Difference, shape: tuple[int, ...], tolerance: float) -> str:
    if abs(difference.bias) > max(0.9 * difference.norm, _bias(tolerance, difference.count)):
        direction = "larger" if difference.bias > 0 else "smaller"
        is_throughout = difference.count > 1 and difference.beyond in (0, difference.count)
        if is_throughout and difference.bias > -1.01:  # or else the sign is another
            return f"is {float(f'{100 * abs(difference.bias):.2g}'):g}% {direction} throughout"
    if difference.beyond:
        return f"differs: {_where(difference, shape)}"
    return f"differs throughout, by {100 * difference.norm:.2g}% of its norm"


def _where(difference: Difference, shape: tuple[int, ...]) -> str:
    before, after = difference.worst_values
    values = f"{after:.6g} in place of {before:.6g}"
    if difference.count == 1:
        return values
    first, worst = (
        [int(index) for index in np.unravel_index(max(at, 0), shape)]
        for at in (difference.first, difference.worst)
    )
    if not difference.beyond:
        return f"at worst {values}, at {worst}"
    count = f"{difference.beyond:,} of {difference.count:,} elements"
    return f"{count}, the first at {first}; the worst, at {worst}, is {values}"


def _kind(outline: Outline) -> str:
    return "None" if outline == NO_GRADIENT else f"{outline.dtype}{list(outline.shape) or ''}"


def _listed(places: Iterable[str]) -> str:
    return some_of(list(places)) or "nothing"


def _tolerance(dtype: str) -> float:
    return _TOLERANCES.get(dtype.partition("_")[0], 0.0)
