"""How two arrays differ, worked out where they are and a piece at a time."""

import math
import statistics
import warnings
from collections.abc import Iterator
from typing import Any

from crucible_timer.model.answer import Difference, Moments
from crucible_timer.timing.answers.arrays import PIECE, as_float64, is_tensor, library_of

_NEIGHBOURS = 128
_SAMPLED = 1_001
_TINY = 1e-300


def difference_between(base: Any, head: Any, limit: float) -> Difference:
    """How two flat arrays differ. An element counts as differing from an error of `limit`.

    An element's scale is its own size plus that of its neighbours, since a sum that cancels is no
    more exact than they are. The array's median size is the least that the neighbours count for.
    """
    # Each size counts once, or a mask value such as -1e9 could be the median.
    sizes = abs(as_float64(base[:: len(base) // _SAMPLED | 1])).tolist()
    median = statistics.median({size for size in sizes if 0 < size < math.inf} or [_TINY])
    totals, first, worst_error, worst = [0.0] * 14, -1, -1.0, 0
    with warnings.catch_warnings(action="ignore"):  # NumPy's, of NaN
        for start, stop in _pieces(len(head)):
            old, new = base[start:stop], head[start:stop]
            errors, sums = _compare(old.to(new.device) if is_tensor(old) else old, new, median)
            beyond = errors > limit
            *sums, count, largest = _as_floats([*sums, beyond.sum(), errors.max()])
            totals = [total + part for total, part in zip(totals, [*sums, count], strict=True)]
            if count and first < 0:
                first = start + int((beyond * 1).argmax())
            if largest > worst_error:
                worst_error, worst = largest, start + int(errors.argmax())
    squares, weight, along, shift, size = totals[:5]
    before, after = (as_float64(one[worst : worst + 1]).tolist()[0] for one in (base, head))
    return Difference(
        count=len(head),
        beyond=int(totals[-1]),
        first=first,
        worst=worst,
        worst_values=(before, after),
        worst_error=worst_error,
        norm=math.sqrt(squares / (weight or 1)),
        bias=along / (weight or 1),
        offset=shift / (size or 1),
        moments=(_moments(totals[5:9], len(head)), _moments(totals[9:13], len(head))),
    )


def _pieces(count: int) -> Iterator[tuple[int, int]]:
    whole = count // _NEIGHBOURS * _NEIGHBOURS
    yield from ((start, min(start + PIECE, whole)) for start in range(0, whole, PIECE))
    yield from [(whole, count)] if whole < count else []


def _compare(raw_old: Any, raw_new: Any, median: float) -> tuple[Any, list[Any]]:
    """Each element's error, and the sums from which the whole array's figures come."""
    xp = library_of(raw_new)
    given = [as_float64(one).reshape(-1, min(_NEIGHBOURS, len(one))) for one in (raw_old, raw_new)]
    finite = [xp.isfinite(one) for one in given]
    old, new = (xp.where(mask, one, 0.0) for mask, one in zip(finite, given, strict=True))
    scale = abs(old) + ((old * old).mean(1)[:, None] ** 0.5).clip(min=median)
    error, size = (new - old) / scale, old / scale
    are_equal = (given[0] == given[1]) | (xp.isnan(given[0]) & xp.isnan(given[1]))
    errors = xp.where(are_equal, 0.0, xp.where(finite[0] & finite[1], abs(error), math.inf))
    if "int64" in str(raw_new.dtype):  # which a float cannot hold exactly
        errors = errors + (raw_old != raw_new).reshape(errors.shape) * 1e-30
    sums = [error * error, size * size, error * size, error, abs(size)]
    for one, mask in zip((old, new), finite, strict=True):
        sums += [one, one * one, one == 0, ~mask]
    return errors.reshape(-1), [one.sum() for one in sums]


def _as_floats(numbers: list[Any]) -> list[float]:
    """With one wait for the GPU."""
    return library_of(numbers[0]).stack([as_float64(one) for one in numbers]).tolist()


def _moments(sums: list[float], count: int) -> Moments:
    total, squares, zeros, not_finite = sums
    finite = max(count - not_finite, 1)
    return Moments(
        total / finite, math.sqrt(squares / finite), (zeros - not_finite) / finite, int(not_finite)
    )
