"""An asv project, as our own commands see it. Only storing results changes anything in asv."""

import contextlib
import functools
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.config import Config as AsvConfig
from asv.machine import Machine
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo
from asv.results import Results

from crucible_timer.asv_plugin import setup
from crucible_timer.asv_plugin.conf import name_default_branch, naming_a_broken_pyproject
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.asv_plugin.machine import machine_from_hardware, registered_machine
from crucible_timer.asv_plugin.recording import record
from crucible_timer.config import PLUGIN, Config, Programs, find_config, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import forget_calling_repository, repository_root
from crucible_timer.model.result import Measured
from crucible_timer.model.side import EnvironmentSpec
from crucible_timer.scaffold.asv_config import implied_config
from crucible_timer.sides.side import Environment
from crucible_timer.suites.suite import Entry
from crucible_timer.workflows.project import Project


class AsvProject(Project):
    def __init__(
        self,
        config: Config,
        env_spec: Sequence[str] | None = None,
        working_tree: Path | None = None,
    ) -> None:
        self._conf = conf = AsvConfig.from_json(dict(config.asv))
        self._env_spec = env_spec
        for plugin in (plugin for plugin in conf.plugins if plugin != PLUGIN):
            try:
                plugin_manager.import_plugin(plugin)
            except ImportError as error:
                raise CrucibleError(
                    f"{config.path}: the plugin {plugin!r} cannot be imported: {error}"
                ) from error
        if Path(conf.repo).is_dir():
            conf.repo = str(repository_root(Path(conf.repo).absolute()))
        name_default_branch(conf)
        self.asv_repo = get_repo(conf)
        self.asv_repo.pull()
        conf.repo = str(
            working_tree or conf.repo
        )  # from here on, only the overlay's guard reads it
        super().__init__(config, Path(self.asv_repo._path), conf.branches)

    @functools.cached_property
    def environments(self) -> list[Environment]:  # type: ignore[override]
        found = list(environment.get_environments(self._conf, self._env_spec))
        if found and all(env.can_install_project() for env in found):
            return [adapt(self._conf, self.asv_repo, env) for env in found]
        if self._env_spec:
            raise CrucibleError("-E must name an environment that can install a commit")
        raise CrucibleError(
            f"{self.config.path}: no environment can install a commit; "
            'set "environment_type": "overlay"'
        )

    def describe_machine(self, name: str | None, by_hardware: bool = False) -> dict[str, str]:
        return (None if by_hardware else registered_machine(name)) or machine_from_hardware(name)

    def save_catalog(self, entries: Iterable[Entry]) -> None:
        setup()
        Benchmarks(self._conf, entries).save()

    def store(
        self,
        machine: Mapping[str, str],
        environment: EnvironmentSpec,
        commit: str,
        entries: Mapping[str, Entry],
        measured: Mapping[str, Measured],
        append: bool = False,
    ) -> None:
        setup()
        asv_machine, env = Machine(), environment
        vars(asv_machine).update(machine)
        asv_machine.save(self._conf.results_dir)
        params = {**machine, "python": env.python, **env.requirements}
        date = self.asv_repo.get_date(commit)
        results = Results(
            params, env.requirements, commit, date, env.python, env.name, env.env_vars
        )
        results.load_data(self._conf.results_dir)
        record(results, entries, measured, append)
        results.save(self._conf.results_dir)


def _config_for(path: Path | None, programs: Programs) -> Config:
    config = load_config(path) if path or find_config(Path.cwd()) else None
    if not config or not (path or PLUGIN in config.asv.get("plugins", ())):
        config = implied_config(repository_root(Path.cwd()))
    return config.running(programs)


@contextlib.contextmanager
def open_asv_project(
    config_path: Path | None, working_tree: Path | None, programs: Programs
) -> Iterator[Project]:
    """It changes to the config's folder, as asv does, so make the user's paths absolute first."""
    forget_calling_repository()
    config = _config_for(config_path, programs) if programs else load_config(config_path)
    config.require_plugin()
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    logging.getLogger().addHandler(warnings)
    try:
        with contextlib.chdir(config.path.parent), naming_a_broken_pyproject():
            project = AsvProject(config, working_tree=working_tree)
            with contextlib.closing(project.engine):
                yield project
    except (util.UserError, util.ProcessError, environment.EnvironmentUnavailable) as error:
        raise CrucibleError(str(error)) from error
    finally:
        logging.getLogger().removeHandler(warnings)
