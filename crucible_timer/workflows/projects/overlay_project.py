"""A project in the overlay, opened without asv, which is slow to import."""

import functools
import os
import sys
from pathlib import Path

from crucible_timer.cache_dir import open_cache
from crucible_timer.config import CONFIG_NAMES, PLUGIN, Config, Settings
from crucible_timer.git import main_branch, repository_root
from crucible_timer.model.environment import EnvironmentSpec
from crucible_timer.packaged import declared_name, packaged_folder
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.environments.overlay import Overlay
from crucible_timer.sides.environments.venv import Venv, venv_name
from crucible_timer.sides.side import Environment
from crucible_timer.workflows.projects.project import Project

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# The keys that only asv can act on, each with the values that ask for nothing.
_KEYS_FOR_ASV: dict[str, tuple[object, ...]] = {
    "environment_type": ("overlay",),
    "plugins": ([PLUGIN],),
    "pythons": (None, [_PYTHON]),
    "dvcs": (None, "git"),
    "matrix": (None, {}),
    "build_command": (None,),
    **dict.fromkeys(("include", "exclude", "install_command"), (None, [])),
}


def needs_asv(config: Config) -> bool:
    is_local = config.asv.get("repo") and config.folder("repo", ".").is_dir()
    return not is_local or any(
        config.asv.get(key) not in idle for key, idle in _KEYS_FOR_ASV.items()
    )


def implied_config(root: Path) -> Config:
    """The config of a repository that has none. What is built is kept in our cache."""
    folder, own = packaged_folder(root), open_cache(root)
    values = {
        "version": 1,
        "project": declared_name(folder) or root.name,
        "repo": ".",
        "repo_subdir": "" if folder == root else folder.name,
        "plugins": [PLUGIN],
        "environment_type": "overlay",
        **{f"{name}_dir": str(own / name) for name in ("benchmark", "env", "results", "html")},
    }
    return Config(root / CONFIG_NAMES[0], values, Settings())


class OverlayProject(Project):
    """A project in this Python's overlay. It shares its builds with asv's of the same config."""

    def __init__(self, config: Config) -> None:
        repo = repository_root(config.folder("repo", "."))
        super().__init__(config, repo, config.asv.get("branches") or [main_branch(repo)])

    @functools.cached_property
    def environments(self) -> list[Environment]:  # type: ignore[override]
        config, host = self.config, Host.this_python()
        recipe, env_dir = Recipe.of(config, self.repo), config.folder("env_dir", "env")
        tree = (self.repo / recipe.subdir).resolve()
        others = str(env_dir.resolve()), str(recipe.benchmark_dir.resolve())
        folder = os.path.normpath(env_dir / venv_name(host, tree, others, ({}, {})))
        spec = EnvironmentSpec(f"overlay-py{_PYTHON}", _PYTHON)
        variables = {  # those that asv promises to builds and benchmarks
            "ASV": "true",
            "ASV_PROJECT": recipe.name,
            "ASV_CONF_DIR": os.path.normpath(config.path.parent),
            "ASV_ENV_NAME": spec.name,
            "ASV_ENV_DIR": folder,
            "ASV_ENV_TYPE": "overlay",
        }
        return [Overlay(spec, Venv(Path(folder), host, tree, others, {}, variables, {}), recipe)]

    def start_server(self) -> None:
        self.engine.server_for(self.environments[0])
