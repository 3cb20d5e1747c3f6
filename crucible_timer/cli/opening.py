"""Opening the project that the command line describes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from crucible_timer.config import (
    PLUGIN,
    Config,
    Programs,
    find_config,
    load_config,
    parse_timer,
)
from crucible_timer.git import repository_root
from crucible_timer.options import check_option
from crucible_timer.workflows.projects.overlay_project import (
    OverlayProject,
    implied_config,
    needs_asv,
)
from crucible_timer.workflows.projects.project import Project, opened


def open_project(
    config_path: Path | None,
    scripts: Sequence[str] | None = None,
    pytest: Sequence[str] | None = None,
    timers: Sequence[str] | None = None,
    build: str | None = None,
    commands: Sequence[str] | None = None,
    tolerance: float | None = None,
) -> AbstractContextManager[Project]:
    """`scripts`, `pytest` and `commands` replace the config's suites, and need no config."""
    programs = Programs(tuple(scripts or ()), tuple(pytest or ()), tuple(commands or ()))
    config = _config_for(config_path, programs) if programs else load_config(config_path)
    if timers:
        names = (*config.settings.timers, *(parse_timer(name, "--timer") for name in timers))
        config = config.with_settings(timers=tuple(dict.fromkeys(names)))
    if build is not None:
        config = config.with_settings(build=build)
    if tolerance is not None:
        check_option("tolerance", tolerance, "--tolerance")
        config = config.with_settings(tolerance=tolerance)
    if needs_asv(config):
        from crucible_timer.asv_plugin import opening

        return opening.open_project(config)
    return opened(config, OverlayProject)


def _config_for(path: Path | None, programs: Programs) -> Config:
    """A config that does not list the plugin is for asv alone, unless the user names it."""
    config = load_config(path) if path or find_config(Path.cwd()) else None
    if not config or not (path or PLUGIN in config.asv.get("plugins", ())):
        config = implied_config(repository_root(Path.cwd()))
    return config.running(programs)
