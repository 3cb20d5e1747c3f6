"""The working tree as a commit, so that it can be built like any other."""

import functools
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from crucible_timer.git import (
    OUR_NAME,
    PLAIN_INDEX,
    find_commit,
    git,
    git_path,
    is_ignored,
    repository_root,
    resolve_commit,
    try_git,
)
from crucible_timer.sides.checkout import SUBMODULE_MODE

# What runs and editors leave about. It is the project's only if it is tracked.
_LITTER = re.compile(
    r".*\.(log|pyc|prof|nsys-rep|ncu-rep|sw[op])|(.*/)?(nohup|slurm-[\d_]+)\.out|.*~", re.DOTALL
)


def snapshot_working_tree(repo: Path, leave_out: Sequence[Path] = ()) -> str:
    """An unreferenced commit of the files as they are now. The index and branches are untouched."""
    resolve_commit(repo, "HEAD")
    return _snapshot(repository_root(repo).resolve(), [path.resolve() for path in leave_out])


def _snapshot(root: Path, leave_out: Sequence[Path]) -> str:
    tree, head = _write_tree(root, leave_out), find_commit(root, "HEAD")
    if head and tree == git(root, "rev-parse", f"{head}^{{tree}}"):
        return head
    # During a merge the files hold the other side's commits too, which moves the merge base.
    parents = [f"-p{one}" for one in (head, find_commit(root, "MERGE_HEAD")) if one]
    commit = ("commit-tree", "--no-gpg-sign", tree, *parents, "-m", "Working tree")
    # So that the same edits give the same commit, and its build is used again.
    seconds = (
        git(root, "log", "-1", "--no-show-signature", "--format=%ct", head, "--") if head else 0
    )
    dates = {f"GIT_{role}_DATE": f"@{seconds} +0000" for role in ("AUTHOR", "COMMITTER")}
    return git(root, *commit, environ={**OUR_NAME, **dates})


def _write_tree(root: Path, leave_out: Sequence[Path]) -> str:
    wanted = [":/"] + [
        _excluding(path.relative_to(root))
        for path in leave_out
        if root in path.parents and not is_ignored(root, str(path))
    ]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        if (real_index := git_path(root, "index")).exists():
            shutil.copy2(real_index, index)
        run = functools.partial(git, root, *PLAIN_INDEX, environ={"GIT_INDEX_FILE": str(index)})
        _notice_every_edit(root, run)
        # `add` would take a nested repository's HEAD without its edits, and fails if it has none.
        others = run("ls-files", "-z", "--others", "--exclude-standard", "--", *wanted).split("\0")
        untracked = [name.removesuffix("/") for name in others if name.endswith("/")]
        left_out = [*untracked, *filter(_LITTER.fullmatch, others)]
        paths = "\0".join([*wanted, *map(_excluding, left_out)])
        run("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        entries = run("ls-files", "-z", "--stage", "--", *wanted).split("\0")
        submodules = [e.partition("\t")[2] for e in entries if e.startswith(SUBMODULE_MODE)]
        for name in (*submodules, *untracked):
            if _holds_work(root / name):
                commit = _snapshot(root / name, leave_out)
                run("update-index", "--add", "--cacheinfo", SUBMODULE_MODE, commit, name)
        return run("write-tree")


def _notice_every_edit(root: Path, run: Callable[..., str]) -> None:
    """Clear assume-unchanged and skip-worktree, but for files that a sparse checkout leaves out."""
    is_sparse = try_git(root, "config", "--bool", "core.sparseCheckout") == "true"
    entries = run("ls-files", "-z", "-v").split("\0")[:-1]
    marked = [entry[2:] for entry in entries if entry[0] in "hsS"]
    if names := "".join(f"{name}\0" for name in marked if not is_sparse or (root / name).exists()):
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            run("update-index", flag, "-z", "--stdin", stdin=names)


def _holds_work(nested: Path) -> bool:
    """Not a submodule that is not checked out, nor a repository with nothing in it."""
    return (nested / ".git").exists() and any(path.name != ".git" for path in nested.iterdir())


def _excluding(path: Path | str) -> str:
    return f":(top,literal,exclude){path}"
