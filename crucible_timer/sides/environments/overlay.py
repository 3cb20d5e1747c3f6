"""The overlay: this Python's packages, with one commit of the project on top."""

import functools
import json
import logging
import os
import sys
import time
from pathlib import Path

from filelock import FileLock

from crucible_timer.cache_dir import cache_home, mark_in_use
from crucible_timer.model.environment import EnvironmentSpec, Interpreter, Site
from crucible_timer.sides.build.builder import Builder
from crucible_timer.sides.build.key import BuildKey, build_key
from crucible_timer.sides.build.package_files import places_of, relink
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.targets import Target
from crucible_timer.sides.cache import DEFAULT_SIZE, FolderCache
from crucible_timer.sides.checkout import list_tree
from crucible_timer.sides.environments import guard
from crucible_timer.sides.environments.host import other_checkouts
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.isolation import links
from crucible_timer.sides.isolation.compile_caches import prepare_caches
from crucible_timer.sides.isolation.local_files import LocalFiles, find_local_files
from crucible_timer.sides.isolation.missing_code import require_ignored_code
from crucible_timer.sides.side import BuildError

_log = logging.getLogger(__name__)
_most_held = DEFAULT_SIZE  # an overlay lets go of its older builds, so that they can be removed


def hold_at_least(count: int) -> None:
    """Keep that many builds from being removed, for a measurement with that many sides."""
    global _most_held
    _most_held = max(_most_held, count)


class Overlay:
    """An environment that builds each commit into a folder of its own, and uninstalls nothing.

    So several commits can be measured side by side, and two runs can share it. So several commits
    can be measured side by side, and two runs can share the environment.
    """

    keeps_libraries = True

    def __init__(self, spec: EnvironmentSpec, venv: Venv, recipe: Recipe) -> None:
        self.spec, self.folder, self.venv, self.recipe = spec, venv.folder, venv, recipe
        self._targets = FolderCache(venv.folder / "targets", max(recipe.kept_builds, DEFAULT_SIZE))
        self._keys: dict[str, BuildKey] = {}
        self._local: dict[str, LocalFiles] = {}
        self._failures: dict[str, BuildError] = {}
        self._sites: dict[str, Site] = {}
        venv.create()
        mark_in_use(venv.folder, venv.working_tree)
        self._started = time.time()

    def keeps_sides_apart(self) -> bool:
        return True

    def builds_alone(self, commit: str) -> bool:
        return self._key(commit).builds_alone

    def interpreter(self) -> Interpreter:
        return Interpreter(self.venv.python, self.venv.environ(self.spec.env_vars))

    def install(self, commit: str | None) -> Site:
        if commit is None:
            return Site()
        name = self._key(commit).name
        was_held, target = self._targets.holds(name), self._build(commit, name)
        self._targets.release(keep=_most_held)
        if commit not in self._sites or not was_held:
            self._sites[commit] = self._site(commit, target)
        return self._sites[commit]

    @functools.cached_property
    def _other_checkouts(self) -> list[str]:
        return other_checkouts(self.recipe)

    def _key(self, commit: str) -> BuildKey:
        if commit not in self._keys:
            recipe, ours = self.recipe, (*self.recipe.output_dirs, cache_home().resolve())
            self._local[commit] = local = find_local_files(recipe.repo, commit, ours)
            self._keys[commit] = build_key(recipe, self.venv.host, commit, local.unchanged)
        return self._keys[commit]

    def _link_local_files(self, commit: str, target: Target) -> Path:
        """Link the user's data into the build.

        Returns the file that lists the links, for its copy.
        """
        recipe, local, file = self.recipe, self._local[commit], target.links_file
        require_ignored_code(recipe, commit, local.code, target)
        own = {name: str(recipe.repo / name) for name in local.unchanged} | target.made_in_place
        shared = {name: str(recipe.repo / name) for name in local.data}
        old, new = links.Links.read(file), links.Links(own, shared)
        if old != new:
            places = places_of(target.packages, list_tree(recipe.repo, commit), recipe.subdir)
            relink(target.packages, places, old, new)
            new.write(file)
        return file

    def _site(self, commit: str, target: Target) -> Site:
        host_modules, host_records = self.venv.host.copy_of(*target.distributions)
        names, unbuilt = target.modules | host_modules, dict(target.unbuilt.modules)
        for distribution, folder in target.unbuilt.distributions.items():
            modules, records = self.venv.host.copy_of(distribution)
            unbuilt |= dict.fromkeys(modules, folder)
            host_records = [*host_records, *records]
        provided = target.modules | sys.stdlib_module_names
        unbuilt = {name: folder for name, folder in unbuilt.items() if name not in provided}
        described = {
            "paths": [str(path) for path in target.paths],
            "names": sorted(names),
            "unbuilt": unbuilt,
            "working_trees": self._other_checkouts,
            "host_records": host_records,
            "caches": str(target.caches),
            "started": self._started,
        }
        usual = self.interpreter().environ
        environ = prepare_caches(target.caches, usual) | {
            guard.TARGET_VARIABLE: json.dumps(described),
            links.VARIABLE: str(self._link_local_files(commit, target)),
            "ASV_COMMIT": commit,
            "PATH": f"{target.scripts}{os.pathsep}{usual['PATH']}",
        }
        return Site(environ, guard.MODULE, names.union(unbuilt))

    def _build(self, commit: str, name: str) -> Target:
        """Take the commit's build from the cache, and make it first if need be."""

        def fill(folder: Path) -> None:
            key = self._key(commit)
            builder = Builder(self.venv, self.recipe, commit, key, self._local[commit].unchanged)
            # So that one of a family is built, and the others are patched from it. There are few
            # names, as a lock's file stays.
            with FileLock(self.folder / f"family-{key.family[:2]}.lock"):
                builder.build(Target(folder), map(Target, self._targets.folders()))

        if name in self._failures:
            raise self._failures[name]
        try:
            return Target(self._targets.take(name, fill))
        except BuildError as error:
            self._failures[name] = error
            _log.error(f"{commit[:8]}: {error}")
            raise
