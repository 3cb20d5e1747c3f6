"""An answer cut down to a line of text, which a history can keep for every result."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from crucible_timer.model.answer import NO_GRADIENT, RESULT, Answer, Array
from crucible_timer.stats.likeness import differ

# As a share of an element's size plus the array's typical size. It allows for the coarsest dtype
# that kernels commonly sum in.
_TOLERANCE, _FLOAT8_TOLERANCE = 0.05, 0.25
_MOST_INPUTS = 16
_UNWRITTEN = "unwritten"  # in place of a dtype, for an input that the call leaves alone


class _Sketch(NamedTuple):
    arrays: Mapping[str, Array]  # by place
    is_bare: bool = False  # as first stored: a list, of what the call returned, sampled elsewhere
    script: str | None = None  # this and the next are digests
    inputs: str | None = None


def sketch_of(answer: Answer, script: str | None = None) -> str:
    """An answer as one line of text. Empty where there is no answer."""
    arrays = [
        [place, one.shape, one.dtype, _rounded(one, one.elements), _rounded(None, one.magnitudes)]
        for place, one in answer.samples.items()
    ]
    origin = {"script": script, "inputs": _digest_of_inputs(answer)} if script else {}
    return json.dumps({**origin, "arrays": arrays}, separators=(",", ":")) if arrays else ""


def input_kinds(answer: Answer) -> tuple[tuple[str, str], ...]:
    """The place, dtype and shape of the arrays nearest to the call."""
    nearest = itertools.islice(answer.inputs.items(), _MOST_INPUTS)
    return tuple((place, f"{one.dtype}{list(one.shape)}") for place, one in nearest)


def are_comparable(base: str, head: str) -> bool:
    """Whether both sample some array alike, with no edit that gave the script other values."""
    old, new = _parsed(base), _parsed(head)
    is_edited = differ(old.script, new.script) and old.inputs != new.inputs
    shared = not old.arrays.keys().isdisjoint(new.arrays)
    return (shared or bool(_results(old) and _results(new))) and not (
        is_edited or old.is_bare != new.is_bare
    )


def have_the_same_origin(one: str, other: str) -> bool:
    """Whether one script made both, and they sample the same arrays."""
    old, new = _parsed(one), _parsed(other)
    return old.script == new.script and old.arrays.keys() == new.arrays.keys()


def sketches_agree(base: str, head: str) -> bool:
    return are_comparable(base, head) and not how_sketches_differ(base, head)


def how_sketches_differ(base: str, head: str) -> str:
    """How two answers differ. Empty where they agree, or cannot be compared."""
    if not are_comparable(base, head):
        return ""
    old, new = _parsed(base), _parsed(head)
    before, after = _results(old), _results(new)
    if before and after and before != after:
        return f"the call returned {', '.join(before)}, and now returns {', '.join(after)}"
    for place, array in old.arrays.items():
        other, owner = new.arrays.get(place), place.removesuffix(".grad")
        # Unwritten inputs come last, so no output was cut off where there is one.
        is_listed = owner in new.arrays and new.arrays[owner].dtype == _UNWRITTEN
        is_lost = other.dtype == NO_GRADIENT.dtype if other else is_listed
        if owner != place and array.elements and is_lost:
            return f"{owner} no longer gets a gradient"
        if other and (array.dtype == _UNWRITTEN) != (other.dtype == _UNWRITTEN):
            return (
                f"the call {'now' if array.dtype == _UNWRITTEN else 'no longer'} writes to {place}"
            )
        if other and (found := _difference(array, other)):
            return f"{place} {found}"
    return ""


def _results(sketch: _Sketch) -> list[str]:
    return [place for place in sketch.arrays if place.partition("[")[0] == RESULT]


def _digest_of_inputs(answer: Answer) -> str:
    """A buffer that the call fills may begin as anything, so it counts only where all do."""
    kept = [one for place, one in answer.inputs.items() if place not in answer.outputs]
    return hashlib.sha256(repr(sorted(kept or answer.inputs.values())).encode()).hexdigest()[:12]


def _difference(base: Array, head: Array) -> str | None:
    if base.dtype != head.dtype:
        return f"is {head.dtype}, not {base.dtype}"
    if base.shape != head.shape:
        return f"has the shape {list(head.shape)}, not {list(base.shape)}"
    tolerance = (
        _FLOAT8_TOLERANCE if base.dtype.startswith("float8") else _TOLERANCE * _is_float(base)
    )
    for what, before, after in (
        ("the elements compared", base.elements, head.elements),
        ("its stretches, by their mean size", base.magnitudes, head.magnitudes),
    ):
        if len(before) != len(after):
            continue
        old, new = np.array(before), np.array(after)
        # Not the mean, which one mask value such as -1e9 would make meaningless.
        sizes = np.abs(old[np.isfinite(old) & (old != 0)])
        typical = float(np.median(sizes)) if sizes.size else 0.0
        close = np.isclose(new, old, tolerance or 1e-12, tolerance * typical, equal_nan=True)
        if not close.all():
            with np.errstate(all="ignore"):
                errors = np.where(close, 0, np.nan_to_num(np.abs(new - old), nan=np.inf))
            worst = int(errors.argmax())
            return (
                f"differs in {1 - close.mean():.0%} of {what}; "
                f"at worst it is {new[worst]:.6g} in place of {old[worst]:.6g}"
            )
    return None


def _is_float(array: Array) -> bool:
    return "float" in array.dtype or "complex" in array.dtype


def _rounded(of: Array | None, numbers: Sequence[float]) -> list[float]:
    """So that another order of summing seldom makes another text. Whole numbers stay exact."""
    return [float(f"{n:.3g}") if of is None or _is_float(of) else n for n in numbers]


@lru_cache(maxsize=64)
def _parsed(sketch: str) -> _Sketch:
    try:
        document = json.loads(sketch)
        is_bare = isinstance(document, list)
        parts = {"arrays": document} if is_bare else document
        arrays = {
            RESULT * is_bare + str(place): Array(
                tuple(shape), str(dtype), *(tuple(map(float, n)) for n in (some, means))
            )
            for place, shape, dtype, some, means in parts["arrays"]
        }
        return _Sketch(arrays, is_bare, parts.get("script"), parts.get("inputs"))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return _Sketch({})
