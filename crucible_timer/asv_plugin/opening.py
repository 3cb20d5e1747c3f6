"""Opening a project through asv, for the commands that need its environments or store results."""

from contextlib import AbstractContextManager
from pathlib import Path

from crucible_timer.asv_plugin.install import install, require_supported_asv
from crucible_timer.config import Config, load_config
from crucible_timer.git import forget_calling_repository
from crucible_timer.workflows.projects.project import Project


def open_project(
    config: Config | Path | None, working_tree: Path | None = None
) -> AbstractContextManager[Project]:
    """Load the project that a config describes, through asv. None means the nearest config.

    `working_tree` is a folder to keep out of the measurements, where "repo" is a copy of it.
    """
    require_supported_asv()  # before the next line imports it
    from crucible_timer.asv_plugin.asv_project import open_asv_project

    forget_calling_repository()
    config = config if isinstance(config, Config) else load_config(config)
    return open_asv_project(config, working_tree, install)
