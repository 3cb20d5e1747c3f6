"""The working tree as a commit, so that it can be built like any other."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from crucible_timer.git import (
    OUR_NAME,
    find_commit,
    git,
    git_path,
    is_ignored,
    repository_root,
    resolve_commit,
)


def snapshot_working_tree(repo: Path, leave_out: Sequence[Path] = ()) -> str:
    """An unreferenced commit of the files as they are now. The index and branches are untouched."""
    head = resolve_commit(repo, "HEAD")
    root = repository_root(repo).resolve()
    excluded = [
        f":(top,literal,exclude){path.resolve().relative_to(root)}"
        for path in leave_out
        if root in path.resolve().parents and not is_ignored(root, str(path.resolve()))
    ]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        real_index = git_path(root, "index")
        if real_index.exists():
            shutil.copy2(real_index, index)
        environ = {"GIT_INDEX_FILE": str(index)}
        # Or `add` would pass over edits to files that are marked assume-unchanged.
        git(root, "update-index", "-q", "--unmerged", "--really-refresh", environ=environ)
        git(root, "add", "--all", "--", ":/", *excluded, environ=environ)
        tree = git(root, "write-tree", environ=environ)
    if tree == git(root, "rev-parse", f"{head}^{{tree}}"):
        return head
    # During a merge the files hold the other side's commits too, which moves the merge base.
    parents = [f"-p{one}" for one in (head, find_commit(root, "MERGE_HEAD")) if one]
    return git(
        root, "commit-tree", "--no-gpg-sign", tree, *parents, "-m", "Working tree", environ=OUR_NAME
    )
