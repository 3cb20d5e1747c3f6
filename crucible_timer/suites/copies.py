"""Scratch copies of a commit's files, in which its scripts may write what they like."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

from crucible_timer.files import remove_path, write_atomically
from crucible_timer.git import GitError, repository_root
from crucible_timer.sides.cache import FolderCache, hashed
from crucible_timer.sides.checkout import check_out, commit_hash, stamps_in, write_files
from crucible_timer.sides.isolation import links
from crucible_timer.sides.side import Side

if TYPE_CHECKING:
    from crucible_timer.config import Config

_KEPT = 12  # a base and the candidates of a ranking
_STAMPS = "files.json"  # of the copy as it was checked out
_LEVELS_ABOVE = ("above", "parent")  # for what a script writes to ../..
_opened: set[Path] = set()  # the roots of this process's copies


def current_commit() -> str | None:
    """In a worker, give the commit that its side has installed."""
    return os.environ.get("ASV_COMMIT")


def without_roots(text: str) -> str:
    """Shorten the paths into this process's copies to paths within the repository."""
    for root in _opened:
        text = text.replace(f"{root}{os.sep}", "")
    return text


def spec_in(folder: Path, name: str) -> ModuleSpec | None:
    """Find the module or package of that name in this folder, whatever sys.path holds."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if spec and not spec.origin:  # or it would look itself up again, on sys.path
        spec.submodule_search_locations = [str(folder / name)]
    return spec


@dataclass(frozen=True)
class Copies:
    """A repository's scratch copies.

    A commit's workers share one, since a compiler builds anew for sources at another path.
    """

    repo: Path
    cache: FolderCache

    @classmethod
    def of(cls, config: "Config") -> Self:
        repo = config.folder("repo", ".")
        root = repository_root(repo if repo.is_dir() else config.path.parent)
        folder = config.folder("env_dir", "env").resolve() / "copies"
        return cls(root.resolve(), FolderCache(folder, _KEPT))

    def prepare(self, side: Side, added: Mapping[PurePosixPath, bytes]) -> Path:
        """In the host: install the side and make its copy, so that `open` has no git to run."""
        listed = side.install().environ.get(links.VARIABLE)
        root = self._take(side.commit or "HEAD", added, links.Links.read(listed))
        self.cache.release()
        return root

    def open(self, commit: str, added: Mapping[PurePosixPath, bytes]) -> Path:
        """In a worker, open a commit's copy and return its root.

        `added` are files to put where the commit has none. Unless another process has the copy
        open, what earlier scripts wrote there is undone.
        """
        root = self._take(commit, added, links.Links.read(os.environ.get(links.VARIABLE)))
        _opened.add(root)
        return root

    def _take(self, commit: str, added: Mapping[PurePosixPath, bytes], linked: links.Links) -> Path:
        commit = commit_hash(self.repo, commit)
        key = hashed(commit, sorted(added.items()), linked.own)
        root = self.cache.root.joinpath(key, *_LEVELS_ABOVE, self.repo.name)

        def fill(home: Path) -> None:
            check_out(self.repo, commit, root, without=linked.own)
            (home / "pytest.ini").touch()  # it ends pytest's search before the user's tree
            _save_stamps(home, root)
            _add(root, added)

        def reset(home: Path) -> bool:
            if is_clean := self._undo_writes(home, root):
                _add(root, added)
            return is_clean

        self.cache.take(key, fill, reset)
        links.add_links(root, linked.all)
        return root

    def _undo_writes(self, home: Path, root: Path) -> bool:
        """Undo what scripts wrote. Returns whether the copy is now as it was checked out."""
        if not ((home / _STAMPS).exists() and (root / ".git").is_dir()):
            return False
        for kept in (root, root.parent):
            for path in set(kept.parent.iterdir()) - {kept}:
                remove_path(path)
        saved = {name: tuple(s) for name, s in json.loads((home / _STAMPS).read_bytes()).items()}
        found = stamps_in(root)
        for name in (name for name, stamp in found.items() if stamp != saved.get(name)):
            remove_path(root / name)
        if changed := [name for name, stamp in saved.items() if stamp != found.get(name)]:
            if any(name.endswith(".py") for name in changed):  # its bytecode may look up to date
                return False
            try:
                write_files(self.repo, root, changed)
            except GitError:  # a whole folder, or a submodule's file
                return False
            _save_stamps(home, root)
        return True


def _add(root: Path, files: Mapping[PurePosixPath, bytes]) -> None:
    for name, content in files.items():
        path = root / name
        if not os.path.lexists(path) and path.resolve().is_relative_to(root):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _save_stamps(home: Path, root: Path) -> None:
    write_atomically(home / _STAMPS, json.dumps(stamps_in(root)).encode())
