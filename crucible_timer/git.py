"""The few questions that we put to git."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError

# For the commits that we make, where the user may have no git identity.
OUR_NAME = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "crucible-timer"), ("EMAIL", "crucible-timer@localhost"))
}

# Settings, such as a CI job's safe.directory. git too keeps them when it enters a submodule.
_SETTINGS_VARIABLES = ("GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT")


class GitError(CrucibleError):
    pass


def git(repo: Path, *args: str, environ: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", str(repo), *args],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
            errors="surrogateescape",
            env={**os.environ, **(environ or {})},
        )
    except FileNotFoundError as error:
        raise CrucibleError("git is not on PATH; install it") from error
    if done.returncode:
        raise GitError(f"git {args[0]} failed in {repo}: {done.stderr.strip()}")
    return done.stdout.removesuffix("\n")


def forget_calling_repository() -> None:
    """Remove the variables that tie this process, and all it starts, to one repository.

    git sets them for hooks and `rebase --exec`. Under them, a checkout in any folder would
    rewrite the user's index and HEAD.
    """
    if any(name.startswith("GIT_") for name in os.environ) and shutil.which("git"):
        for name in git(Path(os.sep), "rev-parse", "--local-env-vars").split():
            if name not in _SETTINGS_VARIABLES:
                os.environ.pop(name, None)


def repository_root(start: Path) -> Path:
    try:
        root = git(start, "rev-parse", "--show-toplevel")
        return Path(os.fsdecode(root.encode(errors="surrogateescape")))
    except GitError as error:
        if (start / ".git").exists():
            raise
        raise CrucibleError(
            f"{start} is not in a git repository; change to one, or run `git init`"
        ) from error


def find_commit(repo: Path, revision: str) -> str | None:
    try:
        found = git(repo, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        return None
    return None if found.startswith("^") else found  # git's way to exclude a commit


def resolve_commit(repo: Path, revision: str) -> str:
    if commit := find_commit(repo, revision):
        return commit
    if not git(repo, "rev-list", "--all", "--max-count=1"):
        raise CrucibleError(f"{repo} has no commit yet; make one with `git commit`")
    if ".." in revision:
        cure = "give the two commits apart, not as a range"
    elif find_commit(repo, f"refs/remotes/origin/{revision}"):
        cure = f"did you mean origin/{revision}?"
    else:
        cure = _if_shallow(repo) or "check the spelling, or fetch it with `git fetch`"
    raise CrucibleError(f"unknown commit {revision!r} in {repo}; {cure}")


def merge_base(repo: Path, branch: str, commit: str) -> str:
    """Where `commit` left `branch`, or its remote counterpart if that is further on."""
    tips = [tip for name in (branch, f"origin/{branch}") if (tip := find_commit(repo, name))]
    if not tips:
        name = branch.removeprefix("origin/")
        raise CrucibleError(
            f"the main branch {branch!r} is not in {repo}; name the base yourself, "
            f"or fetch it with `{_fetch_command(repo, name)}`"
        )
    try:
        return git(repo, "merge-base", commit, *tips)
    except GitError:
        cure = _if_shallow(repo) or "name the base yourself"
        raise CrucibleError(f"the head shares no history with {branch}; {cure}") from None


def commits_between(repo: Path, old: str, new: str) -> list[str]:
    """From `old` to `new`, each a parent of the next: the first parent that leads to `old`."""
    listed = git(repo, "rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
    parents = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
    if new not in parents:
        cure = _if_shallow(repo) or "give the older commit first"
        raise CrucibleError(f"{new[:8]} does not come after {old[:8]}; {cure}")
    line = [new]
    while line[-1] != old:
        line.append(next(one for one in parents[line[-1]] if one == old or one in parents))
    return line[::-1]


def is_bare(repo: Path) -> bool:
    return git(repo, "rev-parse", "--is-bare-repository") == "true"


def _if_shallow(repo: Path) -> str | None:
    if git(repo, "rev-parse", "--is-shallow-repository") != "true":
        return None
    return "this clone is shallow, so fetch the rest with `git fetch --unshallow`"


def _fetch_command(repo: Path, branch: str) -> str:
    """A clone of one branch fetches no other unless it is named."""
    depth = "--unshallow " if _if_shallow(repo) else ""
    return f"git fetch {depth}origin {branch}:refs/remotes/origin/{branch}"


def main_branch(repo: Path) -> str:
    """A name that git can resolve here. Where nothing tells, whatever is checked out."""
    return _known_main_branch(repo) or _symbolic_ref(repo, "HEAD") or "HEAD"


def require_main_branch(repo: Path) -> str:
    """What is checked out will do only if it is all there is: it would be its own base."""
    if known := _known_main_branch(repo):
        return known
    current = _symbolic_ref(repo, "HEAD")
    branches = git(repo, "for-each-ref", "--format=%(refname)", "refs/heads")
    if current and branches == f"refs/heads/{current}" and not git(repo, "remote"):
        return current
    raise CrucibleError(
        f'cannot tell the main branch of {repo}; name the base yourself, set "branches" in the '
        f"config, or fetch it, as with `{_fetch_command(repo, 'main')}`"
    )


def _known_main_branch(repo: Path) -> str | None:
    """The local branch where there is one."""
    remote_default = _symbolic_ref(repo, "refs/remotes/origin/HEAD")
    names = [remote_default.removeprefix("origin/")] if remote_default else []
    for name in (*names, "main", "master", "trunk"):
        if find_commit(repo, f"refs/heads/{name}"):
            return name
        if find_commit(repo, f"refs/remotes/origin/{name}"):
            return f"origin/{name}"
    return None


def _symbolic_ref(repo: Path, name: str) -> str | None:
    try:
        return git(repo, "symbolic-ref", "--short", name)
    except GitError:
        return None


def snapshot_working_tree(repo: Path, leave_out: Sequence[Path] = ()) -> str:
    """An unreferenced commit of the files as they are now. The index and branches are untouched."""
    head = resolve_commit(repo, "HEAD")
    root = repository_root(repo).resolve()
    excluded = [
        f":(top,literal,exclude){path.resolve().relative_to(root)}"
        for path in leave_out
        if root in path.resolve().parents and not _is_ignored(root, path)
    ]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        real_index = root / git(root, "rev-parse", "--git-path", "index")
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


def _is_ignored(root: Path, path: Path) -> bool:
    try:
        return bool(git(root, "check-ignore", "--", str(path.resolve())))
    except GitError:
        return False
