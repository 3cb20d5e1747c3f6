"""Reading JSON within limits, however it was saved, and writing files atomically."""

import gzip
import json
import os
import secrets
import zlib
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError

MAX_FILE_BYTES = 256 * 2**20  # also once decompressed
MAX_CASES = 100_000  # in one file or one suite


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, *, first_line: bool = False) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM; decompressed if the name ends in .gz."""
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
    """Leave either the old file or the new one, whatever happens meanwhile."""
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
