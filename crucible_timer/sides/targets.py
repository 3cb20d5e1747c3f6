"""The overlay's built commits: which commits share a build, and how long a build is kept."""

import fcntl
import hashlib
import importlib.machinery
import json
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from crucible_timer.git import git
from crucible_timer.sides.checkout import SYMLINK_MODE, TreeEntry, list_tree
from crucible_timer.sides.recipe import Recipe

_KEPT_AT_LEAST = 8
# Open files that lock the builds this process used last, so that no other run removes them.
_in_use: dict[Path, IO[bytes]] = {}

_READ_BY_PEOPLE = re.compile(
    r"[^/]+\.(md|rst)|(README|LICEN[CS]E|CHANGE|NOTES|notes)[\w-]*(\.txt)?|asv\.conf\.jsonc?"
    r"|\.gitlab-ci\.yml|\.github/.*|docs?/.*\.(md|rst|txt|png|jpg|svg|gif|html|css)"
)
_RUNS_ITS_OWN_CODE = {"setup.py", "CMakeLists.txt", "meson.build", "Cargo.toml", "hatch_build.py"}


@dataclass(frozen=True)
class Target:
    paths: tuple[Path, ...]  # to put on sys.path
    modules: frozenset[str]
    distributions: tuple[str, ...]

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
        return cls(paths, frozenset(modules - sys.stdlib_module_names), distributions)


class Targets:
    """`get` and `add` need the environment's lock."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size = folder, max(size, _KEPT_AT_LEAST)

    def held(self, key: str) -> Target | None:
        """A build that this process is already using."""
        return Target.at(self._folder / key) if self._folder / f"{key}.built" in _in_use else None

    def get(self, key: str) -> Target | None:
        stamp = self._folder / f"{key}.built"
        if not stamp.exists():
            return None
        stamp.touch()
        held = stamp.open("rb")
        fcntl.flock(held, fcntl.LOCK_SH)
        if len(_in_use) == _KEPT_AT_LEAST:
            _in_use.pop(next(iter(_in_use))).close()
        _in_use[stamp] = held
        return Target.at(self._folder / key)

    def add(self, key: str, fill: Callable[[Path], None]) -> Target:
        folder = self._folder / key
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            fill(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._remove_oldest()
        (self._folder / f"{key}.built").touch()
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
            shutil.rmtree(stamp.with_suffix(""), ignore_errors=True)


def build_key(recipe: Recipe, commit: str) -> str:
    """Equal for two commits only if they differ in nothing that the build could read."""
    how = [recipe.subdir, recipe.build_commands, recipe.install_commands]
    # The project's own commands are given the commit, and may do anything with it.
    is_opaque = recipe.check_out or recipe.has_own_commands
    inputs = commit if is_opaque else _build_inputs(recipe, commit)
    return hashlib.sha256(json.dumps([how, inputs]).encode()).hexdigest()[:20]


def _build_inputs(recipe: Recipe, commit: str) -> dict[str, TreeEntry]:
    repo, subdir = recipe.repo, PurePosixPath(recipe.subdir)
    files = list_tree(repo, commit)
    project = {path: entry for path, entry in files.items() if path.is_relative_to(subdir)}
    pyproject = subdir / "pyproject.toml"
    can_reach_outside = (
        not project  # inside a submodule
        or any(path.name in _RUNS_ITS_OWN_CODE for path in project)
        or any(entry.mode == SYMLINK_MODE for entry in project.values())
        or (pyproject in project and ".." in git(repo, "show", f"{commit}:{pyproject}"))
    )
    ours = [
        PurePosixPath(folder.relative_to(repo.resolve()))
        for folder in (recipe.benchmark_dir.resolve(), recipe.results_dir.resolve())
        if folder.parent == repo.resolve() or folder.is_relative_to(repo.resolve() / ".asv")
    ]
    return {
        str(path): entry
        for path, entry in (files if can_reach_outside else project).items()
        if not any(path.is_relative_to(folder) for folder in ours)
        and not _READ_BY_PEOPLE.fullmatch(
            str(path.relative_to(subdir) if path in project else path)
        )
    }
