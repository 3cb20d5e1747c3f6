"""An answer cut down to a line of text, which a history can keep for every result."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from crucible_timer.model.answer import RESULT, Array

# As a share of an element's size plus the array's typical size. The inputs' dtypes are not kept,
# so it allows for the coarsest that kernels commonly sum in.
_TOLERANCE, _FLOAT8_TOLERANCE = 0.05, 0.25


def sketch_of(samples: Mapping[str, Array]) -> str:
    """Empty where there is no answer."""
    if not any(array.elements for array in samples.values()):
        return ""
    arrays = [
        [place, one.shape, one.dtype, _rounded(one, one.elements), _rounded(None, one.magnitudes)]
        for place, one in samples.items()
    ]
    return json.dumps(arrays, separators=(",", ":"))


def have_the_same_places(one: str, other: str) -> bool:
    return _arrays_of(one).keys() == _arrays_of(other).keys()


def how_sketches_differ(base: str, head: str) -> str:
    """Empty where they agree, or have nothing that can be compared."""
    old, new = _arrays_of(base), _arrays_of(head)
    for start in (RESULT, ""):  # the first stored sketches have places such as "" and "[0]"
        before, after = (
            [RESULT + p.removeprefix(start) for p in one if p.partition("[")[0] == start]
            for one in (old, new)
        )
        if before and after and before != after:
            return f"the call returned {', '.join(before)}, and now returns {', '.join(after)}"
    for place in (place for place in old if place in new):
        if found := _difference(old[place], new[place]):
            return f"{place if place.partition('[')[0] else RESULT + place} {found}"
    return ""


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
def _arrays_of(sketch: str) -> dict[str, Array]:
    try:
        return {
            str(place): Array(
                tuple(shape), str(dtype), *(tuple(map(float, n)) for n in (some, means))
            )
            for place, shape, dtype, some, means in json.loads(sketch)
        }
    except (ValueError, TypeError, OverflowError, RecursionError):
        return {}
