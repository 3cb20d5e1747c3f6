"""Replacing a site only once the new one is whole."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

# A younger draft may belong to a publish that is still running.
_ABANDONED_AFTER_S = 3600


@contextlib.contextmanager
def staged(folder: Path, merging: Container[str] = ()) -> Iterator[Path]:
    """A draft, whose entries replace those of the same name in `folder` if the block succeeds.

    Whatever else the folder holds, such as a .git or a CNAME, stays. So it does within the
    subfolders that `merging` names.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(".draft-*"):
        if time.time() - leftover.lstat().st_mtime > _ABANDONED_AFTER_S:
            shutil.rmtree(leftover, ignore_errors=True)
    try:
        # Inside the folder, since a rename cannot leave a mounted volume.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
            draft, retired = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            yield draft
            _move_all(list(_moves(folder, draft, retired, merging)))
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _moves(
    folder: Path, draft: Path, retired: Path, merging: Container[str] = ()
) -> Iterator[tuple[Path, Path]]:
    retired.mkdir()
    for entry in draft.iterdir():
        target = folder / entry.name
        if entry.name in merging and target.is_dir() and not target.is_symlink():
            yield from _moves(target, entry, retired / entry.name)
            continue
        if os.path.lexists(target):
            yield target, retired / entry.name
        yield entry, target


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make all of these renames, or none."""
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
