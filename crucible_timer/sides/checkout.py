"""One commit's files in a folder of their own, as a repository that a build can question."""

import functools
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from crucible_timer.git import (
    PLAIN_INDEX,
    create_refs,
    find_commit,
    git,
    git_path,
    resolve_commit,
    snapshot_stores,
    tags,
    try_git,
)

SUBMODULE_MODE, SYMLINK_MODE = "160000", "120000"


class TreeEntry(NamedTuple):
    mode: str
    kind: str
    hash: str


def commit_hash(repo: Path, revision: str) -> str:
    """Give the revision's whole hash. It asks git only if the revision is not one already."""
    is_hash = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", revision)
    return revision if is_hash else resolve_commit(repo, revision)


def list_tree(repo: Path, commit: str) -> Mapping[PurePosixPath, TreeEntry]:
    return _list_tree(repo, commit_hash(repo, commit))


@functools.lru_cache(maxsize=4)
def _list_tree(repo: Path, commit: str) -> dict[PurePosixPath, TreeEntry]:
    lines = git(repo, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
    parts = (line.partition("\t") for line in lines)
    return {PurePosixPath(path): TreeEntry(*entry.split()) for entry, _, path in parts}


def check_out(repo: Path, commit: str, folder: Path, without: Collection[str] = ()) -> None:
    """Write the commit's files, but for those in `without`, which `write_files` can add.

    It does not clone, which loses what a partial or shallow clone has not published.
    """
    commit = commit_hash(repo, commit)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    object_format = "sha256" if len(commit) == 64 else "sha1"
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    stores = (git_path(repo, "objects"), *snapshot_stores(repo))
    (folder / ".git/objects/info/alternates").write_bytes(b"\n".join([*map(bytes, stores), b""]))
    if (shallow := git_path(repo, "shallow")).exists():
        shutil.copyfile(shallow, folder / ".git/shallow")
    if without:
        _git_in(folder, repo, "read-tree", commit)
        write_files(repo, folder, set(map(str, list_tree(repo, commit))).difference(without))
    else:
        _git_in(folder, repo, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    git(folder, "update-ref", "--no-deref", "HEAD", commit)
    if refs := tags(repo):  # a build may take its version from one
        create_refs(folder, refs)
    for path, entry in list_tree(repo, commit).items():
        if entry.mode == SUBMODULE_MODE:
            _check_out_submodule(repo, path, entry.hash, folder)


def write_files(repo: Path, folder: Path, names: Iterable[str]) -> None:
    """Write these files of a checkout as its commit has them."""
    if listed := "".join(f"{name}\0" for name in sorted(names)):
        _git_in(folder, repo, "checkout-index", "--force", "-u", "-z", "--stdin", stdin=listed)


def _git_in(folder: Path, repo: Path, *args: str, stdin: str = "") -> None:
    """Run git on a checkout from the user's repository, which alone can fetch and filter blobs."""
    elsewhere = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(folder / ".git/index")}
    git(repo, *PLAIN_INDEX, *args, stdin=stdin, environ=elsewhere)


def stamps_in(folder: Path) -> dict[str, tuple[int, int, int]]:
    """Read the mode, size and time of all that a checkout holds. A folder has only its kind."""
    stamps, folders = {}, [""]
    for prefix in folders:
        for entry in os.scandir(folder / prefix):
            if entry.name in (".git", "__pycache__"):
                continue
            if entry.is_dir(follow_symlinks=False):
                stamps[prefix + entry.name] = stat.S_IFDIR, 0, 0
                folders.append(f"{prefix}{entry.name}/")
            else:
                status = entry.stat(follow_symlinks=False)
                stamps[prefix + entry.name] = status.st_mode, status.st_size, status.st_mtime_ns
    return stamps


def _check_out_submodule(repo: Path, path: PurePosixPath, commit: str, folder: Path) -> None:
    declared = try_git(folder, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$")
    entries = (entry.partition("\n") for entry in (declared or "").split("\0"))
    names = [key[len("submodule.") : -len(".path")] for key, _, at in entries if at == str(path)]
    # The commit may be unpushed. git keeps it also where the submodule is no longer checked out.
    for local in (repo / path, *(git_path(repo, f"modules/{name}") for name in names)):
        is_repository = (local / ".git").exists() or (local / "HEAD").exists()
        if is_repository and find_commit(local, commit):
            check_out(local, commit, folder / path)
            return
    if names:
        origin = try_git(repo, "remote", "get-url", "origin") or str(repo)  # for relative URLs
        git(folder, "config", "remote.origin.url", origin)
        update = ("submodule", "update", "--init", "--recursive", "--", f":(literal){path}")
        git(folder, "-c", "protocol.file.allow=always", *update)
