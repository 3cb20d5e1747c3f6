"""The random generators of Python, NumPy and torch."""

import contextlib
import functools
import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.on_import import on_import

_entropy = random.Random(0)


def seed_generators(seed: int = 0) -> None:
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        seed_numpy(numpy_random, seed)
    if (torch := sys.modules.get("torch")) and runtime.torch_uses_cuda():
        # `manual_seed` also formats the stack for each other kind of device, which is slow.
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
    elif torch:
        torch.manual_seed(seed)


def seed_on_import() -> None:
    """Seed NumPy and torch when they are imported, or they would seed themselves."""
    on_import("numpy.random", seed_numpy)
    on_import("torch", lambda module: module.manual_seed(0))


def seed_numpy(numpy_random: Any, seed: int = 0) -> None:
    """Seed NumPy, and the generators that it makes from now on without a seed."""
    numpy_random.seed(seed)
    _entropy.seed(seed)
    numpy_random.bit_generator.randbits = _entropy.getrandbits


def generators_digest() -> str:
    states = [get() for get, _ in _generators()]
    plain = [state.tolist() if hasattr(state, "tolist") else state for state in states]
    return hashlib.sha256(pickle.dumps(plain)).hexdigest()


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Put the generators back after the block.

    What a script draws next must not depend on how often a case was called.
    """
    restores = [functools.partial(set_state, get()) for get, set_state in _generators()]
    try:
        yield
    finally:
        for restore in restores:
            restore()


def _generators() -> Iterator[tuple[Callable[[], Any], Callable[[Any], object]]]:
    yield random.getstate, random.setstate
    yield _entropy.getstate, _entropy.setstate
    if numpy_random := sys.modules.get("numpy.random"):
        yield numpy_random.get_state, numpy_random.set_state
    if torch := sys.modules.get("torch"):
        yield torch.get_rng_state, torch.set_rng_state
        if runtime.torch_uses_cuda():
            yield torch.cuda.get_rng_state, torch.cuda.set_rng_state
