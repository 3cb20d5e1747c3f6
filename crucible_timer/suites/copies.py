"""Scratch copies of a commit's files, in which its scripts may write what they like."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Self

from crucible_timer.git import PLAIN_INDEX, git, repository_root
from crucible_timer.sides.checkout import check_out

if TYPE_CHECKING:
    from crucible_timer.config import Config

_KEPT = 6
_LEVELS_ABOVE = ("above", "parent")  # for what a script writes to ../..
# Locked for as long as this process lives, so that no other one cleans or removes its copy.
_in_use: dict[IO[bytes], Path] = {}


def current_commit() -> str | None:
    """In a worker, the one that its side has installed."""
    return os.environ.get("ASV_COMMIT")


def without_roots(text: str) -> str:
    """With the paths into this process's copies as paths within the repository."""
    for root in _in_use.values():
        text = text.replace(f"{root}{os.sep}", "")
    return text


def spec_in(folder: Path, name: str) -> ModuleSpec | None:
    """The module or package of that name in this folder, whatever sys.path holds."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if spec and not spec.origin:  # or it would look itself up again, on sys.path
        spec.submodule_search_locations = [str(folder / name)]
    return spec


@dataclass(frozen=True)
class Copies:
    """A commit's workers share one, since a compiler builds anew for sources at another path."""

    repo: Path
    folder: Path

    @classmethod
    def of(cls, config: "Config") -> Self:
        repo = config.folder("repo", ".")
        root = repository_root(repo if repo.is_dir() else config.path.parent)
        return cls(root.resolve(), config.folder("env_dir", "env").resolve() / "copies")

    def open(self, commit: str, added: Mapping[PurePosixPath, bytes]) -> Path:
        """The copy's root. `added` are files to put where the commit has none."""
        content = git(self.repo, "rev-parse", f"{commit}^{{tree}}"), sorted(added.items())
        home = self.folder / hashlib.sha256(repr(content).encode()).hexdigest()[:16]
        root = home.joinpath(*_LEVELS_ABOVE, self.repo.name)
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            held = home.with_suffix(".used").open("wb")
            _in_use[held] = root
            if _is_unused(held):
                self._make_clean(commit, home, root)
                _add(root, added)
                self._remove_oldest()
            fcntl.flock(held, fcntl.LOCK_SH)
        return root

    def _make_clean(self, commit: str, home: Path, root: Path) -> None:
        stamp = home / "pytest.ini"  # which also ends pytest's search before the user's tree
        if stamp.exists() and (root / ".git").is_dir():
            for kept in (root, root.parent):
                for path in set(kept.parent.iterdir()) - {kept}:
                    _remove(path)
            git(root, *PLAIN_INDEX, "clean", "-ffdxq", "--exclude=__pycache__")
            if not git(root, *PLAIN_INDEX, "status", "--porcelain", "--untracked-files=no"):
                return
        stamp.unlink(missing_ok=True)
        check_out(self.repo, commit, root)
        stamp.touch()

    def _remove_oldest(self) -> None:
        marks = sorted(self.folder.glob("*.used"), key=lambda mark: -mark.stat().st_mtime)
        for mark in marks[_KEPT:]:
            with mark.open("rb") as file:
                if _is_unused(file):
                    _remove(mark.with_suffix(""))
                    mark.unlink()


def _is_unused(mark: IO[bytes]) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _add(root: Path, files: Mapping[PurePosixPath, bytes]) -> None:
    for name, content in files.items():
        path = root / name
        if not os.path.lexists(path) and path.resolve().is_relative_to(root):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
