"""Giving both sides one choice for a kernel that torch.compile made alike for both."""

from collections.abc import Sequence
from pathlib import Path

from crucible_timer.engine.measurement import Measurement
from crucible_timer.files import write_atomically


def share_inductor_choices(sides: Sequence[Measurement]) -> None:
    """Each has a cache of its own, in which a choice's file is named after the kernel's source."""
    named = [
        one.side.install().environ.get("TORCHINDUCTOR_CACHE_DIR") for one in sides if _can_ask(one)
    ]
    folders = [Path(folder) for folder in dict.fromkeys(named) if folder]
    for other in folders[1:]:
        for file in other.glob("*/*.best_config"):
            twin = folders[0] / file.relative_to(other)
            if twin.exists() and (choice := twin.read_bytes()) != file.read_bytes():
                write_atomically(file, choice)


def _can_ask(side: Measurement) -> bool:
    """Another kind of environment would install the commit anew."""
    return side.is_built and side.side.environment.keeps_libraries
