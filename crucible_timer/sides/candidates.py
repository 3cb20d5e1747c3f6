"""Turning a revision, a patch file or a folder into a commit, which is kept in our cache."""

from collections.abc import Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import (
    GitError,
    find_commit,
)
from crucible_timer.sides.checkout import list_tree
from crucible_timer.sides.snapshot import commit_index, open_store, scratch_index, write_tree


class PatchError(CrucibleError):
    """The patch does not apply, which is that candidate's fault alone."""


def commit_of(repo: Path, name: str, path: Path, parents: Sequence[str]) -> str:
    """Turn a candidate into a commit.

    `path` is where `name` leads as a file's name. A patch goes on the first parent it fits.
    """
    if not path.exists():
        if commit := find_commit(repo, name):
            return commit
        raise CrucibleError(f"{name} is no file, folder or revision; check its spelling")
    if find_commit(repo, name):
        raise CrucibleError(
            f"{name} is both a revision and a path; write ./{name} for the path, or {name}^0"
        )
    if path.is_dir():
        return _of_folder(repo, name, path, parents[0])
    return _of_patch(repo, path.read_bytes().decode(errors="surrogateescape"), parents)


def _of_patch(repo: Path, patch: str, parents: Sequence[str]) -> str:
    errors = []
    for parent in dict.fromkeys(parents):
        with scratch_index(repo, repo) as run:
            run("read-tree", parent)
            try:
                if patch.strip():  # `git diff` of no edit
                    run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
                return commit_index(run, parent, "Candidate")
            except GitError as error:
                why = error.stderr.partition("\n")[0]
                errors.append(f"it does not apply to {parent[:8]}: {why.removeprefix('error: ')}")
    raise PatchError(errors[0])


def _of_folder(repo: Path, name: str, folder: Path, parent: str) -> str:
    """Commit a folder.

    A whole copy of the project is taken as it is. Other files are laid over the parent's.
    """
    tracked = list_tree(repo, parent)
    on_top = {path.parts[0] for path in tracked if not path.parts[0].startswith(".")}
    is_whole = all((folder / one).exists() for one in on_top) and (
        (folder / ".git").exists() or 2 * sum((folder / p).exists() for p in tracked) > len(tracked)
    )
    with scratch_index(repo, folder) as run:
        run("read-tree", parent if is_whole else "--empty")
        write_tree(folder, run, open_store(repo), ())
        if not is_whole:
            entries = run("ls-files", "-z", "--stage")
            if {e.partition("\t")[2] for e in entries.split("\0")}.isdisjoint(map(str, tracked)):
                raise CrucibleError(
                    f"{name} holds none of the project's files; give each the path within "
                    "that folder that it has within the repository"
                )
            run("read-tree", parent)
            run("update-index", "--add", "--replace", "-z", "--index-info", stdin=entries)
        return commit_index(run, parent, "Candidate")
