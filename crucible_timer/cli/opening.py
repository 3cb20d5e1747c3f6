"""Opening the project that the command line describes."""

from contextlib import AbstractContextManager
from pathlib import Path

from crucible_timer.cli.options import Sources
from crucible_timer.config import (
    PLUGIN,
    Config,
    Runnables,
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
    sources: Sources, tolerance: float | None = None
) -> AbstractContextManager[Project]:
    """Open it with these flags laid over its config. Scripts, tests and commands need no config."""
    named = sources.scripts, sources.pytest, sources.commands
    programs, config_path = Runnables(*(tuple(some or ()) for some in named)), sources.config
    config = _config_for(config_path, programs) if programs else load_config(config_path)
    if timers := sources.timers:
        names = (*config.settings.timers, *(parse_timer(name, "--timer") for name in timers))
        config = config.with_settings(timers=tuple(dict.fromkeys(names)))
    if sources.build is not None:
        config = config.with_settings(build=sources.build)
    if tolerance is not None:
        check_option("tolerance", tolerance, "--tolerance")
        config = config.with_settings(tolerance=tolerance)
    if needs_asv(config):
        from crucible_timer.asv_plugin import opening

        return opening.open_project(config)
    return opened(config, OverlayProject)


def _config_for(path: Path | None, programs: Runnables) -> Config:
    """The config under which these scripts or commands run.

    A config that does not list the plugin is for asv alone, unless the user names it.
    """
    config = load_config(path) if path or find_config(Path.cwd()) else None
    if not config or not (path or PLUGIN in config.asv.get("plugins", ())):
        config = implied_config(repository_root(Path.cwd()))
    return config.running(programs)
