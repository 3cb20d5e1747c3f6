"""The model to and from JSON. Workers lack msgspec, so only the host imports this."""

import json
import re
from typing import Any, TypeVar

import msgspec

Shape = TypeVar("Shape")

_ERROR = re.compile(r"(?P<what>.*?)(?: - at `\$\.?(?P<where>.*)`)?", re.DOTALL)


class MismatchError(ValueError):
    """A document is not of the shape asked for. The message quotes none of its values."""


def decode(document: Any, shape: type[Shape]) -> Shape:
    """Check parsed JSON against a type, and build it. Unknown keys are ignored."""
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise MismatchError(_describe(str(error))) from error
    except UnicodeError as error:
        raise MismatchError("a name or a code is not valid Unicode") from error


def to_document(value: Any) -> Any:
    return msgspec.to_builtins(value)


def encode(value: Any, indent: int | None = None) -> str:
    """Strict JSON in ASCII, which can also hold a file name that is not valid Unicode."""
    separators = None if indent else (",", ":")
    return json.dumps(
        value, default=to_document, indent=indent, separators=separators, allow_nan=False
    )


def _describe(message: str) -> str:
    found = _ERROR.fullmatch(message)
    assert found
    what, where = found["what"], found["where"] or "the document"
    # A CI log may obey what it prints, and the file may come from a stranger.
    if what.startswith("Invalid enum value"):
        return f"{where} must be one of the known codes"
    if what.startswith("Expected "):
        return f"{where} must be {what.removeprefix('Expected ')}"
    return f"{where}: {what}" if found["where"] else what
