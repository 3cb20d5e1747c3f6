"""A commit of the head's project with the base's benchmark."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from crucible_timer.git import repository_root
from crucible_timer.sides.build.key import differ_only_in_documents
from crucible_timer.sides.checkout import list_tree
from crucible_timer.sides.snapshot import commit_index, scratch_index


def crossed_commit(
    repo: Path, base: str, head: str, files: Collection[PurePosixPath]
) -> str | None:
    """Commit the head with these files as the base has them.

    It gives None if that would run as the base does.
    """
    entries = list_tree(repo, base)
    listed = "".join(f"{entries[one].mode} {entries[one].hash}\t{one}\0" for one in files)
    root = repository_root(repo).resolve()
    with scratch_index(root, root) as run:
        run("read-tree", head)
        run("update-index", "-z", "--index-info", stdin=listed)
        if differ_only_in_documents(repo, base, run("write-tree")):
            return None
        return commit_index(run, head, "The base's benchmark")
