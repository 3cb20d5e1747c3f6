"""An exception as a stored reason: one line that stands alone, then the user's own frames."""

import contextlib
import importlib
import os
import re
import runpy
import traceback
from pathlib import Path

import asv_runner

_MACHINERY = (
    "<frozen ",
    contextlib.__file__,
    runpy.__file__,
    *(f"{Path(module.__file__ or '').parent}{os.sep}" for module in (importlib, asv_runner)),
    f"{Path(__file__).parents[1]}{os.sep}",
)
_OTHERS = re.compile("_crucible_overlay|/_pytest/|/pluggy/")
_KEPT_FRAMES = 10


def explain(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_MACHINERY) and not _OTHERS.search(frame.filename)
    ]
    headline = f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
    places = [
        f"  {frame.filename}:{frame.lineno} in {frame.name}: {frame.line}"
        for frame in frames[-_KEPT_FRAMES:]
    ]
    return "\n".join([headline, *places])
