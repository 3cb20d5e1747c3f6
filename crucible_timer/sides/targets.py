"""The overlay's built commits, and how long a build is kept."""

import fcntl
import importlib.machinery
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from crucible_timer.files import write_atomically
from crucible_timer.sides.unbuilt import Unbuilt

SCRIPTS, _CACHES = ".bin", ".cache"  # the suffixes of the folders beside a build
KEPT_AT_LEAST = 8
# Open files that lock the builds this process used last, so that no other run removes them.
_in_use: dict[Path, IO[bytes]] = {}


@dataclass(frozen=True)
class Target:
    paths: tuple[Path, ...]  # to put on sys.path
    modules: frozenset[str]
    distributions: tuple[str, ...]
    unbuilt: Unbuilt
    scripts: Path
    caches: Path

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
    """`get` and `add` need the environment's lock."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size = folder, max(size, KEPT_AT_LEAST)

    def is_held(self, key: str) -> bool:
        """Whether this process is already using the build."""
        return self._folder / f"{key}.built" in _in_use

    def get(self, key: str) -> Target | None:
        stamp = self._folder / f"{key}.built"
        if not stamp.exists():
            return None
        if stamp in _in_use:
            return Target.at(self._folder / key)
        stamp.touch()
        held = stamp.open("rb")
        fcntl.flock(held, fcntl.LOCK_SH)
        if len(_in_use) == KEPT_AT_LEAST:
            _in_use.pop(next(iter(_in_use))).close()
        _in_use[stamp] = held
        return Target.at(self._folder / key)

    def add(self, key: str, fill: Callable[[Path], Unbuilt]) -> Target:
        folder = self._folder / key
        _remove(folder)
        folder.mkdir(parents=True)
        try:
            unbuilt = fill(folder)
        except BaseException:
            _remove(folder)
            raise
        self._remove_oldest()
        write_atomically(folder.with_suffix(".built"), json.dumps(asdict(unbuilt)).encode())
        target = self.get(key)
        assert target
        return target

    def _remove_oldest(self) -> None:
        stamps = sorted(self._folder.glob("*.built"), key=lambda stamp: -stamp.stat().st_mtime)
        for stamp in stamps[self._size - 1 :]:
            with stamp.open("r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                stamp.unlink()
            _remove(stamp.with_suffix(""))


def _remove(folder: Path) -> None:
    for suffix in ("", SCRIPTS, _CACHES):
        shutil.rmtree(folder.with_suffix(suffix), ignore_errors=True)
