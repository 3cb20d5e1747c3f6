"""The overlay: this Python's packages, with one commit of the project on top."""

import functools
import json
import logging
import os
import sys
import time

from filelock import FileLock

from crucible_timer.model.side import EnvironmentSpec, Interpreter, Site
from crucible_timer.sides import guard
from crucible_timer.sides.build import build_target
from crucible_timer.sides.build_key import BuildKey, build_key
from crucible_timer.sides.caches import prepare_caches
from crucible_timer.sides.host import other_checkouts
from crucible_timer.sides.recipe import Recipe
from crucible_timer.sides.side import BuildError
from crucible_timer.sides.targets import Target, Targets
from crucible_timer.sides.venv import Venv

_log = logging.getLogger(__name__)


class Overlay:
    """Each commit is built into a folder of its own, and nothing is ever uninstalled.

    So several commits can be measured side by side, and two runs can share the environment.
    """

    keeps_libraries = True

    def __init__(self, spec: EnvironmentSpec, venv: Venv, recipe: Recipe) -> None:
        self.spec, self.folder, self.venv, self.recipe = spec, venv.folder, venv, recipe
        self._targets = Targets(venv.folder / "targets", recipe.kept_builds, venv.lock)
        self._keys: dict[str, BuildKey] = {}
        self._failures: dict[str, BuildError] = {}
        self._sites: dict[str, Site] = {}
        venv.create()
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
        key = self._key(commit)
        if commit not in self._sites or not self._targets.is_held(key.name):
            self._sites[commit] = self._site(commit, self._build(commit, key))
        return self._sites[commit]

    @functools.cached_property
    def _other_checkouts(self) -> list[str]:
        return other_checkouts(self.recipe)

    def _key(self, commit: str) -> BuildKey:
        if commit not in self._keys:
            self._keys[commit] = build_key(self.recipe, self.venv.host, commit)
        return self._keys[commit]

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
            "ASV_COMMIT": commit,
            "PATH": f"{target.scripts}{os.pathsep}{usual['PATH']}",
        }
        return Site(environ, guard.MODULE, names.union(unbuilt))

    def _build(self, commit: str, key: BuildKey) -> Target:
        targets, name = self._targets, key.name
        fill = functools.partial(
            build_target, self.venv, self.recipe, commit, key, targets.manifests()
        )
        if target := targets.get(name):
            return target
        if name in self._failures:
            raise self._failures[name]
        try:
            # Few names, as a lock's file stays.
            with FileLock(self.folder / f"family-{key.family[:2]}.lock"):
                return targets.get(name) or targets.add(name, fill)
        except BuildError as error:
            self._failures[name] = error
            _log.error(f"{commit[:8]}: {error}")
            raise
