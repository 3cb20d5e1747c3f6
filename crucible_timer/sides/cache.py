"""The cache for folders that are slow to make: builds, build tools, layers, venvs and copies.

Each entry is a folder and a lock file beside it. A process that fills or removes the folder locks
that file exclusively, and one that uses the folder holds a shared lock. The file is empty until
the folder is complete, and its time is that of the last use.

Workers import this, so it needs only the standard library.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from crucible_timer.files import remove_path

DEFAULT_SIZE = 8
_RETRY_S = 0.01
_held = OrderedDict[Path, IO[bytes]]()  # this process's folders with their locks, in order of use


def hashed(*parts: object) -> str:
    """Make an entry's key from all that decides what it holds."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class FolderCache:
    """Keeps the `size` folders that were used last, and any other that some process holds."""

    root: Path
    size: int = DEFAULT_SIZE

    def take(
        self,
        key: str,
        fill: Callable[[Path], object],
        reset: Callable[[Path], bool] = lambda _: True,
    ) -> Path:
        """Return the key's folder, and hold it until it is released or this process ends.

        `fill` is given an empty folder if there is no complete one. `reset` is given a complete
        one that no process holds, and returns False to have it filled afresh.
        """
        folder = self.root / key
        if not self.holds(key):
            lock = self._open(folder, fill, reset)
            _release(folder)  # another thread may have taken it meanwhile
            _held[folder] = lock
        _held.move_to_end(folder)
        return folder

    def holds(self, key: str) -> bool:
        """Whether this process holds the key's folder."""
        lock = _held.get(self.root / key)
        return bool(lock and _is_in_place(lock))

    def release(self, keep: int = 0) -> None:
        """Let go of this cache's folders, except for the `keep` that this process took last."""
        for folder in [one for one in list(_held) if one.parent == self.root][::-1][keep:]:
            _release(folder)

    def discard(self, key: str) -> None:
        """Remove the key's folder, unless another process holds it."""
        _release(self.root / key)
        _remove_if_unused(self.root / key)

    def folders(self) -> list[Path]:
        """List the entries, the last used first. Those that are not complete come last."""
        keys = {path.name.partition(".")[0] for path in self.root.glob("[!.]*")}
        return sorted((self.root / key for key in keys), key=_last_use, reverse=True)

    def _open(
        self, folder: Path, fill: Callable[[Path], object], reset: Callable[[Path], bool]
    ) -> IO[bytes]:
        while True:
            self.root.mkdir(parents=True, exist_ok=True)
            with contextlib.ExitStack() as on_failure:
                lock = on_failure.enter_context(_lock_file(folder).open("a+b", buffering=0))
                is_alone = _lock_exclusively(lock)
                if not is_alone:
                    fcntl.flock(lock, fcntl.LOCK_SH)  # waits for whoever fills or removes it
                if _is_in_place(lock) and (is_alone or _last_use(folder)):
                    if is_alone and not (_last_use(folder) and folder.is_dir() and reset(folder)):
                        self._fill(folder, lock, fill)
                    os.utime(lock.name)
                    fcntl.flock(lock, fcntl.LOCK_SH)
                    on_failure.pop_all()
                    return lock
            time.sleep(_RETRY_S)  # it was removed meanwhile, or its `fill` failed

    def _fill(self, folder: Path, lock: IO[bytes], fill: Callable[[Path], object]) -> None:
        lock.truncate(0)
        remove_path(folder)
        folder.mkdir()
        try:
            fill(folder)
        except BaseException:
            _remove(folder)
            raise
        lock.write(b"complete\n")
        for rank, other in enumerate(self.folders()):
            if other != folder and (rank >= self.size or not _last_use(other)):
                _remove_if_unused(other)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _last_use(folder: Path) -> int:
    """The time in nanoseconds, or 0 if the folder is not complete."""
    try:
        status = _lock_file(folder).stat()
    except FileNotFoundError:
        return 0
    return status.st_mtime_ns if status.st_size else 0


def _lock_exclusively(lock: IO[bytes]) -> bool:
    """Take the lock if no other process has it, and return whether that worked."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_in_place(lock: IO[bytes]) -> bool:
    """Whether the open file is still the entry's lock file, and has not been removed."""
    try:
        return os.path.samestat(os.fstat(lock.fileno()), Path(lock.name).stat())
    except FileNotFoundError:
        return False


def _release(folder: Path) -> None:
    if lock := _held.pop(folder, None):
        lock.close()


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError), _lock_file(folder).open("a+b") as lock:
        if _lock_exclusively(lock) and _is_in_place(lock):
            lock.truncate(0)  # in case this process is killed halfway
            _remove(folder)


def _remove(folder: Path) -> None:
    """Remove all that has the entry's name, and its lock file last."""
    for path in {folder, *folder.parent.glob(f"{folder.name}.*")} - {_lock_file(folder)}:
        remove_path(path)
    _lock_file(folder).unlink(missing_ok=True)
