"""What a call returns, taken apart into arrays and numbers that can be compared."""

import array
import dataclasses
import importlib
import inspect
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from types import SimpleNamespace
from typing import Any

from crucible_timer.timing import source_lines
from crucible_timer.timing.answers.arrays import is_array, is_number, is_tensor
from crucible_timer.timing.answers.places import has_scratch_name

_MOST_NAMED = 512  # beyond so many parts, numbers and texts are joined into arrays
_TEXTS = (str, bytes, bytearray)


def values_in(value: Any, place: str) -> dict[str, Any]:
    """The parts of a result, each under its place, such as "result[0].loss".

    A text is the array of its bytes.
    """
    parts = dict(_parts(value, place, (), set()))
    if len(parts) > _MOST_NAMED:
        parts = _joined(parts, place)
    return {
        name: _array(_bytes(one), "uint8") if isinstance(one, _TEXTS) else one
        for name, one in parts.items()
        if not isinstance(one, _TEXTS) or one
    }


def arrays_in(value: Any, place: str) -> dict[str, Any]:
    return {name: one for name, one in _parts(value, place, (), set()) if is_array(one)}


def _parts(
    value: Any, place: str, within: tuple[int, ...], objects: set[int]
) -> Iterator[tuple[str, Any]]:
    """`within` are the containers around it, and `objects` those whose attributes were read."""
    if is_number(value) or is_array(value) or isinstance(value, _TEXTS):
        yield place, value
        return
    if id(value) in within or id(value) in objects:
        return
    inner: Iterable[tuple[str, object]]
    only_arrays = False
    if isinstance(value, Mapping):
        inner = ((f"[{_name(key, n)}]", part) for n, (key, part) in enumerate(value.items()))
    elif isinstance(value, Sequence | Set) and not isinstance(value, range):
        ordered = sorted(value, key=repr) if isinstance(value, Set) else value
        inner = ((f"[{index}]", part) for index, part in enumerate(ordered))
    elif is_tensor(value) and "sparse" in str(value.layout):
        sparse = value.detach().to_sparse().coalesce()
        inner = (".indices", sparse.indices()), (".values", sparse.values())
    elif is_tensor(value) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        inner = ((f"[{name!r}]", part) for name, part in _attributes(value))
    else:
        # A library's numbers and texts, such as a compiled kernel's, describe it and are no result.
        only_arrays = not _is_the_users(value)
        objects.add(id(value))
        inner = (
            (f".{name}", part)
            for name, part in _attributes(value)
            if not (name.startswith("_") or has_scratch_name(name))
        )
    for name, part in inner:
        found = _parts(part, place + name, (*within, id(value)), objects)
        yield from (one for one in found if not only_arrays or is_array(one[1]))


def _attributes(value: Any) -> list[tuple[str, object]]:
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, type):
        return []
    slots = inspect.getmembers(type(value), inspect.ismemberdescriptor)
    held = {name: getattr(value, name, None) for name, _ in slots if not name.startswith("__")}
    return [*(held | getattr(value, "__dict__", {})).items()]


def _is_the_users(value: object) -> bool:
    module = type(value).__module__
    is_theirs = module == "__main__" or module.partition(".")[0] in source_lines.project_modules
    return is_theirs or isinstance(value, SimpleNamespace)


def _name(key: object, number: int) -> str:
    """A key that shows its address goes by its position."""
    return repr(number if " at 0x" in repr(key) else key)


def _joined(parts: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The arrays as they are, and one more for each kind of the other parts and for their names."""
    names = sorted((name for name in parts if not is_array(parts[name])), key=_by_length)
    plain = [parts[name] for name in names]
    whole = [int(one) for one in plain if isinstance(one, numbers.Integral)]
    real = [float(one) for one in plain if is_number(one) and not isinstance(one, numbers.Integral)]
    joined = {
        "keys": "".join(names),
        "whole numbers": _array(whole, "int64"),
        "numbers": _array(real, "float32"),  # whose tolerance is that of Python's float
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
