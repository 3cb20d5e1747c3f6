"""What torch's tensors, NumPy's, CuPy's and JAX's arrays and plain numbers have in common."""

import contextlib
import ctypes
import hashlib
import importlib
import numbers
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from crucible_timer.model.answer import NO_GRADIENT, Array, Outline

_SAMPLED, _STRETCHES = 16, 8
PIECE = 1 << 22  # elements that are worked on at once


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def is_array(value: Any) -> bool:
    """Whether it has elements in a storage of its own, as a sparse tensor or a wrapper does not."""
    if is_tensor(value):
        with contextlib.suppress(RuntimeError):
            return bool(value.untyped_storage().data_ptr() or not value.numel())
        return False
    is_one = hasattr(type(value), "__dlpack__") and hasattr(type(value), "dtype")
    return is_one and getattr(value.dtype, "kind", "f") not in "OSUMm"


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) or type(value).__name__ in ("bool", "bool_")


def dtype_of(value: Any) -> str:
    return str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")


def flat(value: Any) -> Any:
    """Its elements in order, as a tensor or a NumPy array. A view, where one can be."""
    torch = sys.modules.get("torch")
    if torch and not is_tensor(value) and type(value).__module__ != "numpy" and is_array(value):
        value = torch.from_dlpack(value)
    if is_tensor(value):
        assert torch
        plain = value.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()
        row = plain.reshape(-1)
        return row if row.stride(0) == 1 else row.clone(memory_format=torch.contiguous_format)
    return importlib.import_module("numpy").ravel(value)


def library_of(row: Any) -> Any:
    return sys.modules["torch" if is_tensor(row) else "numpy"]


def bytes_on_host(row: Any) -> Iterable[Any]:
    """The bytes of a flat array, in pieces."""
    for first in range(0, len(row), PIECE):
        piece = row[first : first + PIECE]
        if is_tensor(piece):
            piece = piece.cpu()
            yield (ctypes.c_char * piece.nbytes).from_address(piece.data_ptr())
        else:
            yield piece.tobytes()


def outlines(values: Mapping[str, Any]) -> dict[str, Outline]:
    return {place: _outline(value) for place, value in values.items()}


def _outline(value: Any) -> Outline:
    if value is None:
        return NO_GRADIENT
    if is_number(value):
        return Outline((), dtype_of(value), repr(value))
    row = flat(value)
    if is_tensor(row) and row.is_cuda:
        from crucible_timer.timing.cuda.memory import checksums

        (digest,) = checksums([row.view(library_of(row).uint8)])
    else:
        hashed = hashlib.sha1(usedforsecurity=False)
        for piece in bytes_on_host(row):
            hashed.update(piece)
        digest = hashed.hexdigest()
    requires_grad = is_tensor(value) and value.requires_grad
    return Outline(tuple(value.shape), dtype_of(value), digest, requires_grad)


def as_float64(piece: Any) -> Any:
    if "complex" in dtype_of(piece):
        piece = piece.real + 0.75 * piece.imag  # unequal weights, so that a swap shows
    return piece.double() if is_tensor(piece) else piece.astype(float)


def sample_of(value: Any) -> Array:
    if value is None:
        return Array(NO_GRADIENT.shape, NO_GRADIENT.dtype)
    if is_number(value):
        return Array((), dtype_of(value), (float(value),))
    row, shape = flat(value), tuple(value.shape)
    elements = tuple(some_elements(row))
    if len(row) <= _SAMPLED:
        return Array(shape, dtype_of(value), elements)
    length = -(-len(row) // _STRETCHES)
    stretches = [row[first : first + length] for first in range(0, len(row), length)]
    return Array(shape, dtype_of(value), elements, tuple(map(_magnitude, stretches)))


def some_elements(array: Any) -> list[float]:
    row = flat(array)
    # An odd stride meets every column of a matrix whose width is a power of two.
    return as_float64(row[:: len(row) // _SAMPLED | 1]).tolist()


def _magnitude(row: Any) -> float:
    pieces = (row[first : first + PIECE] for first in range(0, len(row), PIECE))
    return float(sum(abs(as_float64(piece)).sum() for piece in pieces)) / len(row)
