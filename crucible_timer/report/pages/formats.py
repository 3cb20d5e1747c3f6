"""Names, values and arrays as the pages write them."""

import base64
import hashlib
import re
import zlib
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike, NDArray

# What XML forbids, and half a surrogate pair, which UTF-8 cannot hold.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_moment(date_ms: float) -> str:
    return datetime.fromtimestamp(date_ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def writable(text: str) -> str:
    return _UNWRITABLE.sub("\ufffd", text)


def digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def file_stem(name: str) -> str:
    """A file name that is legal everywhere, and distinct even where a file system ignores case."""
    return f"{re.sub('[^A-Za-z0-9_]+', '-', name)[:80].strip('-')}-{digest(name)[:8]}".lstrip("-")


def coarsen(numbers: ArrayLike) -> NDArray[np.float64]:
    """Round to 16 bits, more than a chart shows. `pack` then stores a byte less for each."""
    fractions, exponents = np.frexp(np.asarray(numbers, float))
    return np.ldexp(np.round(fractions * 2**16), exponents - 16)


def pack(numbers: ArrayLike) -> str:
    """Compress numbers for `unpack` in the pages' script. JSON is far slower, and far larger."""
    wide = np.ascontiguousarray(numbers, dtype="<f8").ravel()
    try:
        with np.errstate(over="raise", under="raise"):
            floats = wide.astype("<f4")
    except FloatingPointError:
        floats = wide
    # The numbers' leading bytes are much alike, and compress well once they stand together.
    by_significance = floats.view(np.uint8).reshape(-1, floats.itemsize).T.tobytes()
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    packed = packer.compress(by_significance) + packer.flush()
    return f"{floats.itemsize}{base64.b64encode(packed).decode()}"
