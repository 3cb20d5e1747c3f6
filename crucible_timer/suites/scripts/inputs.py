"""Finding the arrays that a call overwrites, so that each call can be given the same data."""

import contextlib
import functools
import inspect
import itertools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from crucible_timer.model.round import Note
from crucible_timer.timing import sampler
from crucible_timer.timing.source_lines import users_file
from crucible_timer.timing.workload import Workload

DRIFTING = Note(
    "drifting_inputs",
    "each call changes an input that is too large to restore, so later calls get other data",
)
_MOST_COPIED_BYTES = 2**30
_WATCHED_ELEMENTS = 2**16  # of an array that is too large to copy
_DEEPEST, _MOST_PARTS, _MOST_OBJECTS = 8, 512, 20_000


class _Kept(NamedTuple):
    array: Any  # of bytes, for a tensor
    copy: Any

    def has_changed(self) -> bool:
        if hasattr(self.array, "equal"):
            return not self.array.equal(self.copy)
        return bool(self.array.tobytes() != self.copy.tobytes())

    def restore(self) -> None:
        self.array[...] = self.copy


def find_overwritten(
    workload: Workload, roots: object
) -> tuple[list[Callable[[], None]], tuple[Note, ...]]:
    """From two calls. Gives what restores each array that they change, and what to say."""
    kept: dict[int, _Kept] = {}
    large: dict[int, Any] = {}
    for _ in range(2):  # the first call makes gradients, to which the second adds
        sampler.drain()
        for address, array in _arrays_in(roots):
            if address not in kept and address not in large:
                used = sum(one.array.nbytes for one in kept.values())
                if used + array.nbytes <= _MOST_COPIED_BYTES:
                    kept[address] = _keep(array)
                else:
                    large[address] = array.reshape(-1)[:: array.nbytes // _WATCHED_ELEMENTS | 1]
        watched = [_keep(sample) for sample in large.values()]
        sampler.drain()
        workload.call_once()
    sampler.drain()
    drifts = any(one.has_changed() for one in watched)
    return [one.restore for one in kept.values() if one.has_changed()], (DRIFTING,) * drifts


def _keep(array: Any) -> _Kept:
    return _Kept(array, array.clone() if hasattr(array, "clone") else array.copy())


def _arrays_in(root: object) -> Iterator[tuple[int, Any]]:
    """Each with its address, the nearest first."""
    torch = sys.modules.get("torch")
    seen: dict[int, object] = {}
    level: list[Any] = [root]
    for _ in range(_DEEPEST):
        level = [one for one in level if id(one) not in seen][: _MOST_OBJECTS - len(seen)]
        seen |= {id(one): one for one in level}
        for value in level:
            if torch and issubclass(type(value), torch.Tensor):
                yield from _bytes_of(value, torch)
            elif type(value).__name__ == "ndarray" and getattr(value.flags, "writeable", True):
                yield id(value), value  # NumPy's or CuPy's
        parents, level = level, []
        for value in parents:
            with contextlib.suppress(Exception):  # any object may answer a question so
                level += itertools.islice(_parts_of(value), _MOST_PARTS)


def _bytes_of(tensor: Any, torch: Any) -> list[tuple[int, Any]]:
    """They have a version of their own, so autograd does not see them restored."""
    with contextlib.suppress(RuntimeError), torch.inference_mode(False):
        storage = tensor.untyped_storage()  # a sparse tensor, or a wrapper, has none
        if storage.data_ptr():
            empty = torch.empty(0, dtype=torch.uint8, device=storage.device)
            return [(storage.data_ptr(), empty.set_(storage))]
    return []


def _parts_of(value: Any) -> Iterable[object]:
    if isinstance(value, dict):
        return dict.values(value)  # not a lazy one's own, which may import
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, functools.partial):
        return value.func, *value.args, *value.keywords.values()
    if inspect.ismethod(value):
        return value.__self__, value.__func__
    if inspect.isbuiltin(value):
        return [value.__self__]
    if inspect.isfunction(value):
        return _variables_of(value)
    if inspect.ismodule(value) or isinstance(value, type):
        return ()
    parts = list(getattr(value, "__dict__", {}).values())
    torch = sys.modules.get("torch")
    is_leaf = torch and isinstance(value, torch.Tensor) and value.is_leaf
    return [*parts, value.grad] if is_leaf else parts


def _variables_of(function: Any) -> Iterator[object]:
    """Not a library's globals, which are its caches and counters."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            yield cell.cell_contents
    yield from (function.__defaults__, function.__kwdefaults__)
    if users_file(function.__code__.co_filename):
        yield from map(function.__globals__.get, function.__code__.co_names)


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """What the script draws next must not depend on how often a case was called."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if sampler.torch_uses_cuda():
                stack.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state())
        yield
