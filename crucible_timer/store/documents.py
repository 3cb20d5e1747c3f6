"""Our own JSON files: each has a format number, and is read through the model's codec."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from crucible_timer.errors import CrucibleError
from crucible_timer.model.codec import decode

Shape = TypeVar("Shape")


def parse_document(document: Any, path: Path, shape: type[Shape], newest: int, cure: str) -> Shape:
    """Decode a file of ours, and refuse one that is damaged or that a later release wrote."""
    found = document.get("format") if isinstance(document, dict) else None
    if type(found) is not int or found < 1:
        raise CrucibleError(f'{path}: has no "format" number, so crucible-timer did not write it')
    if found > newest:
        raise CrucibleError(
            f"{path}: is in format {found}, and this crucible-timer reads up to format {newest}; "
            "upgrade crucible-timer"
        )
    with naming_damage(path, cure):
        return decode(document, shape)


@contextlib.contextmanager
def naming_damage(path: Path, cure: str) -> Iterator[None]:
    """Turn an error in making sense of a file into one that names the file and the cure."""
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise CrucibleError(f"{path}: damaged ({cause:.200}); {cure}") from error
