"""Reading JSON within limits, writing files atomically, and temporary folders."""

import contextlib
import fcntl
import gzip
import json
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError

MAX_FILE_BYTES = 256 * 2**20  # also once decompressed
MAX_CASES = 100_000  # in one file or one suite
_TEMPORARY, _HELD = "crucible-", ".held"  # a temporary folder's prefix, and its lock file's suffix


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, *, first_line: bool = False) -> str:
    """Read a file of UTF-8, UTF-16 or UTF-32, and decompress it if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.readline(max_bytes + 1) if first_line else file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CrucibleError(f"{path}: cannot be read: {cause}") from error
    if len(data) > max_bytes:
        raise CrucibleError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise CrucibleError(
            f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from error


def read_json(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Any:
    text = read_text(path, max_bytes)
    try:
        return json.loads(text)
    except RecursionError as error:
        raise CrucibleError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise CrucibleError(f"{path}: not valid JSON: {error}") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that it is either the old one or the new one, whatever happens meanwhile."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise CrucibleError(
            f"{path}: cannot be written: {error.strerror}. What it held before is unchanged"
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def remove_path(path: Path) -> None:
    """Remove a file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_output(path: Path) -> None:
    """Remove the file that `write_atomically` would replace, unless it stands for a stream."""
    if path.is_file() and not re.fullmatch(r"/dev/std\w+|/(dev|proc/\w+)/fd/\d+", str(path)):
        path.resolve().unlink()


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make an empty, private folder in `parent` or the system's, and remove it after the block.

    If this process is killed, the next call with the same parent removes it, once every fork of
    this process has ended too.
    """
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_folders(parent)
    while True:
        descriptor, name = tempfile.mkstemp(_HELD, _TEMPORARY, parent)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if (lock := Path(name)).exists():
            break
        os.close(descriptor)  # another run swept it up before it was locked
    maker = os.getpid()
    try:
        lock.with_suffix("").mkdir(0o700)
        yield lock.with_suffix("")
    finally:
        if os.getpid() == maker:
            _remove_temporary(lock)
        os.close(descriptor)


def remove_abandoned_folders(parent: Path) -> None:
    """Remove this user's temporary folders whose runs were killed."""
    for lock in parent.glob(f"{_TEMPORARY}*{_HELD}"):
        with contextlib.suppress(OSError):  # it is in use, or gone
            if lock.lstat().st_uid == os.getuid():
                with lock.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove_temporary(lock)


def _remove_temporary(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    if not lock.with_suffix("").exists():  # or else a later run tries again
        lock.unlink(missing_ok=True)
