"""The folder in the user's cache that holds what we keep for each repository."""

import contextlib
import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from crucible_timer.errors import CrucibleError
from crucible_timer.files import remove_path

VARIABLE = "CRUCIBLE_HOME"
DAY_S = 24 * 3600
_KEPT_S = 30 * DAY_S
_LAST_USE = "crucible-last-use"  # a file that is locked during a run, and names the repository
_held: dict[Path, IO[bytes]] = {}


def cache_home() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "crucible-timer")
    return Path(os.environ.get(VARIABLE) or usual).absolute()


def cache_of(root: Path) -> Path:
    """Name a repository's folder in the cache.

    `root` is the real path of the repository's working tree.
    """
    name = re.sub(r"[^\w-]", "_", root.name, flags=re.ASCII)[:40]
    return cache_home() / f"{name}-{hashlib.sha256(bytes(root)).hexdigest()[:12]}"


def object_store(root: Path) -> Path:
    """Where the git objects of the working tree's snapshots go."""
    return cache_of(root) / "objects"


def open_cache(root: Path) -> Path:
    """Make the repository's folder, and keep it from being removed while this process lives."""
    try:
        cache_home().mkdir(0o700, parents=True, exist_ok=True)
        cache_of(root).mkdir(0o700, exist_ok=True)  # untracked files may hold secrets
        mark_in_use(cache_of(root), root)
    except OSError as error:
        raise CrucibleError(
            f"cannot use the cache {cache_home()}: {error.strerror}; "
            f"set {VARIABLE} to a folder that you can write to"
        ) from error
    return cache_of(root)


def mark_in_use(folder: Path, root: Path) -> None:
    """Lock the folder until this process ends, and remove its neighbours that nobody uses."""
    mark = folder / _LAST_USE
    if folder in _held and mark.exists():
        return
    if removed := _held.pop(folder, None):
        removed.close()
    _held[folder] = file = mark.open("w+b", buffering=0)
    fcntl.lockf(file, fcntl.LOCK_SH)
    file.write(bytes(root))
    for other in set(marked_in(folder.parent)) - _held.keys():
        with contextlib.suppress(OSError, CrucibleError):
            is_gone = not Path(os.fsdecode((other / _LAST_USE).read_bytes())).exists()
            if time.time() - (other / _LAST_USE).stat().st_mtime > (DAY_S if is_gone else _KEPT_S):
                with unused(other):
                    remove_path(other)


def marked_in(parent: Path) -> list[Path]:
    return [mark.parent for mark in parent.glob(f"*/{_LAST_USE}")]


@contextlib.contextmanager
def unused(folder: Path) -> Iterator[None]:
    """Raise if another process is using the marked folder."""
    with (folder / _LAST_USE).open("r+b") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise CrucibleError(f"a run is using {folder}; try again when it has ended") from None
        yield
