"""How many workers may be alive at once."""

import math
import os
import re
from collections.abc import Iterable, Sequence

from crucible_timer.engine.workers.messages import Footprint
from crucible_timer.errors import CrucibleError
from crucible_timer.sides.side import Side

WORKERS_VARIABLE = "CRUCIBLE_WORKERS"
_MOST_WORKERS = 16
MOST_OF_UNKNOWN_SIZE = 9  # before a survey has shown how much memory each takes
_MEMORY_SHARE = 0.7
# How a process fails for want of something that another one holds.
_CROWDED = re.compile(
    r"out ?of ?memory|MemoryError|ALLOC_FAILED|RESOURCE_EXHAUSTED|SIGKILL|busy|in use"
    r"|FileExistsError|BlockingIOError|EOFError|CUDNN_STATUS|CUBLAS_STATUS|CUPTI",
    re.IGNORECASE,
)


class CrowdedError(Exception):
    """A script ran short of memory or time between its cases, while other workers were alive."""

    def __init__(self, most_workers: int) -> None:
        self.most_workers = most_workers


def most_workers(sides: Sequence[Side]) -> int:
    """How many workers may be alive at once, if memory allows.

    It may be more than there are cores, since they sample one at a time.
    """
    if len(sides) > 1 and not all(side.environment.keeps_sides_apart() for side in sides):
        return 1
    stated = os.environ.get(WORKERS_VARIABLE, "")
    if stated and not (stated.isdecimal() and int(stated)):
        raise CrucibleError(f"{WORKERS_VARIABLE} is {stated!r}, but must be a number from 1 up")
    # A ranking's first two rounds are taken in one pass.
    return int(stated) if stated else min(max(_MOST_WORKERS, 2 * len(sides)), 2 * _MOST_WORKERS)


def workers_that_fit(footprints: Iterable[Footprint], free_host_bytes: int) -> int:
    shares = [
        needed / max(available, 1)
        for one in footprints
        for needed, available in ((one.host_bytes, free_host_bytes), one[1:])
    ]
    return max(int(_MEMORY_SHARE / max([*shares, 1e-9])), 1)


def sounds_crowded(why: str) -> bool:
    return bool(_CROWDED.search(why.partition("\n")[0]))


def timeout_among(timeout_s: float, company: int) -> float:
    """A timeout that allows for workers that get ready together, and so share the cores."""
    return timeout_s * math.ceil(company / len(os.sched_getaffinity(0)))
