"""Which Python code is the user's, and how to name a place in it."""

import functools
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

TIMER = "<Timer>"  # the file name of the statements that torch's Timer is given
_LIBRARIES = ("torch", "triton", "numpy", "cupy", "cuda", "jax", "asv_runner", "crucible_timer")
_COMPILER_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")

# The top-level modules of the commit being measured. The worker sets it.
project_modules: frozenset[str] = frozenset()


@functools.cache
def users_file(filename: str) -> str | None:
    """The path from where it is imported. None for Python's, a library's and generated code."""
    path = Path(filename)
    caches = [os.environ[name] for name in _COMPILER_CACHES if os.environ.get(name)]
    if (
        not path.is_absolute()
        or "torchinductor" in filename
        or any(map(path.is_relative_to, caches))
    ):
        return None
    roots = [Path(root) for root in sys.path if root and path.is_relative_to(root)]
    root = max(roots, key=lambda root: len(root.parts), default=path.parent)
    relative = path.relative_to(root)
    module = relative.parts[0].removesuffix(".py")
    is_library = module in _LIBRARIES or path.is_relative_to(Path(__file__).parents[1])
    is_pythons = root == Path(os.__file__).parent or module.startswith("_crucible")
    return None if (is_library or is_pythons) and module not in project_modules else str(relative)


def is_in_project(module: str) -> bool:
    return module.partition(".")[0] in project_modules


def calling_line() -> str:
    """The innermost line of the project, or else of any code of the user's. May be empty."""
    # autograd launches from a thread of its own, while the main one waits in `backward`.
    starts = sys._getframe(), sys._current_frames()[threading.main_thread().ident or 0]
    places = [
        f"{file}:{frame.f_lineno}"
        for start in starts
        for frame in frames_from(start)
        if (file := users_file(frame.f_code.co_filename))
    ]
    in_project = (place for place in places if re.split(r"[/.]", place)[0] in project_modules)
    return next(in_project, places[0] if places else "")


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
