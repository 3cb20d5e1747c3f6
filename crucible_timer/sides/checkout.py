"""One commit's files in a folder of their own, as a repository that a build can question."""

import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from crucible_timer.git import PLAIN_INDEX, create_refs, find_commit, git, git_path, tags, try_git

SUBMODULE_MODE, SYMLINK_MODE = "160000", "120000"


class TreeEntry(NamedTuple):
    mode: str
    kind: str
    hash: str


def list_tree(repo: Path, commit: str) -> dict[PurePosixPath, TreeEntry]:
    lines = git(repo, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
    parts = (line.partition("\t") for line in lines)
    return {PurePosixPath(path): TreeEntry(*entry.split()) for entry, _, path in parts}


def check_out(repo: Path, commit: str, folder: Path) -> None:
    """Not by cloning, which loses what a partial or shallow clone has not published."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    object_format = git(repo, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    (folder / ".git/objects/info/alternates").write_bytes(bytes(git_path(repo, "objects")) + b"\n")
    if (shallow := git_path(repo, "shallow")).exists():
        shutil.copyfile(shallow, folder / ".git/shallow")
    move_to(repo, commit, folder)
    create_refs(folder, tags(repo))  # a build may take its version from one
    for path, entry in list_tree(repo, commit).items():
        if entry.mode == SUBMODULE_MODE:
            _check_out_submodule(repo, path, entry.hash, folder)


def move_to(repo: Path, commit: str, folder: Path) -> None:
    """Write only the files that differ. Submodules and untracked files stay as they are."""
    # The user's repository writes the files, as only it can fetch blobs and run their filters.
    elsewhere = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(folder / ".git/index")}
    write_files = ("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    git(repo, *PLAIN_INDEX, *write_files, environ=elsewhere)
    git(folder, "update-ref", "--no-deref", "HEAD", commit)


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
