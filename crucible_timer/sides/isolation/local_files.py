"""The files of the user's working tree that a side reads in place, or lacks.

Ignored data is in no commit, and large data is not worth copying, so a side gets links to both.
Ignored code was made from one version of the sources, so no side may run it.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from crucible_timer.git import git
from crucible_timer.sides.checkout import SUBMODULE_MODE, TreeEntry, list_tree
from crucible_timer.sides.isolation.scratch import COMPILED_SUFFIXES, SOURCE_SUFFIXES

LARGE_BYTES = 2**23
# What runs and editors leave about. It is the project's only if it is tracked.
STRAY_FILE = re.compile(
    r".*\.(log|pyc|prof|nsys-rep|ncu-rep|sw[op])|(.*/)?(nohup|slurm-[\d_]+)\.out|.*~", re.DOTALL
)
_TOOL_FOLDER = re.compile(r"__pycache__|node_modules|\.(git|asv|tox|nox|eggs)|.*\.egg-info")
# A folder that holds one of these is an environment or a tool's cache.
_TOOL_MARKS = frozenset(("pyvenv.cfg", "conda-meta", "site-packages", "CACHEDIR.TAG"))
_LOOKED_AT, _LINKED_ONE_BY_ONE = 5_000, 500  # files of one ignored folder


@dataclass
class LocalFiles:
    """The working tree's files that are not checked out for a side.

    Paths are from the repository's root.
    """

    data: list[str] = field(default_factory=list)  # ignored, or untracked and large
    code: list[str] = field(default_factory=list)  # ignored
    unchanged: list[str] = field(default_factory=list)  # large data, just as the commit has it


def find_local_files(root: Path, commit: str, leave_out: Collection[Path]) -> LocalFiles:
    found = LocalFiles()
    if (root / ".git").exists():
        tree = list_tree(root, commit)
        edited = _add_untracked(found, root, "", leave_out)
        found.unchanged = _unchanged(root, tree, edited)
        for path, entry in tree.items():
            if entry.mode == SUBMODULE_MODE and (root / path / ".git").exists():
                _add_untracked(found, root, f"{path}/", leave_out)
    return found


def too_large_to_copy(root: Path, untracked: Iterable[str]) -> list[str]:
    """List the untracked data files that a snapshot has no room for.

    It takes the smallest first.
    """
    by_size = sorted((_size(root, name), name) for name in untracked if _is_data(root / name))
    totals = itertools.accumulate(size for size, _ in by_size)
    return [name for (_, name), total in zip(by_size, totals, strict=True) if total > LARGE_BYTES]


def is_compiled(path: Path) -> bool:
    if path.name.endswith(COMPILED_SUFFIXES) or ".so." in path.name:
        return True
    with contextlib.suppress(OSError):
        if os.access(path, os.X_OK) and path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"\x7fELF"
    return False


def _is_data(path: Path) -> bool:
    return not (path.name.endswith(SOURCE_SUFFIXES) or is_compiled(path))


def _size(root: Path, name: str) -> int:
    try:
        return os.lstat(f"{root}/{name}").st_size
    except OSError:
        return 0


def _add_untracked(
    found: LocalFiles, root: Path, prefix: str, leave_out: Collection[Path]
) -> set[str]:
    """Add the untracked and ignored files of one repository, and return its edited ones."""
    options = ("--ignored=matching", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    listed = git(root / prefix, "status", "-z", *options, environ={"GIT_OPTIONAL_LOCKS": "0"})
    ours = tuple(f"{path.relative_to(root)}/" for path in leave_out if root in path.parents)
    edited, untracked = set(), []
    for entry in listed.split("\0")[:-1]:
        state, name = entry[:2], prefix + entry[3:].removesuffix("/")
        if state not in ("??", "!!"):
            edited.add(name)
        elif f"{name}/".startswith(ours) or STRAY_FILE.fullmatch(name):
            continue
        elif state == "!!":
            _add_ignored(found, root, name, ours)
        elif not entry.endswith("/"):
            untracked.append(name)
    found.data += too_large_to_copy(root, untracked)
    return edited


def _add_ignored(found: LocalFiles, root: Path, name: str, ours: tuple[str, ...]) -> None:
    names = list(itertools.islice(_files_under(root, name, ours), _LOOKED_AT))
    code = {one for one in names if not _is_data(root / one)}
    found.code += sorted(code)
    # The other files of a build folder describe its binaries, and a compiler would write to them.
    if not any(is_compiled(root / one) for one in code):
        is_small = len(names) <= _LINKED_ONE_BY_ONE
        found.data += [one for one in names if one not in code] if is_small else [name]


def _files_under(root: Path, name: str, ours: tuple[str, ...]) -> Iterator[str]:
    """The files in a folder, the shallowest first. A file stands for itself."""
    if not (root / name).is_dir():
        yield name
        return
    folders = [name]
    for folder in folders:
        if _TOOL_FOLDER.fullmatch(folder.rpartition("/")[2]) or f"{folder}/" in ours:
            continue
        with contextlib.suppress(OSError), os.scandir(root / folder) as listing:
            entries = list(itertools.islice(listing, _LOOKED_AT))
            if _TOOL_MARKS.isdisjoint(entry.name for entry in entries):
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}/{entry.name}")
                    else:
                        yield f"{folder}/{entry.name}"


def _unchanged(root: Path, tree: Mapping[PurePosixPath, TreeEntry], edited: set[str]) -> list[str]:
    # As `ls-files` lists a file that git has not been told to overlook.
    large = {
        f"H {entry.mode} {entry.hash} 0\t{path}": str(path)
        for path, entry in tree.items()
        if _size(root, str(path)) > LARGE_BYTES and str(path) not in edited
        if _is_data(root / path)
    }
    indexed = git(root, "ls-files", "-z", "-v", "--stage").split("\0") if large else ()
    return [large[line] for line in indexed if line in large]
