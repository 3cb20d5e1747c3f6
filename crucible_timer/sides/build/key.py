"""Which commits share a build."""

import contextlib
import functools
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crucible_timer.git import changed_paths, try_git
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.tools import declared_requirements, name_of
from crucible_timer.sides.cache import hashed
from crucible_timer.sides.checkout import SYMLINK_MODE, TreeEntry, list_tree
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.side import BuildError

_READ_BY_PEOPLE = re.compile(
    r"[^/]+\.(md|rst)|(README|LICEN[CS]E|CHANGE|NOTES|notes)[\w-]*(\.txt)?|asv\.conf\.jsonc?"
    r"|\.gitlab-ci\.yml|\.github/.*|docs?/.*\.(md|rst|txt|png|jpg|svg|gif|html|css)"
)
_RUNS_ITS_OWN_CODE = {"setup.py", "CMakeLists.txt", "meson.build", "Cargo.toml", "hatch_build.py"}
# setuptools runs these plugins whether or not a project asks for them.
_PLUGIN_GROUPS = ("setuptools.file_finders", "setuptools.finalize_distribution_options")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
_COMPILERS_VARIABLE = re.compile(
    r"CC|CXX|(C|CXX|CPP|LD|CUDA)FLAGS|CUDA_HOME|CUDACXX|NVCC_\w+|TORCH_CUDA_ARCH_LIST|CMAKE_ARGS"
)


@dataclass(frozen=True)
class BuildKey:
    """What decides a build's outcome.

    It is equal for two commits only if they differ in nothing that the build could read.
    """

    method: str  # a hash of the commands, the tools and their settings
    inputs: dict[str, TreeEntry]  # empty where the project's own commands build it

    @property
    def name(self) -> str:
        return hashed(self.method, self.inputs)

    @property
    def family(self) -> str:
        """A hash that commits share if they differ only within modules."""
        rest = {path: "" if path.endswith(".py") else one for path, one in self.inputs.items()}
        return hashed(self.method, rest)

    @property
    def compiles(self) -> bool:
        names = {path.rpartition("/")[2] for path in self.inputs}
        has_sources = any(name.endswith(_SOURCE_SUFFIXES) for name in names)
        return has_sources and not names.isdisjoint(_RUNS_ITS_OWN_CODE)

    @property
    def builds_alone(self) -> bool:
        """Whether no other build may run beside it.

        A compiled build may take all the memory, and own commands may share any folder.
        """
        return self.compiles or not self.inputs


def build_key(recipe: Recipe, host: Host, commit: str, linked: Sequence[str] = ()) -> BuildKey:
    """Compute a commit's key. `linked` are the tracked files that the build is to have as links."""
    in_place = recipe.build and [recipe.build, str(recipe.build_folder)]
    how = [recipe.name, recipe.subdir, recipe.build_commands, recipe.install_commands]
    settings = sorted(one for one in os.environ.items() if _COMPILERS_VARIABLE.fullmatch(one[0]))
    method = hashed(how, in_place, linked, _tools(recipe, host, commit), settings)
    # The project's own commands are given the commit, and may do anything with it.
    if recipe.check_out or recipe.has_own_commands or in_place:
        return BuildKey(hashed(method, commit), {})
    return BuildKey(method, _build_inputs(recipe, commit))


def differ_only_in_documents(repo: Path, commit: str, other: str) -> bool:
    paths = changed_paths(repo, commit, other)
    return all(_READ_BY_PEOPLE.fullmatch(path) for path in paths)


def _tools(recipe: Recipe, host: Host, commit: str) -> dict[str, str | None]:
    """The host's versions of what takes part in the build."""
    plugins = (entry.dist for group in _PLUGIN_GROUPS for entry in host.entry_points(group))
    names = {"setuptools", *(found.name for found in plugins if found)}
    text = None if recipe.check_out else _pyproject_at(recipe, commit)
    with contextlib.suppress(tomllib.TOMLDecodeError, BuildError):  # the build will say so
        names.update(map(name_of, declared_requirements(tomllib.loads(text or ""))))
    return {name: host.version_of(name) for name in sorted(names)}


def _pyproject_at(recipe: Recipe, commit: str) -> str | None:
    entry = list_tree(recipe.repo, commit).get(PurePosixPath(recipe.subdir, "pyproject.toml"))
    return _blob_text(recipe.repo, entry.hash) if entry else None


@functools.lru_cache(maxsize=4)
def _blob_text(repo: Path, blob: str) -> str | None:
    return try_git(repo, "cat-file", "blob", blob)


def _build_inputs(recipe: Recipe, commit: str) -> dict[str, TreeEntry]:
    repo, prefix = recipe.repo, "".join(f"{part}/" for part in PurePosixPath(recipe.subdir).parts)
    files = {str(path): entry for path, entry in list_tree(repo, commit).items()}
    project = {path: entry for path, entry in files.items() if path.startswith(prefix)}
    can_reach_outside = (
        not project  # inside a submodule
        or any(path.rpartition("/")[2] in _RUNS_ITS_OWN_CODE for path in project)
        or any(entry.mode == SYMLINK_MODE for entry in project.values())
        or ".." in (_pyproject_at(recipe, commit) or "")
    )
    # A script may hold a kernel, and commits that share a build share its compile caches.
    unread = [recipe.results_dir, *([] if recipe.runs_scripts else [recipe.benchmark_dir])]
    ours = tuple(
        f"{folder.relative_to(repo.resolve())}/"
        for folder in map(Path.resolve, unread)
        if folder.parent == repo.resolve() or folder.is_relative_to(repo.resolve() / ".asv")
    )
    return {
        path: entry
        for path, entry in (files if can_reach_outside else project).items()
        if not f"{path}/".startswith(ours)
        and not _READ_BY_PEOPLE.fullmatch(path.removeprefix(prefix))
    }
