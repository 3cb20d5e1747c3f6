"""The adapter: asv's commands call the engine, and asv's environments are one kind of side."""

import importlib.metadata
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from crucible_timer.config import Programs
from crucible_timer.errors import CrucibleError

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
    config_path: Path | None,
    working_tree: Path | None = None,
    *,
    scripts: Sequence[str] | None = None,
    pytest: Sequence[str] | None = None,
) -> AbstractContextManager["Project"]:
    """Load the project that the config describes.

    `working_tree` is a folder to keep out of the measurements, where "repo" is a copy of it.
    `scripts` and `pytest` take the place of the config's suites, and need no config.
    """
    require_supported_asv()  # before the next line imports it
    from crucible_timer.asv_plugin.project import open_asv_project

    programs = Programs(tuple(scripts or ()), tuple(pytest or ()))
    return open_asv_project(config_path, working_tree, programs)
