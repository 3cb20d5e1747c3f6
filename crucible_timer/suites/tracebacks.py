"""An exception as a stored reason: one line that stands alone, then the user's own frames."""

import contextlib
import importlib
import os
import re
import runpy
import traceback
from pathlib import Path

import asv_runner

from crucible_timer.redaction import redact, secrets_among
from crucible_timer.suites.copies import without_roots

_MACHINERY = (
    "<frozen ",
    contextlib.__file__,
    runpy.__file__,
    *(f"{Path(module.__file__ or '').parent}{os.sep}" for module in (importlib, asv_runner)),
    f"{Path(__file__).parents[1]}{os.sep}",
)
_OTHERS = re.compile("_crucible_overlay|/_pytest/|/pluggy/")
_KEPT_FRAMES = 10
_PLACE = re.compile(r"^  .+:\d+ in (\S+: .*)", re.MULTILINE)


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
    variables = (
        item
        for frame, _ in traceback.walk_tb(error.__traceback__)
        for item in frame.f_locals.items()
    )
    return redact(without_roots("\n".join([headline, *places])), secrets_among(variables))


def kind_of(why: str) -> tuple[str, ...]:
    """Reduce a reason to its exception and statement, which outlast an edit elsewhere."""
    return why.partition("\n")[0].partition(":")[0], *_PLACE.findall(why)[-1:]
