"""The answer: what the timed call returns, and the inputs that it was given."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import itertools
import numbers
import pickle
import random
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from crucible_timer.model.answer import Answer, Array
from crucible_timer.timing import sampler
from crucible_timer.timing.workload import Workload

_SAMPLED, _LAST = 4_093, 256
_STRETCHES = 256
_SLAB_ELEMENTS = 1 << 24  # converted at once
_MOST_ARRAYS, _DEEPEST = 64, 6


def seed_generators() -> None:
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def take_answer(workload: Workload) -> Answer | None:
    """From one more call. None where what it returns cannot be compared."""
    if sampler.torch_uses_cuda():
        from crucible_timer.timing.card_memory import poison_free_blocks

        poison_free_blocks()
    result = workload.call_once()
    sampler.drain()
    outputs = _arrays_in(result, with_numbers=True)
    return Answer(outputs) if outputs or result is None else None


def take_answer_with_inputs(workload: Workload, inputs: object) -> Answer | None:
    """Call it straight after `setup`."""
    generators, before = _generators(), _arrays_in(inputs, with_numbers=False)
    workload.call_once()
    warm = _generators()
    if not (answer := take_answer(workload)):
        return None
    after = _arrays_in(inputs, with_numbers=False)
    # What the call writes to began as garbage. By repr, under which NaN equals itself.
    kept = {name: array for name, array in before.items() if repr(array) == repr(after.get(name))}
    dtypes = frozenset(array.dtype for array in before.values())
    return Answer(answer.outputs, kept, dtypes, generators, is_random=_generators() != warm)


def _generators() -> str:
    states: list[object] = [random.getstate()]
    if numpy := sys.modules.get("numpy"):
        states.append(numpy.random.get_state())
    if torch := sys.modules.get("torch"):
        states.append(torch.get_rng_state().tolist())
        if sampler.torch_uses_cuda():
            states.append(torch.cuda.get_rng_state().tolist())
    return hashlib.sha256(pickle.dumps(states)).hexdigest()


def _arrays_in(root: object, with_numbers: bool) -> dict[str, Array]:
    found: dict[str, Array] = {}

    def search(value: Any, place: str, depth: int) -> None:
        if len(found) >= _MOST_ARRAYS or depth > _DEEPEST:
            return
        if isinstance(value, numbers.Real) and not hasattr(value, "dtype"):
            if with_numbers:
                dtype = "float32" if isinstance(value, float) else "int"  # it may be a tensor's
                with contextlib.suppress(OverflowError):
                    found[place] = Array((), dtype, (float(value),))
        elif hasattr(value, "dtype") and hasattr(value, "reshape") and not isinstance(value, type):
            with contextlib.suppress(Exception):  # such as sparse tensors, and arrays of text
                found[place] = _summary(value)
        else:
            for key, part in itertools.islice(_parts_of(value), _MOST_ARRAYS):
                search(part, f"{place}[{key!r}]", depth + 1)

    search(root, "", 0)
    return found


def _parts_of(value: Any) -> Iterable[tuple[object, object]]:
    if isinstance(value, Mapping):
        return ((key, part) for key, part in value.items() if isinstance(key, str | int))
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, functools.partial):
        return enumerate([value.func, value.args, value.keywords])
    if inspect.isfunction(value):
        with contextlib.suppress(ValueError):
            return inspect.getclosurevars(value).nonlocals.items()
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.nn.Module):
        return value.state_dict().items()
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return getattr(value, "__dict__", {}).items() if is_record else ()


def _summary(array: Any) -> Array:
    """With what torch, NumPy, CuPy and JAX have in common."""
    flat = (array.detach() if hasattr(array, "detach") else array).reshape(-1)
    shape, dtype, count = tuple(array.shape), str(array.dtype).removeprefix("torch."), len(flat)
    if count <= _SAMPLED + _LAST:
        return Array(shape, dtype, tuple(_real(flat).tolist()))
    # An odd stride meets every column of a matrix whose width is a power of two.
    elements = _real(flat[:: count // _SAMPLED | 1]).tolist() + _real(flat[-_LAST:]).tolist()
    length = -(-count // _STRETCHES)
    stretches = flat[: count // length * length].reshape(-1, length)
    rows = max(_SLAB_ELEMENTS // length, 1)
    magnitudes = abs(_real(flat[-length:])).mean().reshape(1).tolist()
    for first in range(0, len(stretches), rows):
        magnitudes += abs(_real(stretches[first : first + rows])).mean(1).tolist()
    return Array(shape, dtype, tuple(elements), tuple(magnitudes))


def _real(array: Any) -> Any:
    if "complex" in str(array.dtype):
        array = array.real + array.imag
    return array.double() if hasattr(array, "double") else array.astype(float)
