"""A machine's records, each kept once under its hash, however many commits share it."""

import gzip
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.files import read_json, write_atomically
from crucible_timer.model.codec import encode
from crucible_timer.model.record import Record
from crucible_timer.store.documents import parse_document

FORMAT = 1
FOLDER = "records"


@dataclass(frozen=True)
class _File:
    format: int
    record: Record


def write_record(machine_dir: Path, record: Record) -> str:
    """Store a record unless it is there already, and return its name."""
    text = encode(_File(FORMAT, record)).encode()
    name = hashlib.sha256(text).hexdigest()[:24]
    if not _path(machine_dir, name).exists():
        write_atomically(_path(machine_dir, name), gzip.compress(text, mtime=0))
    return name


def read_record(machine_dir: Path, name: str) -> Record | None:
    """Read a record. If its file is gone this gives None, and the result stands without causes."""
    path = _path(machine_dir, name)
    if not (re.fullmatch("[0-9a-f]{24}", name) and path.exists()):
        return None
    return parse_document(read_json(path), path, _File, FORMAT, "delete it").record


def _path(machine_dir: Path, name: str) -> Path:
    return machine_dir / FOLDER / f"{name}.json.gz"
