"""Running git, and the questions that we put to it."""

import functools
import io
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from crucible_timer.cache_dir import object_store
from crucible_timer.errors import CrucibleError

OLDEST_GIT = (2, 30)  # the first whose rev-parse takes --end-of-options

SNAPSHOT_SUBJECT = "Working tree"
# For the commits that we make, where the user may have no git identity.
OUR_NAME = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "crucible-timer"), ("EMAIL", "crucible-timer@localhost"))
}

# For an index of ours. The user's settings are for their own index and files.
PLAIN_INDEX = (
    *("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"),
    *("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"),
)

# Settings, such as a CI job's safe.directory. git too keeps them when it enters a submodule.
_SETTINGS_VARIABLES = ("GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT")
# These see our snapshots. A command that writes must not, or it would leave out what we have.
_READERS = (
    *("cat-file", "checkout-index", "diff", "diff-tree", "grep", "log", "ls-tree", "merge-base"),
    *("read-tree", "rev-list", "rev-parse", "show"),
)


class GitError(CrucibleError):
    """git has failed."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


def git_bytes(
    repo: Path, *args: str, stdin: bytes = b"", environ: Mapping[str, str] | None = None
) -> bytes:
    _require_recent_git(os.environ.get("PATH"))
    return _run(repo, *args, stdin=stdin, environ=environ)


@functools.cache
def _require_recent_git(search_path: str | None) -> None:
    """Raise if git is too old. An older one would have us report a commit as unknown, or worse."""
    found = re.search(r"(\d+)\.(\d+)", _run(Path(os.sep), "version").decode(errors="replace"))
    if found and (int(found[1]), int(found[2])) < OLDEST_GIT:
        raise CrucibleError(
            f"{shutil.which('git', path=search_path)} is git {found[0]}; "
            f"install {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later"
        )


def _run(
    repo: Path, *args: str, stdin: bytes = b"", environ: Mapping[str, str] | None = None
) -> bytes:
    command = next(word for word in args if word != "-c" and "=" not in word)
    seeing = seeing_objects(snapshot_stores(repo) if command in _READERS else ())
    try:
        done = subprocess.run(
            ["git", "-C", str(repo), *args],
            input=stdin,
            capture_output=True,
            env={**os.environ, **seeing, **(environ or {})},
        )
    except FileNotFoundError as error:
        raise CrucibleError("git is not on PATH; install it") from error
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise GitError(f"git {command} failed in {repo}: {cause}", cause)
    return done.stdout


def snapshot_stores(repo: Path) -> list[Path]:
    """List our object stores for the working trees that the folder is in. A submodule is in two."""
    folder = repo.resolve()
    return list(filter(os.path.isdir, map(object_store, (folder, *folder.parents))))


def seeing_objects(stores: Iterable[Path]) -> dict[str, str]:
    """The variable under which git reads these object stores too."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", str(store)) for store in stores)
    listed = os.pathsep.join(f'"{store}"' for store in escaped)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": listed} if listed else {}


def git(repo: Path, *args: str, stdin: str = "", environ: Mapping[str, str] | None = None) -> str:
    printed = git_bytes(repo, *args, stdin=stdin.encode(errors="surrogateescape"), environ=environ)
    return printed.decode(errors="surrogateescape").removesuffix("\n")


def try_git(repo: Path, *args: str) -> str | None:
    """Run git and return None if it fails, which is how it answers "no" to some questions."""
    try:
        return git(repo, *args)
    except GitError:
        return None


def read_blobs(repo: Path, hashes: Collection[str]) -> list[bytes]:
    asked = "".join(f"{one}\n" for one in hashes).encode()
    answer = io.BytesIO(git_bytes(repo, "cat-file", "--batch=%(objectsize)", stdin=asked))
    return [answer.read(int(answer.readline()) + 1)[:-1] for _ in hashes]


def changed_paths(repo: Path, commit: str, other: str, *options: str) -> list[str]:
    listed = git(repo, "diff-tree", "-r", "-z", "--name-only", commit, other, *options)
    return listed.split("\0")[:-1]


def forget_calling_repository() -> None:
    """Remove the variables that tie this process, and all it starts, to one repository.

    git sets them for hooks and `rebase --exec`. Under them, a checkout in any folder would
    rewrite the user's index and HEAD.
    """
    if any(name.startswith("GIT_") for name in os.environ) and shutil.which("git"):
        for name in _run(Path(os.sep), "rev-parse", "--local-env-vars").decode().split():
            if name not in _SETTINGS_VARIABLES:
                os.environ.pop(name, None)


def repository_root(start: Path) -> Path:
    return _repository_root(start.absolute())


