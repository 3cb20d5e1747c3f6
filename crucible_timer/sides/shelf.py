"""Folders that are slow to make, so the last few are kept. One that is in use is never removed."""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from filelock import FileLock

STAMP = ".built"  # the suffix of the file beside a folder that says that it is complete
_KEPT = 8
_in_use: dict[Path, IO[bytes]] = {}


def hashed(*parts: object) -> str:
    """A folder's name, from all that decides what it holds."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def hold(stamp: Path) -> IO[bytes]:
    """Until the file is closed, no run removes the stamp's folder."""
    stamp.touch()
    held = stamp.open("rb")
    fcntl.flock(held, fcntl.LOCK_SH)
    return held


def newest_first(shelf: Path) -> list[Path]:
    return sorted(shelf.glob(f"*{STAMP}"), key=lambda stamp: -stamp.stat().st_mtime)


def withdraw(stamp: Path) -> bool:
    """Remove the stamp, unless a run holds it."""
    with stamp.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        stamp.unlink()
    return True


def take(folder: Path, fill: Callable[[], None]) -> None:
    """Have `fill` make the folder if need be, and hold it until this process ends."""
    stamp = folder.with_suffix(STAMP)
    with _lock(folder.parent):
        try:
            if not (stamp.exists() and folder.is_dir()):
                stamp.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill()
            _in_use[stamp] = hold(stamp)
            for old in newest_first(folder.parent)[_KEPT:]:
                withdraw(old)
        finally:
            _sweep(folder.parent)


def discard(folder: Path) -> None:
    """Remove it, unless another run holds it too."""
    with _lock(folder.parent):
        if held := _in_use.pop(folder.with_suffix(STAMP), None):
            held.close()
            withdraw(folder.with_suffix(STAMP))
        _sweep(folder.parent)


def _sweep(shelf: Path) -> None:
    """Whatever has no stamp is withdrawn, or was left by a run that failed or was killed."""
    for folder in shelf.iterdir():
        if folder.is_dir() and not folder.with_suffix(STAMP).exists():
            shutil.rmtree(folder, ignore_errors=True)


def _lock(shelf: Path) -> FileLock:
    shelf.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{shelf}.lock")
