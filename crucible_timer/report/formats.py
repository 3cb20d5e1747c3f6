"""Names, values and arrays as the pages write them."""

import base64
import hashlib
import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

# What XML forbids, and half a surrogate pair, which UTF-8 cannot hold.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_moment(date_ms: float) -> str:
    return datetime.fromtimestamp(date_ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def writable(text: str) -> str:
    return _UNWRITABLE.sub("\ufffd", text)


def digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def file_stem(name: str) -> str:
    """Legal everywhere, and distinct even where a file system ignores case."""
    return f"{re.sub('[^A-Za-z0-9_]+', '-', name)[:80].strip('-')}-{digest(name)[:8]}".lstrip("-")


def pack(numbers: ArrayLike) -> str:
    """For `unpack` in the pages' script: far quicker to write than JSON, and smaller."""
    wide = np.ascontiguousarray(numbers, dtype="<f8")
    try:
        with np.errstate(over="raise", under="raise"):
            return "4" + base64.b64encode(wide.astype("<f4").tobytes()).decode()
    except FloatingPointError:
        return "8" + base64.b64encode(wide.tobytes()).decode()
