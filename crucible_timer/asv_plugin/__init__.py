"""The adapter: asv's commands call the engine, and asv's environments are one kind of side."""

import importlib.metadata
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from crucible_timer.config import Config, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import forget_calling_repository

if TYPE_CHECKING:
    from crucible_timer.workflows.project import Project

SUPPORTED = {"asv": ">=0.6.6,<0.7", "asv_runner": ">=0.3.2,<0.4"}


def require_supported_asv() -> None:
    for name, versions in SUPPORTED.items():
        try:
            found = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found = None
        if not found or not SpecifierSet(versions).contains(found, prereleases=True):
            raise CrucibleError(
                f"crucible-timer needs {name}{versions}, but finds {found or 'none'}; "
                f"run `pip install '{name}{versions}'`"
            )


def setup() -> None:
    """Put the plugin in place. asv calls this when the config lists it."""
    from crucible_timer.asv_plugin.install import install

    install()


def open_project(
    config: Config | Path | None, working_tree: Path | None = None
) -> AbstractContextManager["Project"]:
    """Load the project that a config describes, through asv. None means the nearest config.

    `working_tree` is a folder to keep out of the measurements, where "repo" is a copy of it.
    """
    require_supported_asv()  # before the next line imports it
    from crucible_timer.asv_plugin.project import open_asv_project

    forget_calling_repository()
    config = config if isinstance(config, Config) else load_config(config)
    return open_asv_project(config, working_tree)
