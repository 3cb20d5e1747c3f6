"""The working tree as a commit, so that it can be built like any other."""

import contextlib
import functools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from crucible_timer.cache_dir import DAY_S, cache_home, object_store, open_cache
from crucible_timer.files import temporary_folder
from crucible_timer.git import (
    OUR_NAME,
    PLAIN_INDEX,
    SNAPSHOT_SUBJECT,
    find_commit,
    git,
    git_path,
    is_ignored,
    repository_root,
    resolve_commit,
    seeing_objects,
    try_git,
)
from crucible_timer.sides.checkout import SUBMODULE_MODE
from crucible_timer.sides.isolation.local_files import STRAY_FILE, too_large_to_copy

_KEPT_S = 2 * DAY_S  # git renews the time of each object that a snapshot writes again
_NO_PACKS = ("-c", "core.bigFileThreshold=1024g")  # so that each object can be removed by itself


def snapshot_working_tree(repo: Path, leave_out: Sequence[Path] = ()) -> str:
    """Commit the files as they are now. The objects go to our cache, and not to .git."""
    head, root = resolve_commit(repo, "HEAD"), repository_root(repo).resolve()
    store = open_store(root)
    for file in store.glob("*/*"):
        with contextlib.suppress(OSError):  # another run came first
            if time.time() - file.stat().st_mtime > _KEPT_S:
                file.unlink()
    return _snapshot(root, head, store, [path.resolve() for path in (*leave_out, cache_home())])


def open_store(root: Path) -> Path:
    open_cache(root)
    (store := object_store(root)).mkdir(exist_ok=True)
    return store


@contextlib.contextmanager
def scratch_index(repo: Path, files: Path) -> Iterator[Callable[..., str]]:
    """Give a git for the repository that has an index of its own, and `files` as working tree."""
    with temporary_folder() as folder:
        environ = _writing_to(open_store(repo), repo, folder / "index") | OUR_NAME
        environ |= {"GIT_DIR": str(git_path(repo, "HEAD").parent), "GIT_WORK_TREE": str(files)}
        # So that the same files give the same commit, and its copy is used again.
        environ |= {f"GIT_{role}_DATE": "@1000000000 +0000" for role in ("AUTHOR", "COMMITTER")}
        yield functools.partial(git, files, *PLAIN_INDEX, *_NO_PACKS, environ=environ)


def commit_index(run: Callable[..., str], parent: str, subject: str) -> str:
    """Commit what a `scratch_index` holds, and return the commit's hash."""
    return run("commit-tree", "--no-gpg-sign", run("write-tree"), f"-p{parent}", "-m", subject)


def _writing_to(store: Path, root: Path, index: Path) -> dict[str, str]:
    """The environment under which git leaves the user's index and objects alone."""
    ours = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(store)}
    return ours | seeing_objects([git_path(root, "objects")])


def _snapshot(root: Path, head: str | None, store: Path, leave_out: Sequence[Path]) -> str:
    with temporary_folder() as folder:
        if (real_index := git_path(root, "index")).exists():
            shutil.copy2(real_index, folder / "index")
        environ = _writing_to(store, root, folder / "index")
        run = functools.partial(git, root, *PLAIN_INDEX, *_NO_PACKS, environ=environ)
        tree = write_tree(root, run, store, leave_out)
    describe = ("log", "-1", "--no-show-signature", "--format=%T %ct")
    head_tree, seconds = git(root, *describe, head, "--").split() if head else ("", "0")
    if head and tree == head_tree:
        return head
    # During a merge the files hold the other side's commits too, which moves the merge base.
    merged = git_path(root, "MERGE_HEAD").exists() and find_commit(root, "MERGE_HEAD")
    parents = [f"-p{one}" for one in (head, merged) if one]
    commit = ("commit-tree", "--no-gpg-sign", tree, *parents, "-m", SNAPSHOT_SUBJECT)
    # So that the same edits give the same commit, and its build is used again.
    dates = {f"GIT_{role}_DATE": f"@{seconds} +0000" for role in ("AUTHOR", "COMMITTER")}
    return git(root, *commit, environ={**environ, **OUR_NAME, **dates})


def write_tree(root: Path, run: Callable[..., str], store: Path, leave_out: Sequence[Path]) -> str:
    wanted = [":/"] + [
        _excluding(path.relative_to(root))
        for path in leave_out
        if root in path.parents and not is_ignored(root, str(path))
    ]
    _notice_every_edit(root, run)
    others = run("ls-files", "-z", "--others", "--exclude-standard", "--", *wanted).split("\0")[:-1]
    # `add` would take a nested repository's HEAD without its edits, and fails if it has none.
    nested = [name.removesuffix("/") for name in others if name.endswith("/")]
    files = [name for name in others if not (name.endswith("/") or STRAY_FILE.fullmatch(name))]
    entries = run("ls-files", "-z", "--stage", "--", *wanted).split("\0")[:-1]
    if entries:
        run("add", "--update", "--", *wanted)
    if new := "".join(f"{name}\0" for name in set(files) - set(too_large_to_copy(root, files))):
        run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=new)
    submodules = [e.partition("\t")[2] for e in entries if e.startswith(SUBMODULE_MODE)]
    for name in (*submodules, *nested):
        if _holds_work(root / name):
            commit = _snapshot(root / name, find_commit(root / name, "HEAD"), store, leave_out)
            run("update-index", "--add", "--cacheinfo", SUBMODULE_MODE, commit, name)
    return run("write-tree")


def _notice_every_edit(root: Path, run: Callable[..., str]) -> None:
    """Clear assume-unchanged and skip-worktree, but for files that a sparse checkout leaves out."""
    entries = run("ls-files", "-z", "-v").split("\0")[:-1]
    marked = [entry[2:] for entry in entries if entry[0] in "hsS"]
    is_sparse = marked and try_git(root, "config", "--bool", "core.sparseCheckout") == "true"
    if names := "".join(f"{name}\0" for name in marked if not is_sparse or (root / name).exists()):
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            run("update-index", flag, "-z", "--stdin", stdin=names)


def _holds_work(nested: Path) -> bool:
    """Whether a nested repository is checked out and has any file."""
    return (nested / ".git").exists() and any(path.name != ".git" for path in nested.iterdir())


def _excluding(path: Path | str) -> str:
    return f":(top,literal,exclude){path}"