@functools.lru_cache(maxsize=4)
def _repository_root(start: Path) -> Path:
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
    found = try_git(repo, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return None if not found or found.startswith("^") else found  # git's way to exclude a commit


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
        cure = cure_if_shallow(repo) or "check the spelling, or fetch it with `git fetch`"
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
        cure = cure_if_shallow(repo) or "name the base yourself"
        raise CrucibleError(f"the head shares no history with {branch}; {cure}") from None


def default_base(repo: Path, branch: str, head: str) -> tuple[str, str | None]:
    """Choose the base of a check that names none, with a note if it is not the merge base.

    A head that is on the main branch would be its own merge base. So would a working tree there
    that only holds a new script, a log or a config, and that would hide a slow commit.
    """
    base = merge_base(repo, branch, head)
    if base != head and not _edits_no_code(repo, base, head):
        return base, None
    head, start = base, f"{base[:8]} is on {branch} and has no edits of code"
    upstream = try_git(repo, "rev-parse", "--abbrev-ref", f"{branch}@{{upstream}}")
    upstream = upstream or f"origin/{branch}"
    if (pushed := try_git(repo, "merge-base", head, upstream)) and pushed != head:
        return pushed, f"{start}, so the base is {pushed[:8]}, where it left {upstream}"
    if parent := find_commit(repo, f"{head}^"):
        return parent, f"{start}, so the base is its parent, {parent[:8]}"
    if cure := cure_if_shallow(repo):
        raise CrucibleError(f"{start}, and its parent is missing; {cure}")
    return head, f"{start} and no parent, so it is compared with itself"


def _edits_no_code(repo: Path, base: str, head: str) -> bool:
    describe = git(repo, "log", "-1", "--no-show-signature", "--format=%P %cn %s", head, "--")
    if describe != f"{base} {OUR_NAME['GIT_COMMITTER_NAME']} {SNAPSHOT_SUBJECT}":
        return False
    code = "--", *(f":(top,exclude){one}" for one in ("*.gitignore", "*asv.conf.json*", "*.md"))
    changed = git(repo, "diff-tree", "-r", "--name-only", "--diff-filter=a", base, head, *code)
    return not changed and not git(repo, "diff-index", "--cached", "--name-only", base, *code)


def commits_between(repo: Path, old: str, new: str) -> list[str]:
    """List the commits from `old` to `new`, by the first parents that lead back to `old`."""
    listed = git(repo, "rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
    parents = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
    if new not in parents:
        cure = cure_if_shallow(repo) or "give the older commit first"
        raise CrucibleError(f"{new[:8]} does not come after {old[:8]}; {cure}")
    line = [new]
    while line[-1] != old:
        line.append(next(one for one in parents[line[-1]] if one == old or one in parents))
    return line[::-1]


def is_bare(repo: Path) -> bool:
    return git(repo, "rev-parse", "--is-bare-repository") == "true"


def cure_if_shallow(repo: Path) -> str | None:
    if git(repo, "rev-parse", "--is-shallow-repository") != "true":
        return None
    return "this clone is shallow, so fetch the rest with `git fetch --unshallow`"


def _fetch_command(repo: Path, branch: str) -> str:
    """Give the command that fetches a branch, also into a clone of one other branch."""
    depth = "--unshallow " if cure_if_shallow(repo) else ""
    return f"git fetch {depth}origin {branch}:refs/remotes/origin/{branch}"


def main_branch(repo: Path) -> str:
    """Name the main branch so that git can resolve it, or else whatever is checked out."""
    return _known_main_branch(repo) or _symbolic_ref(repo, "HEAD") or "HEAD"


def require_main_branch(repo: Path) -> str:
    """Name the main branch, or raise.

    What is checked out will do only if it is all there is, since it would be its own base.
    """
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
    """Find the main branch from the remote's default or the usual names.

    A local one is preferred.
    """
    remote_default = _symbolic_ref(repo, "refs/remotes/origin/HEAD")
    names = [remote_default.removeprefix("origin/")] if remote_default else []
    refs = {
        f"refs/{kind}/{prefix}{name}": prefix + name
        for name in (*names, "main", "master", "trunk")
        for kind, prefix in (("heads", ""), ("remotes", "origin/"))
    }
    present = (try_git(repo, "for-each-ref", "--format=%(refname)", *refs) or "").split("\n")
    return next((name for ref, name in refs.items() if ref in present), None)


def _symbolic_ref(repo: Path, name: str) -> str | None:
    return try_git(repo, "symbolic-ref", "--short", name)


def is_ignored(repo: Path, path: str, *flags: str) -> bool:
    return bool(try_git(repo, "check-ignore", *flags, "--", path))


def git_path(repo: Path, name: str) -> Path:
    """Where the repository keeps `name`, such as "index", wherever its .git folder is."""
    if (repo / ".git" / "objects").is_dir():
        return (repo / ".git" / name).absolute()
    return (repo / git(repo, "rev-parse", "--git-path", name)).absolute()


def tags(repo: Path, *filters: str) -> dict[str, str]:
    """Each tag's object, by the tag's full name."""
    listed = git(repo, "tag", *filters, "--format=%(refname) %(objectname)")
    return dict(line.split(" ") for line in listed.split("\n") if line)


def create_refs(repo: Path, refs: Mapping[str, str]) -> None:
    updates = "".join(f"create {ref} {name}\n" for ref, name in refs.items())
    git(repo, "update-ref", "--stdin", stdin=updates)
