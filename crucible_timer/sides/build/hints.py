"""Small files about a build that only save time, so that a damaged one counts as none."""

from pathlib import Path
from typing import TypeVar

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json, write_atomically
from crucible_timer.model.codec import MismatchError, decode, encode

Note = TypeVar("Note")


def read_note(path: Path, shape: type[Note]) -> Note | None:
    try:
        return decode(read_json(path), shape)
    except (CrucibleError, MismatchError):
        return None


def write_note(path: Path, note: object) -> None:
    write_atomically(path, encode(note).encode())
