"""The bytes that a call reads and writes, where its arrays leave no doubt about them.

That is so where the largest input and the largest output have as many elements, and both ends of
every large input are shown to matter. A gather, a reduction or a slice gets no figure.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from crucible_timer.model.answer import Outline
from crucible_timer.timing.answers.arrays import dtype_of, is_array, is_tensor, outlines

_SLIGHT = 0.01  # of the bytes; whether so small an array is read does not matter
_MOST_TRIED = 8

# Makes the call with the values of these views halved, and gives its outputs.
Attempt = Callable[..., Mapping[str, Any]]


def bytes_moved(
    held: Mapping[str, Any], written: Collection[str], scratch_bytes: int, attempt: Attempt
) -> int | None:
    """The bytes that one call moves, or None where they are in doubt.

    `held` are the arrays that the call can reach, and `written` the places that it changes.
    """
    read = {place: one for place, one in held.items() if place not in written}
    if not read or any("float" not in dtype_of(one) for one in read.values()):
        return None  # whole numbers may be indices, lengths or a mask
    outputs = {place: one for place, one in attempt().items() if is_array(one)}
    if not outputs or any(place.endswith(".grad") for place in outputs):
        return None  # a backward pass also reads what autograd saved
    distinct = {_address(one): one for one in outputs.values()}
    if _most_elements(read.values()) != _most_elements(distinct.values()):
        return None
    total = sum(one.nbytes for one in (*read.values(), *distinct.values()))
    addresses = [*distinct, *map(_address, read.values())]
    large = [place for place, one in held.items() if one.nbytes > _SLIGHT * total]
    is_unclear = len(set(addresses)) < len(addresses) or scratch_bytes > _SLIGHT * total
    if is_unclear or len(large) > _MOST_TRIED:
        return None
    usual = outlines(outputs)
    del outputs, distinct
    for place in large:
        matters = [_arrays_outlines(attempt(corner)) != usual for corner in _corners(held[place])]
        if all(matters):
            total += held[place].nbytes * (place in written)  # it is updated in place
        elif any(matters) or place not in written:
            return None
    return total


def _corners(array: Any) -> list[Any]:
    """Views of the first and the last half along every axis. One row or column is not in both."""
    plain = array.detach() if is_tensor(array) else array
    return [
        plain[(*(slice((size + 1) // 2) for size in array.shape), ...)],
        plain[(*(slice(size // 2, None) for size in array.shape), ...)],
    ]


def _arrays_outlines(values: Mapping[str, Any]) -> dict[str, Outline]:
    return outlines({place: one for place, one in values.items() if is_array(one)})


def _most_elements(arrays: Collection[Any]) -> int:
    return max(math.prod(one.shape) for one in arrays)


def _address(array: Any) -> int:
    """Equal for two views that begin at one element."""
    if hasattr(array, "data_ptr"):
        return array.data_ptr()
    return (
        array.__array_interface__["data"][0] if hasattr(array, "__array_interface__") else id(array)
    )
