"""What a call returns, taken apart into arrays and numbers that can be compared."""

import array
import dataclasses
import enum
import importlib
import inspect
import math
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from types import SimpleNamespace
from typing import Any

from crucible_timer.timing import source_lines
from crucible_timer.timing.answers.arrays import is_array, is_number, is_tensor
from crucible_timer.timing.answers.places import has_scratch_name

_MOST_NAMED = 512  # beyond so many parts, numbers and texts are joined into arrays
_STEPS_INTO_A_LIBRARY = 3  # as in `cache.layers[0].keys`. Further in lie its own affairs
# float32 has the tolerance of Python's float, which may be a tensor's element.
_LIST_DTYPES = {frozenset([int]): "int64", frozenset([float]): "float32"}
_TEXTS = (str, bytes, bytearray)


def values_in(value: Any, place: str) -> dict[str, Any]:
    """The parts of a result, each under its place, such as "result[0].loss".

    A text is the array of its bytes.
    """
    parts = dict(_parts(value, place, set()))
    if len(parts) > _MOST_NAMED:
        parts = _joined(parts, place)
    return {
        name: _array(_bytes(one), "uint8") if isinstance(one, _TEXTS) else one
        for name, one in parts.items()
        if not isinstance(one, _TEXTS) or one
    }


def arrays_in(value: Any, place: str) -> dict[str, Any]:
    return {name: one for name, one in _parts(value, place, set()) if is_array(one)}


def _parts(
    value: Any, place: str, passed: set[int], steps_left: float = math.inf
) -> Iterator[tuple[str, Any]]:
    """`passed` holds the containers around it, and every object whose attributes were read."""
    if is_number(value) or is_array(value) or isinstance(value, _TEXTS):
        # A library's numbers and texts, such as a compiled kernel's, describe it and are no result.
        yield from [(place, value)] if steps_left == math.inf or is_array(value) else []
        return
    if id(value) in passed or not steps_left:
        return
    is_long = isinstance(value, list | tuple) and len(value) > _MOST_NAMED
    if is_long and (dtype := _LIST_DTYPES.get(frozenset(map(type, value)))):
        yield place, _array(value, dtype)
        return
    inner = _items(value)
    if is_object := inner is None:
        steps_left = steps_left if _is_the_users(value) else min(steps_left, _STEPS_INTO_A_LIBRARY)
        inner = (
            (f".{name}", part)
            for name, part in _attributes(value)
            if not (name.startswith("_") or has_scratch_name(name))
        )
    passed.add(id(value))
    for name, part in inner or ():
        yield from _parts(part, place + name, passed, steps_left - 1)
    if not is_object:
        passed.remove(id(value))


def _items(value: Any) -> Iterable[tuple[str, object]] | None:
    """What a container holds, by name. None for any other object."""
    if isinstance(value, Mapping):
        return ((f"[{_name(key, n)}]", part) for n, (key, part) in enumerate(value.items()))
    if isinstance(value, Sequence | Set) and not isinstance(value, range):
        ordered = sorted(value, key=repr) if isinstance(value, Set) else value
        return ((f"[{index}]", part) for index, part in enumerate(ordered))
    if isinstance(value, complex):
        return (".real", value.real), (".imag", value.imag)
    if is_tensor(value) and "sparse" in str(value.layout):
        sparse = value.detach().to_sparse().coalesce()
        return (".indices", sparse.indices()), (".values", sparse.values())
    if is_tensor(value) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        return ((f"[{name!r}]", part) for name, part in _attributes(value))
    return None


def _attributes(value: Any) -> list[tuple[str, object]]:
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, type):
        return []
    slots = inspect.getmembers(type(value), inspect.ismemberdescriptor)
    held = {name: getattr(value, name, None) for name, _ in slots if not name.startswith("__")}
    return [*(held | getattr(value, "__dict__", {})).items()]


def _is_the_users(value: object) -> bool:
    module = type(value).__module__
    is_theirs = module == "__main__" or source_lines.is_in_project(module)
    return is_theirs or isinstance(value, SimpleNamespace)


def _name(key: object, number: int) -> str:
    """A key goes by its position unless its text is the same in every process."""
    parts = key if isinstance(key, tuple) else (key,)
    is_plain = all(isinstance(one, str | bytes | numbers.Real | enum.Enum | None) for one in parts)
    return repr(key if is_plain else number)


def _joined(parts: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The arrays as they are, and one more for each kind of the other parts and for their names."""
    names = sorted((name for name in parts if not is_array(parts[name])), key=_by_length)
    plain = [parts[name] for name in names]
    whole = [int(one) for one in plain if isinstance(one, numbers.Integral)]
    real = [float(one) for one in plain if is_number(one) and not isinstance(one, numbers.Integral)]
    joined = {
        "keys": "".join(names),
        "whole numbers": _array(whole, "int64"),
        "numbers": _array(real, "float32"),
        "texts": b"\0".join(_bytes(one) for one in plain if isinstance(one, _TEXTS)),
    }
    arrays = {name: one for name, one in parts.items() if is_array(one)}
    return arrays | {f"{place}'s {kind}": one for kind, one in joined.items() if len(one)}


def _by_length(name: str) -> tuple[int, str]:
    """So that [9] comes before [10]."""
    return len(name), name


def _bytes(text: str | bytes | bytearray) -> bytes:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text)


def _array(elements: Iterable[float], dtype: str) -> Any:
    packed = array.array({"uint8": "B", "int64": "q", "float32": "f"}[dtype], elements)
    # A worker's environment need not have NumPy.
    library = sys.modules.get("torch") or importlib.import_module("numpy")
    return library.frombuffer(packed, dtype=getattr(library, dtype)) if packed else ()
