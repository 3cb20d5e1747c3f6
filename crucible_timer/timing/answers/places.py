"""Finding the arrays that a call can reach, each under a name that is alike in every process."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from crucible_timer.timing import source_lines
from crucible_timer.timing.answers.arrays import (
    as_float64,
    flat,
    is_array,
    is_tensor,
)

_DEEPEST, _MOST_PARTS, _MOST_OBJECTS = 12, 512, 20_000
_SCRATCH = re.compile(
    r"(\b|_)(work_?space|ws|scratch|tmp|temp|locks?|semaphores?|counters?|partials?)(\b|_)",
    re.IGNORECASE,
)
_PLAIN = frozenset([type(None), bool, int, float, str, bytes])
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")


class Reachable(NamedTuple):
    place: str
    value: Any
    is_scratch: bool = False  # the kernels keep it for themselves, so it is no part of the answer


def arrays_reached(roots: Mapping[str, object], home: str) -> list[Reachable]:
    """The arrays that can be reached from these roots, the nearest first.

    `home` is the module of the timed function, which is the benchmark's.
    """
    seen: dict[int, object] = {}
    level, found = [Reachable(name, one, has_scratch_name(name)) for name, one in roots.items()], []
    for _ in range(_DEEPEST):
        parents, level = level, []
        for parent in parents:
            if id(parent.value) in seen or len(seen) >= _MOST_OBJECTS or _is_bare(parent.value):
                continue
            seen[id(parent.value)] = parent.value
            with contextlib.suppress(Exception):  # any object may answer a question so
                found += [parent] if is_array(parent.value) else []
                parts = _parts_of(parent, home)
                level += itertools.islice(parts, _MOST_PARTS)
                level += (p for p in itertools.islice(parts, _MOST_OBJECTS) if is_array(p.value))
    made = [one.value for one in found if is_tensor(one.value) and not one.is_scratch]
    hidden = [leaf for leaf in leaves_behind(made) if id(leaf) not in seen]
    for place, leaf in name_leaves(hidden).items():
        found.append(Reachable(place, leaf))
        found += [Reachable(f"{place}.grad", leaf.grad)] if is_array(leaf.grad) else []
    return found


def _is_bare(value: object) -> bool:
    """Whether it holds no array. A Triton kernel holds only thousands of its compiler's objects."""
    return type(value) in _PLAIN or str(type(value).__module__).startswith("triton.runtime.jit")


def leaves_behind(tensors: Iterable[Any]) -> list[Any]:
    """The tensors to which a backward pass from these would give gradients."""
    nodes = [node for one in tensors if (node := getattr(one, "grad_fn", None))]
    seen = set(nodes)
    for node in nodes:
        fresh = dict.fromkeys(one for one, _ in node.next_functions if one and one not in seen)
        seen.update(fresh)
        nodes += fresh
    return [node.variable for node in nodes if is_array(getattr(node, "variable", None))]


def name_leaves(leaves: Iterable[Any]) -> dict[str, Any]:
    """Name tensors by shape and content, since their order in a graph changes with the code."""
    counts, named = Counter[str](), {}
    for leaf in sorted(leaves, key=lambda leaf: as_float64(flat(leaf)[:8]).tolist()):
        counts[name := f"leaf{list(leaf.shape)}"] += 1
        named[name if counts[name] == 1 else f"{name}#{counts[name]}"] = leaf
    return named


def _parts_of(parent: Reachable, home: str) -> Iterator[Reachable]:
    place, value, _ = parent

    def part(name: str, inner: object, is_kept: bool = False) -> Reachable:
        joined = f"{place}{'.' if place and name[:1] not in ('[', '') else ''}{name}"
        return Reachable(joined, inner, parent.is_scratch or is_kept or has_scratch_name(name))

    if isinstance(value, dict):  # not a lazy one's own items, which may import
        for number, (key, inner) in enumerate(dict.items(value)):
            yield part(f"[{key if isinstance(key, str | int) else number!r}]", inner)
    elif isinstance(value, list | tuple):
        yield from (part(f"[{index}]", inner) for index, inner in enumerate(value))
    elif isinstance(value, functools.partial):
        yield from (part("", value.func), part("args", value.args))
        yield from itertools.starmap(part, value.keywords.items())
    elif inspect.ismethod(value) or inspect.isbuiltin(value):
        yield from (part("self", value.__self__), part("", getattr(value, "__func__", None)))
    elif inspect.isfunction(value):
        yield from itertools.starmap(part, _own_variables(value))
        # A library's globals are its caches and counters.
        if source_lines.users_file(value.__code__.co_filename):
            is_kept, names = _is_the_projects(value, home), value.__code__.co_names
            yield from (part(name, value.__globals__.get(name), is_kept) for name in names)
    elif not (inspect.ismodule(value) or isinstance(value, type)):
        if is_tensor(value) and value.is_leaf:
            yield part("grad", value.grad)
        is_kept = _is_the_projects(type(value), home) and not dataclasses.is_dataclass(value)
        for name, inner in getattr(value, "__dict__", {}).items():
            if name in _MODULE_PARTS:
                yield from itertools.starmap(part, inner.items())
            else:
                is_state = name == "state" or "cache" in f"{place}.{name}".lower()
                yield part(name, inner, name.startswith("_") or (is_kept and not is_state))


def _own_variables(function: Any) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
    names, defaults = function.__code__.co_varnames, function.__defaults__ or ()
    first = function.__code__.co_argcount - len(defaults)
    yield from zip(names[first:], defaults, strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _is_the_projects(definition: Any, home: str) -> bool:
    module = definition.__module__ or ""
    return module != home and source_lines.is_in_project(module)


@functools.lru_cache(maxsize=4096)
def has_scratch_name(name: str) -> bool:
    return bool(_SCRATCH.search(name))
