"""Giving each fork a heap layout of its own.

Where arrays and objects lie moves a time on the host by several percent. Forks of one server would
all have one layout, and the sides would then differ by the same amount in every round.
"""

import os
import random

_SMALL_SIZES = range(16, 512, 16)  # Python's own allocator serves these, and malloc the rest
_MOST_SMALL, _LARGE_COUNT, _LARGEST_BYTES = 256, 48, 2**17

_padding: list[object] = []


def shuffle_heap() -> None:
    chance = random.Random(os.urandom(8))
    sizes = [size for size in _SMALL_SIZES for _ in range(chance.randrange(_MOST_SMALL))]
    sizes += [int(_LARGEST_BYTES ** chance.uniform(0.55, 1)) for _ in range(_LARGE_COUNT)]
    blocks = [bytes(size) for size in sizes]
    _padding.extend(chance.sample(blocks, len(blocks) // 2))  # the rest leave holes
