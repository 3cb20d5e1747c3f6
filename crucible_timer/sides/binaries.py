"""Copied into each overlay beside the guard, to keep one side from loading another's binary.

A loader that rebuilds by file time, into a place that no variable moves, would find the other
side's binary up to date. So a binary that a run makes in such a place is dated 1970 as it is
loaded, and the next process compiles its own. It may import only the standard library.
"""

# pathlib would slow every start of that Python.
# ruff: noqa: PTH105, PTH107, PTH110, PTH118, PTH120, PTH122, PTH123, PTH204, PTH208
import contextlib
import fcntl
import os
from typing import Any

MODULE = "_crucible_binaries"
EXTENSIONS = "torch_extensions"
COMPILED_SUFFIXES = (".so", ".o", ".a", ".dylib", ".cubin", ".fatbin", ".ptx", ".hsaco")

_run: dict[str, Any] = {}


def activate(caches: str, ledger: str, started: float) -> None:
    """`ledger` lists the shared binaries, which the user too may have rebuilt since."""
    _run.update(caches=caches, ledger=ledger, started=started)
    for path in listed_in(ledger):
        _backdate(path)
    # Held until this process ends, however it ends.
    users = os.open(os.path.join(caches, "users"), os.O_RDWR | os.O_CREAT)
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_locks(caches)
    fcntl.flock(users, fcntl.LOCK_SH)


def remove_locks(caches: str) -> None:
    """torch would wait for ever on a killed process's lock. Nobody may be using `caches`."""
    extensions = os.path.join(caches, EXTENSIONS)
    for name in os.listdir(extensions) if os.path.exists(extensions) else ():
        with contextlib.suppress(OSError):
            os.remove(os.path.join(extensions, name, "lock"))


def note_use(path: str) -> None:
    """Call it with each binary that is about to be loaded or run."""
    if not _run or not _is_new(path):
        return
    path = os.path.realpath(path)
    # The build's folders, whose names begin alike, and Triton's cache, which is keyed by content.
    own = os.path.splitext(_run["caches"])[0], os.environ.get("TRITON_CACHE_DIR") or _run["caches"]
    if path.startswith(tuple(map(os.path.realpath, own))):
        return
    # Its object files too, or `make` would only link the other side's again.
    folder = os.path.dirname(path)
    objects = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".o")]
    made = {path, *filter(_is_new, objects)}
    for one in made:
        _backdate(one)
    kept = made | set(filter(os.path.exists, listed_in(_run["ledger"])))
    with open(draft := f"{_run['ledger']}.{os.getpid()}", "wb") as file:
        file.write(b"\0".join(map(os.fsencode, kept)))
    os.replace(draft, _run["ledger"])


def _is_new(path: str) -> bool:
    return os.path.exists(path) and os.path.getmtime(path) >= _run["started"]


def listed_in(ledger: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError), open(ledger, "rb") as file:
        return os.fsdecode(file.read()).split("\0")
    return []


def _backdate(path: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(path, (1, 1))  # to some tools, 0 means that the file is missing
