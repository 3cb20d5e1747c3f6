"""The overlay's built commits, and how long a build is kept."""

import importlib.machinery
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock

from crucible_timer.files import remove_path, write_atomically
from crucible_timer.sides.build.hints import read_note, write_note
from crucible_timer.sides.build.patching import Manifest
from crucible_timer.sides.build.unbuilt import Unbuilt
from crucible_timer.sides.shelf import hold, newest_first, withdraw

SCRIPTS, _CACHES = ".bin", ".cache"  # the suffixes of the folders beside a build
CHECKOUT, MADE = ".tree", ".made"  # where --build ran, and the list of what it wrote there
LINKS, _MANIFEST = ".links", ".files"
KEPT_AT_LEAST = 8
# Open files that lock the builds this process used last, so that no other run removes them.
_in_use: dict[Path, IO[bytes]] = {}
_most_in_use = KEPT_AT_LEAST


def hold_at_least(count: int) -> None:
    """For a measurement of that many sides, none of whose builds may go while it runs."""
    global _most_in_use
    _most_in_use = max(_most_in_use, count)


@dataclass(frozen=True)
class Target:
    paths: tuple[Path, ...]  # to put on sys.path
    modules: frozenset[str]
    distributions: tuple[str, ...]
    unbuilt: Unbuilt
    scripts: Path
    caches: Path

    @property
    def folder(self) -> Path:
        return self.paths[0]

    def made_in_place(self) -> dict[str, str]:
        """Where each file is that --build has written, by its path in the repository."""
        listed, checkout = self.folder.with_suffix(MADE), self.folder.with_suffix(CHECKOUT)
        names = json.loads(listed.read_bytes()) if listed.exists() else []
        return {name: str(checkout / name) for name in names}

    @classmethod
    def at(cls, folder: Path) -> "Target":
        distributions = tuple(path.name.partition("-")[0] for path in folder.glob("*.dist-info"))
        has_src = not distributions and (folder / "src").is_dir()
        paths = (folder, folder / "src") if has_src else (folder,)
        suffixes = tuple(importlib.machinery.all_suffixes())
        modules = {
            child.name.partition(".")[0]
            for path in paths
            for child in path.iterdir()
            if child.name.endswith(suffixes) or (child / "__init__.py").is_file()
        }
        unbuilt = Unbuilt(**json.loads(folder.with_suffix(".built").read_bytes()))
        own = folder.with_suffix(SCRIPTS), folder.with_suffix(_CACHES)
        return cls(
            paths, frozenset(modules - sys.stdlib_module_names), distributions, unbuilt, *own
        )


class Targets:
    """`add` needs a lock of the caller's, which keeps others from adding the same build."""

    def __init__(self, folder: Path, size: int, lock: Callable[[], FileLock]) -> None:
        self._folder, self._size, self._lock = folder, max(size, KEPT_AT_LEAST), lock

    def is_held(self, key: str) -> bool:
        """Whether this process is already using the build. It then counts as the last used."""
        if held := _in_use.pop(stamp := self._folder / f"{key}.built", None):
            _in_use[stamp] = held
        return bool(held)

    def get(self, key: str) -> Target | None:
        with self._lock():
            return self._hold(key)

    def manifests(self) -> Iterator[tuple[Path, Manifest]]:
        """Of the builds that have one, the last used first."""
        with self._lock():
            stamps = newest_first(self._folder)
        for stamp in stamps:
            if manifest := read_note(stamp.with_suffix(_MANIFEST), Manifest):
                yield stamp.with_suffix(""), manifest

    def _hold(self, key: str) -> Target | None:
        stamp = self._folder / f"{key}.built"
        if not stamp.exists():
            return None
        if stamp in _in_use:
            return Target.at(self._folder / key)
        if len(_in_use) >= _most_in_use:
            _in_use.pop(next(iter(_in_use))).close()
        _in_use[stamp] = hold(stamp)
        return Target.at(self._folder / key)

    def add(self, key: str, fill: Callable[[Path], Manifest | Unbuilt]) -> Target:
        folder = self._folder / key
        _remove(folder)
        folder.mkdir(parents=True)
        try:
            made = fill(folder)
        except BaseException:
            _remove(folder)
            raise
        if isinstance(made, Manifest):
            write_note(folder.with_suffix(_MANIFEST), made)
            made = made.unbuilt
        with self._lock():
            self._remove_oldest()
            write_atomically(folder.with_suffix(".built"), json.dumps(asdict(made)).encode())
            target = self._hold(key)
        assert target
        return target

    def _remove_oldest(self) -> None:
        for stamp in filter(withdraw, newest_first(self._folder)[self._size - 1 :]):
            _remove(stamp.with_suffix(""))


def _remove(folder: Path) -> None:
    for suffix in (_MANIFEST, LINKS, MADE, "", SCRIPTS, _CACHES, CHECKOUT):
        remove_path(folder.with_suffix(suffix))
