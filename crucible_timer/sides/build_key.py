"""Which commits share a build."""

import contextlib
import hashlib
import json
import re
import tomllib
from pathlib import Path, PurePosixPath

from crucible_timer.git import git, try_git
from crucible_timer.sides.build_tools import declared_requirements, name_of
from crucible_timer.sides.checkout import SYMLINK_MODE, TreeEntry, list_tree
from crucible_timer.sides.host import entry_points, installed_version
from crucible_timer.sides.recipe import Recipe
from crucible_timer.sides.side import BuildError

_READ_BY_PEOPLE = re.compile(
    r"[^/]+\.(md|rst)|(README|LICEN[CS]E|CHANGE|NOTES|notes)[\w-]*(\.txt)?|asv\.conf\.jsonc?"
    r"|\.gitlab-ci\.yml|\.github/.*|docs?/.*\.(md|rst|txt|png|jpg|svg|gif|html|css)"
)
_RUNS_ITS_OWN_CODE = {"setup.py", "CMakeLists.txt", "meson.build", "Cargo.toml", "hatch_build.py"}
# setuptools runs these plugins whether or not a project asks for them.
_PLUGIN_GROUPS = ("setuptools.file_finders", "setuptools.finalize_distribution_options")


def build_key(recipe: Recipe, commit: str) -> str:
    """Equal for two commits only if they differ in nothing that the build could read."""
    how = [recipe.name, recipe.subdir, recipe.build_commands, recipe.install_commands]
    # The project's own commands are given the commit, and may do anything with it.
    is_opaque = recipe.check_out or recipe.has_own_commands
    inputs = commit if is_opaque else _build_inputs(recipe, commit)
    return hashlib.sha256(json.dumps([how, inputs, _tools(recipe, commit)]).encode()).hexdigest()[
        :20
    ]


def _tools(recipe: Recipe, commit: str) -> dict[str, str | None]:
    """This Python's versions of what takes part in the build."""
    plugins = (entry.dist for group in _PLUGIN_GROUPS for entry in entry_points(group))
    names = {"setuptools", *(found.name for found in plugins if found)}
    text = try_git(
        recipe.repo, "show", f"{commit}:{PurePosixPath(recipe.subdir, 'pyproject.toml')}"
    )
    with contextlib.suppress(tomllib.TOMLDecodeError, BuildError):  # the build will say so
        names.update(map(name_of, declared_requirements(tomllib.loads(text or ""))))
    return {name: installed_version(name) for name in sorted(names)}


def _build_inputs(recipe: Recipe, commit: str) -> dict[str, TreeEntry]:
    repo, subdir = recipe.repo, PurePosixPath(recipe.subdir)
    files = list_tree(repo, commit)
    project = {path: entry for path, entry in files.items() if path.is_relative_to(subdir)}
    pyproject = subdir / "pyproject.toml"
    can_reach_outside = (
        not project  # inside a submodule
        or any(path.name in _RUNS_ITS_OWN_CODE for path in project)
        or any(entry.mode == SYMLINK_MODE for entry in project.values())
        or (pyproject in project and ".." in git(repo, "show", f"{commit}:{pyproject}"))
    )
    # A script may hold a kernel, and commits that share a build share its compile caches.
    unread = [recipe.results_dir, *([] if recipe.runs_scripts else [recipe.benchmark_dir])]
    ours = [
        PurePosixPath(folder.relative_to(repo.resolve()))
        for folder in map(Path.resolve, unread)
        if folder.parent == repo.resolve() or folder.is_relative_to(repo.resolve() / ".asv")
    ]
    return {
        str(path): entry
        for path, entry in (files if can_reach_outside else project).items()
        if not any(path.is_relative_to(folder) for folder in ours)
        and not _READ_BY_PEOPLE.fullmatch(
            str(path.relative_to(subdir) if path in project else path)
        )
    }
