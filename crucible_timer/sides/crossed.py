"""A commit of the head's project with the base's benchmark."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from crucible_timer.files import temporary_folder
from crucible_timer.git import OUR_NAME, PLAIN_INDEX, git, repository_root
from crucible_timer.sides.build.key import differ_only_in_documents
from crucible_timer.sides.checkout import list_tree
from crucible_timer.sides.snapshot import open_store, writing_to

_ANY_DATE = {f"GIT_{role}_DATE": "@1000000000 +0000" for role in ("AUTHOR", "COMMITTER")}


def crossed_commit(
    repo: Path, base: str, head: str, files: Collection[PurePosixPath]
) -> str | None:
    """The head, with these files as the base has them. None if that would run as the base does."""
    entries = list_tree(repo, base)
    listed = "".join(f"{entries[one].mode} {entries[one].hash}\t{one}\0" for one in files)
    with temporary_folder() as folder:
        root = repository_root(repo).resolve()
        environ = writing_to(open_store(root), root, folder / "index")
        git(repo, *PLAIN_INDEX, "read-tree", head, environ=environ)
        git(repo, *PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=listed, environ=environ)
        tree = git(repo, *PLAIN_INDEX, "write-tree", environ=environ)
    if differ_only_in_documents(repo, base, tree):
        return None
    commit = "commit-tree", "--no-gpg-sign", tree, f"-p{head}", "-m", "The base's benchmark"
    return git(repo, *commit, environ={**environ, **OUR_NAME, **_ANY_DATE})
