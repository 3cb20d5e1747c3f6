"""A worker's private view of the files: what it writes goes to scratch, and is read back there.

Code that a worker writes is always private, so no side runs what another has compiled. For the
same reason, binaries that others have left in a cache or a temporary folder are hidden. While a
script runs, all else that it writes is private too, caches aside, so the user's files stay as they
are. This file says where a path leads, and `redirects` makes Python ask it.

The guard loads this file by its path, so it may import only the standard library.
"""

import contextlib
import fcntl
import json
import os
import sys
import time
from collections.abc import Iterable
from typing import Any

FOLDER_VARIABLE = "CRUCIBLE_SCRATCH_DIR"  # the run's, which holds a folder for each worker
WRITABLE_VARIABLE = "CRUCIBLE_WRITABLE"
COMPILED_SUFFIXES = (".so", ".o", ".a", ".dylib", ".cubin", ".fatbin", ".ptx", ".hsaco")
SOURCE_SUFFIXES = (
    *(".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".hip"),
)
# In ~/.cache, these hold downloads or are keyed by content, whatever kind of file is in them.
ALWAYS_SHARED = ("huggingface", "torch", "pip", "uv", "ccache", "sccache")
CACHE_VARIABLES = ("CACHE_DIR", "CACHE_HOME", "CACHE_PATH", "EXTENSIONS_DIR")  # by their ends

_VIEW_VARIABLE = "CRUCIBLE_SCRATCH_VIEW"  # for child processes
_SHARED_VARIABLES = (
    *("TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "CCACHE_DIR", "JAX_COMPILATION_CACHE_DIR"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME"),
    *(FOLDER_VARIABLE, "CRUCIBLE_TUNING_DIR", "CRUCIBLE_LOCK_DIR"),
)
_RESULT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".md", ".html", ".pkl", ".xlsx")
_DEVICES = ("/dev/", "/proc/", "/sys/")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_TAINTED_TIME = 2  # to some tools, 0 means that a file is missing, and Nix dates all files 1

view: "View | None" = None


class SharedBinaryError(ImportError):
    """A binary that another side, or another run, may have made."""


def begin(own: Iterable[str], installed: Iterable[str], started: float, covers_data: bool) -> None:
    """Give this process a view of its own, which starts from the one that it had.

    It writes to `own` folders directly. No binary in those, or in `installed` ones, is hidden.
    """
    global view
    import shutil

    earlier, settings = view, view.settings if view else _usual_settings()
    folder = _new_folder(os.environ[FOLDER_VARIABLE])
    settings = settings | {
        "folder": folder,
        "own": [*settings["own"], *_prefixes(own)],
        "copies": [*settings["copies"], *_prefixes(own if covers_data else ())],
        "installed": [*settings["installed"], *_prefixes(installed)],
        "started": min(started, settings["started"]),
        "covers_data": covers_data,
    }
    view = None
    if earlier and os.path.isdir(earlier.folder):
        ignore = shutil.ignore_patterns("temporary")
        shutil.copytree(earlier.folder, folder, True, ignore, dirs_exist_ok=True)
    view = View(settings)
    # Compilers and other programs work here, and need no redirecting.
    os.environ.update({_VIEW_VARIABLE: json.dumps(settings), "TMPDIR": f"{folder}/temporary"})
    if tempfile := sys.modules.get("tempfile"):
        tempfile.tempdir = None  # type: ignore[attr-defined]


def inherit() -> bool:
    """In a new child process, take the parent's view. Says whether there was one."""
    global view
    if view or _VIEW_VARIABLE not in os.environ:
        return False
    view = View(json.loads(os.environ[_VIEW_VARIABLE]))
    return True


