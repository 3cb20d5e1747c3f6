"""Giving both sides one choice for a kernel that torch.compile made alike for both."""

from collections.abc import Iterable
from pathlib import Path

from crucible_timer.files import write_atomically
from crucible_timer.model.environment import Site


def share_inductor_choices(sites: Iterable[Site]) -> None:
    """Copy inductor's tuning choices between the sides.

    Each has a cache of its own, in which a choice's file is named after the kernel's source.
    """
    named = (site.environ.get("TORCHINDUCTOR_CACHE_DIR") for site in sites)
    folders = [Path(folder) for folder in dict.fromkeys(named) if folder]
    for other in folders[1:]:
        for file in other.glob("*/*.best_config"):
            twin = folders[0] / file.relative_to(other)
            if twin.exists() and (choice := twin.read_bytes()) != file.read_bytes():
                write_atomically(file, choice)
