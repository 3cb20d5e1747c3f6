"""An answer cut down to a line of text, which a history can keep for every result."""

import json
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from crucible_timer.model.answer import Answer, Array
from crucible_timer.stats.answers import judge_answers

_ARRAYS, _ELEMENTS, _STRETCHES = 4, 16, 8
# The inputs' types are not known, so allow for the coarsest that kernels commonly sum in.
_INPUT_DTYPES = frozenset({"bfloat16"})


def sketch_of(answer: Answer | None) -> str:
    """Empty where there is no answer."""
    if answer is None or not answer.outputs:
        return ""
    arrays = [
        [place, array.shape, array.dtype, _elements(array), _rounded(_means(array.magnitudes))]
        for place, array in list(answer.outputs.items())[:_ARRAYS]
    ]
    return json.dumps(arrays, separators=(",", ":"))


def how_sketches_differ(base: str, head: str) -> str:
    """Empty where they agree, or where either cannot be read."""
    old, new = _answer_of(base), _answer_of(head)
    sizes = [
        [(len(a.elements), len(a.magnitudes), a.shape) for a in _arrays(s)] for s in (old, new)
    ]
    if any(one[2] == other[2] and one != other for one, other in zip(*sizes, strict=False)):
        return ""  # they were cut down in different ways
    return judge_answers(old, new).text


def _elements(array: Array) -> list[float]:
    """Evenly spaced, with the first and the last. Whole numbers must stay exact."""
    places = np.linspace(0, len(array.elements) - 1, min(len(array.elements), _ELEMENTS))
    chosen = [array.elements[round(place)] for place in places]
    return _rounded(chosen) if "float" in array.dtype or "complex" in array.dtype else chosen


def _means(numbers: Sequence[float]) -> list[float]:
    parts = np.array_split(np.array(numbers), _STRETCHES)
    return [sum(part.tolist()) / len(part) for part in parts if len(part)]


def _rounded(numbers: Sequence[float]) -> list[float]:
    """So that another order of summing seldom makes another text."""
    return [float(f"{number:.3g}") for number in numbers]


def _arrays(answer: Answer | None) -> list[Array]:
    return list(answer.outputs.values()) if answer else []


@lru_cache(maxsize=64)
def _answer_of(sketch: str) -> Answer | None:
    try:
        outputs = {
            str(place): Array(
                tuple(shape), str(dtype), *(tuple(map(float, n)) for n in (some, means))
            )
            for place, shape, dtype, some, means in json.loads(sketch)
        }
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return Answer(outputs, input_dtypes=_INPUT_DTYPES)