def _new_folder(parent: str) -> str:
    """Make a scratch folder that is locked until this process ends, and remove unlocked ones."""
    import shutil

    os.makedirs(parent, 0o700, exist_ok=True)
    for other in os.scandir(parent):
        with contextlib.suppress(OSError), open(f"{other.path}/temporary/.held", "rb") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(other.path)
    folder = os.path.join(os.path.realpath(parent), os.urandom(4).hex())
    os.makedirs(f"{folder}/temporary")
    fcntl.flock(os.open(f"{folder}/temporary/.new", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
    os.rename(f"{folder}/temporary/.new", f"{folder}/temporary/.held")
    return folder


def _usual_settings() -> dict[str, Any]:
    def listed(*names: str) -> list[str]:
        return [one for name in names for one in os.environ.get(name, "").split(os.pathsep) if one]

    home = os.path.expanduser("~")
    temporary = _prefixes([*_TEMPORARY, *listed("TMPDIR")])
    packages = [one for one in sys.path if one.endswith(("site-packages", "dist-packages"))]
    shared = [f"{home}/.triton", *(f"{home}/.cache/{name}" for name in ALWAYS_SHARED)]
    shared += listed(*_SHARED_VARIABLES, WRITABLE_VARIABLE)
    caches = [f"{home}/.cache", *listed(*(k for k in os.environ if k.endswith(CACHE_VARIABLES)))]
    installed = [sys.prefix, sys.base_prefix, f"{home}/.local", *filter(os.path.isabs, sys.path)]
    installed += listed("PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CONDA_PREFIX")
    return {
        "python": _prefixes(
            filter(None, [os.path.dirname(os.__file__), sys.pycache_prefix, *packages])
        ),
        "own": [*_prefixes(shared), *(f"{one}crucible-" for one in temporary)],
        "copies": [],
        "caches": _prefixes(caches),
        "temporary": [*temporary, *_prefixes(caches)],
        "hidden": [f"{os.path.realpath(home)}/."],
        "installed": [one for one in _prefixes(installed) if one not in temporary],
        "started": float("inf"),
    }


def _prefixes(folders: Iterable[str]) -> list[str]:
    return [f"{os.path.realpath(folder)}/" for folder in folders]


def _real(path: str, follows_links: bool) -> str:
    folder, name = os.path.split(path.rstrip("/"))
    if follows_links or name in ("", ".", ".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder), name)


def _is_compiled(path: str) -> bool:
    return path.endswith(COMPILED_SUFFIXES) or ".so." in os.path.basename(path)


class View:
    """One worker's view of the files.

    Its methods take the paths that `resolve` gives, and must not themselves be redirected.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.folder = settings, settings["folder"]
        self._files, self._removed = f"{self.folder}/files", f"{self.folder}/removed"

    def _is_in(self, kind: str, path: str) -> bool:
        return f"{path}/".startswith(tuple(self.settings[kind]))

    def is_plainly_pythons(self, given: object) -> bool:
        """A short cut for `resolve`, since imports ask about many thousands of files."""
        return isinstance(given, str) and self._is_in("python", given) and ".." not in given

    def resolve(self, given: str, follows_links: bool = True) -> str | None:
        """Find the real path that is meant.

        None if it is used as it is, whatever is done with it.
        """
        path = given if os.path.isabs(given) else os.path.join(os.getcwd(), given)
        plain = os.path.normpath(path)
        if self._is_in("python", plain) or (plain.startswith(_DEVICES) and "/shm/" not in plain):
            return None
        path = _real(path, follows_links)
        if f"{path}/".startswith(f"{self._files}/"):
            path = path.removeprefix(self._files) or "/"
        if self.is_own(path):
            return None
        copy = self.copy_of(path).rstrip("/")
        if os.path.isdir(self._files) and (linked := _real(copy, follows_links)) != copy:
            return self.resolve(linked, follows_links) or linked  # by a link that the worker made
        return path

    def is_own(self, path: str) -> bool:
        if path.endswith(_RESULT_SUFFIXES) and self._is_in("copies", path):
            return False  # a side's workers share its copy, and would write to one file at once
        return self._is_in("own", path) or self._is_in("python", path)

    def copy_of(self, path: str) -> str:
        return self._files + path

    def is_for_builds(self, path: str) -> bool:
        """Whether it is where loaders keep what they compile, and no part of an installation."""
        is_kept_there = self._is_in("temporary", path) or self._is_in("hidden", path)
        return is_kept_there and not self._is_in("installed", path)

    def is_private(self, path: str) -> bool:
        """Whether a write to it goes to scratch."""
        if self.is_own(path):
            return False
        if os.path.isfile(self.copy_of(path)) or self.is_hidden(path):
            return True
        shared = (*self.settings["own"], *self.settings["caches"])
        if not os.path.exists(path) and any(one.startswith(f"{path}/") for one in shared):
            return False  # a folder that is made on the way to one of those
        if self.for_reading(parent := os.path.dirname(path)) != parent:
            return True
        if _is_compiled(path) or path.endswith(SOURCE_SUFFIXES):
            return True
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return False  # a device, a pipe or a socket
        is_data = not self._is_in("caches", path) and not path.startswith(_DEVICES)
        return is_data and self.settings["covers_data"]

    def is_hidden(self, path: str) -> bool:
        """Whether the real file is to count as missing."""
        with contextlib.suppress(FileNotFoundError), open(self._removed, "rb") as file:
            if os.fsencode(f"{path}/").startswith(tuple(file.read().split(b"\0")[:-1])):
                return True
        return self._is_a_stray_binary(path)

    def _is_a_stray_binary(self, path: str) -> bool:
        if not self.is_for_builds(path) or self.is_own(path):
            return False
        if not _is_compiled(path) and not (self._is_in("temporary", path) and _is_a_program(path)):
            return False
        folders = [path.rsplit("/", levels)[0] for levels in (1, 2, 3)]
        return not any(os.path.exists(f"{one}/__init__.py") for one in folders)  # a package's own

    def for_reading(self, path: str) -> str:
        copy = self.copy_of(path)
        is_copied = os.path.lexists(copy) and not (os.path.isdir(copy) and os.path.isdir(path))
        return copy if is_copied or self.is_hidden(path) else path

    def for_writing(self, path: str, keeps_content: bool = True) -> str:
        """Give the path of the file's private copy, which exists if the file does."""
        import shutil

        copy = self.copy_of(path)
        if os.path.isdir(self.for_reading(os.path.dirname(path))):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
        if not os.path.lexists(copy) and os.path.lexists(path) and not self.is_hidden(path):
            if os.path.isdir(path) and not os.path.islink(path):
                os.mkdir(copy)
            elif keeps_content:
                shutil.copy2(path, copy, follow_symlinks=False)
            else:
                open(copy, "wb").close()
        return copy

    def hide(self, path: str) -> None:
        """Make the real file, or all of the real folder, count as missing from now on."""
        if os.path.lexists(path):
            with open(self._removed, "ab") as file:
                file.write(os.fsencode(f"{path}/\0"))

    def entries(self, path: str) -> list[os.DirEntry[str]]:
        """List what a folder holds in this view."""
        place, copy = self.for_reading(path), self.copy_of(path)
        found = {one.name: one for one in os.scandir(place)}
        if place != copy:
            found = {name: one for name, one in found.items() if not self.is_hidden(one.path)}
            for one in os.scandir(copy) if os.path.isdir(copy) else ():
                if not (one.is_dir() and one.name in found):
                    found[one.name] = one
        return list(found.values())

    def for_loading(self, path: str) -> str:
        """As `for_reading`, but raises for a binary that may not be this side's."""
        place = self.for_reading(path)
        if not os.path.isfile(path) or (place != path and os.path.exists(place)):
            return place
        if place == path and _is_compiled(path):
            written = os.path.getmtime(path)
            if self.settings["started"] <= written <= time.time():
                with contextlib.suppress(OSError):  # so that the next run refuses it too
                    os.utime(path, (_TAINTED_TIME, _TAINTED_TIME))
            elif written != _TAINTED_TIME:
                return place
        elif not self._is_a_stray_binary(path):
            return place
        raise SharedBinaryError(
            f"{path} is in a place that all commits share, so it may have been compiled from "
            "another commit, and must not be timed in this one's place. Compile it under "
            "$XDG_CACHE_HOME, which each build has to itself. If it is the same for every commit, "
            f"name its folder in {WRITABLE_VARIABLE}"
        )


def _is_a_program(path: str) -> bool:
    if os.access(path, os.X_OK) and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    return False
