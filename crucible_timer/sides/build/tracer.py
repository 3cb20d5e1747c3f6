"""Notes what every Python of a build does with the sources.

It is copied into each overlay, so it may import only the standard library.
"""

# pathlib would slow every start of that Python.
# ruff: noqa: PTH119
import json
import os
import sys
from types import FrameType
from typing import Any

MODULE = "_crucible_tracer"
VARIABLE = "CRUCIBLE_BUILD_TRACE"  # the sources' folder and the file to write to, as JSON
READ, COPIED, RAN = "read", "copied", "ran"

# The functions by which build backends put a file into a wheel, and look no further at it.
_COPIERS = (
    ("distutils/file_util.py", ("copy_file", "_copy_file_contents")),
    ("wheel/wheelfile.py", ("write",)),
    ("hatchling/builders/wheel.py", ("add_file",)),
    ("flit_core/wheel.py", ("_add_file",)),
    ("poetry/core/masonry/builders/wheel.py", ("_add_file",)),
    ("pdm/backend/wheel.py", ("_add_file_to_zip",)),
)
_HARMLESS_PROGRAMS = ("git", "uname")


def start() -> None:
    root, log = json.loads(os.environ[VARIABLE])
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)

    def note(kind: str, text: str) -> None:
        os.write(descriptor, os.fsencode(f"{kind} {text}\0"))

    def note_file(kind: str, name: Any) -> None:
        if isinstance(name, str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(name))
            if path.startswith(root + os.sep):
                note(kind, path[len(root) + 1 :])

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & os.O_WRONLY:
            note_file(COPIED if _is_copying(sys._getframe().f_back) else READ, arguments[0])
        elif event in ("os.link", "os.rename", "os.symlink"):
            note_file(READ, arguments[0])
        elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
            words = list(map(os.fsdecode, arguments[1]))
            if not words or os.path.basename(words[0]) not in _HARMLESS_PROGRAMS:
                note(RAN, " ".join(words))
        elif event == "os.system":
            note(RAN, os.fsdecode(arguments[0]))

    sys.addaudithook(hook)


def _is_copying(frame: FrameType | None) -> bool:
    """Whether a build backend is copying the file into a wheel.

    It goes by the first caller outside the standard library and the guard's wrappers.
    """
    while frame and _only_passes_on(frame) and not _is_copier(frame):
        frame = frame.f_back
    return bool(frame and _is_copier(frame))


def _only_passes_on(frame: FrameType) -> bool:
    # To the standard library, an import is one more open, but the module is then run.
    name = frame.f_globals.get("__name__", "")
    is_standard = name.partition(".")[0] in sys.stdlib_module_names and "importlib" not in name
    return is_standard or name == "_crucible_redirects"


def _is_copier(frame: FrameType) -> bool:
    code = frame.f_code
    return any(code.co_filename.endswith(file) and code.co_name in some for file, some in _COPIERS)
