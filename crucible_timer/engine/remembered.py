"""The libraries that a suite imported last time, so that a server can start on them at once."""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text, write_atomically

_FILE = "suite-imports.txt"


def recall(folder: Path, sources: Iterable[Path]) -> tuple[str, ...]:
    """Nothing once the suite has been edited, as it may import less."""
    with contextlib.suppress(CrucibleError):
        digest, *modules = read_text(folder / _FILE).split("\n")
        if digest == _digest(sources):
            return tuple(modules)
    return ()


def remember(folder: Path, sources: Sequence[Path], modules: tuple[str, ...]) -> None:
    if modules and modules != recall(folder, sources):
        with contextlib.suppress(CrucibleError, OSError):  # it only saves time
            write_atomically(folder / _FILE, "\n".join([_digest(sources), *modules]).encode())


def _digest(sources: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
