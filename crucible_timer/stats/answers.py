"""Whether two sides return the same, give or take another order of summing."""

from collections.abc import Collection, Sequence

import numpy as np

from crucible_timer.model.answer import Answer, Array
from crucible_timer.model.verdicts import AnswerVerdict
from crucible_timer.stats.interval import Floats

# As a share of an element's size plus the array's typical size. Whole numbers must be equal.
_TOLERANCES = {"float64": 1e-8, "float32": 1e-4, "bfloat16": 5e-2, "float16": 1e-2, "float8": 0.25}
_TOLERANCES |= {"complex64": _TOLERANCES["float32"], "complex128": _TOLERANCES["float64"]}


def judge_answers(base: Answer | None, head: Answer | None) -> AnswerVerdict:
    if base is None or head is None or not base.outputs:
        return AnswerVerdict()
    difference = _difference(base, head)
    return AnswerVerdict("changed", difference) if difference else AnswerVerdict("same")


def judge_repeated_answers(
    first: Sequence[Answer | None], second: Sequence[Answer | None]
) -> AnswerVerdict:
    """Each holds the base's answer and the head's. The second ones come with their inputs."""
    verdict = judge_answers(*second)
    base, head = second
    if verdict.verdict == "unknown" or base is None or head is None:
        return verdict
    if not all(map(_repeats, first, second)):
        return AnswerVerdict()
    shared = base.inputs.keys() & head.inputs.keys()
    inputs_differ = any(_array_difference(base.inputs[n], head.inputs[n], ()) for n in shared)
    is_fair = base.generators == head.generators and not (base.is_random or head.is_random)
    return (
        verdict if verdict.verdict == "same" or (is_fair and not inputs_differ) else AnswerVerdict()
    )


def _repeats(first: Answer | None, second: Answer | None) -> bool:
    return first is not None and second is not None and not _difference(first, second)


def _difference(base: Answer, head: Answer) -> str | None:
    if base.outputs.keys() != head.outputs.keys():
        shown = (
            ", ".join(f"result{place}" for place in list(one.outputs)[:4]) or "None"
            for one in (base, head)
        )
        return "the call returned {}, and now returns {}".format(*shown)
    input_dtypes = base.input_dtypes | head.input_dtypes
    for place, array in base.outputs.items():
        if found := _array_difference(array, head.outputs[place], input_dtypes):
            return f"result{place} {found}" if place else f"the result {found}"
    return None


def _array_difference(base: Array, head: Array, input_dtypes: Collection[str]) -> str | None:
    if base.shape != head.shape:
        return f"has the shape {list(head.shape)}, not {list(base.shape)}"
    tolerance = max(map(_tolerance, (base.dtype, head.dtype)))
    if tolerance:  # a result is no more exact than what it was worked out from
        tolerance = max([tolerance, *map(_tolerance, input_dtypes)])
    for what, before, after in (
        ("the elements compared", base.elements, head.elements),
        ("its stretches, by their mean size", base.magnitudes, head.magnitudes),
    ):
        old, new = np.array(before), np.array(after)
        finite = np.abs(old[np.isfinite(old)])
        typical = _typical(finite)
        close = np.isclose(new, old, tolerance or 1e-12, tolerance * typical, equal_nan=True)
        if not close.all():
            with np.errstate(all="ignore"):
                errors = np.where(close, 0, np.nan_to_num(np.abs(new - old), nan=np.inf))
            worst = int(errors.argmax())
            return (
                f"differs in {_share(1 - close.mean())} of {what}; "
                f"at worst it is {new[worst]:.6g} in place of {old[worst]:.6g}"
            )
    return None


def _typical(sizes: Floats) -> float:
    """Not the mean, which one mask value such as -1e9 would make meaningless."""
    nonzero = sizes[sizes > 0]
    return float(np.median(nonzero)) if nonzero.size else 0.0


def _share(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"


def _tolerance(dtype: str) -> float:
    return _TOLERANCES.get(dtype.partition("_")[0], 0.0)
