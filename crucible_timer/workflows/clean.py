"""`clean`: removes what is kept to save time, and nothing that a user or asv has made."""

import contextlib
import os
import tempfile
from pathlib import Path

from crucible_timer.cache_dir import cache_home, cache_of, marked_in, unused
from crucible_timer.config import find_config, load_config
from crucible_timer.files import remove_abandoned_folders, remove_path
from crucible_timer.git import git_path, repository_root
from crucible_timer.sides.environments import guard

_BESIDE_ENVIRONMENTS = ("copies", "tuning")


def run_clean(config_path: Path | None) -> int:
    """Remove the caches, and give their bytes.

    It raises, and removes none, while a run needs them.
    """
    config_path = config_path or find_config(Path.cwd())
    config = load_config(config_path) if config_path else None
    repo = config.folder("repo", ".") if config else Path.cwd()
    paths, marked = [], []
    if repo.is_dir():
        root = repository_root(repo).resolve()
        paths = [cache_of(root), git_path(root, "crucible-timer")]
        marked = [folder for folder in marked_in(cache_home()) if folder in paths]
    if config:
        env_dir = config.folder("env_dir", "env")
        paths += _ours_in(env_dir)
        marked += marked_in(env_dir)
    with contextlib.ExitStack() as locks:
        for folder in marked:
            locks.enter_context(unused(folder))
        before = sum(map(_size, paths))
        for path in paths:
            remove_path(path)
    remove_abandoned_folders(Path(tempfile.gettempdir()))
    return before - sum(map(_size, paths))


def _ours_in(env_dir: Path) -> list[Path]:
    """Our own files in `env_dir`, which as a whole may be the user's venv."""
    guards = env_dir.glob(f"*/lib/*/site-packages/{guard.HOST_FILE}")
    overlays = [file.parents[3] for file in guards]
    compiled = [file.with_name("compiled") for file in env_dir.glob("*/asv-env-info.json")]
    if not overlays and not compiled:  # no run has used it
        return []
    locks = [folder.with_suffix(".lock") for folder in overlays]
    return [*overlays, *locks, *compiled, *(env_dir / name for name in _BESIDE_ENVIRONMENTS)]


def _size(path: Path) -> int:
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size if os.path.lexists(path) else 0
    return sum(Path(at, name).lstat().st_size for at, _, names in os.walk(path) for name in names)
