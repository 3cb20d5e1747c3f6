"""An asv project, as our own commands see it. Only storing results changes anything in asv."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from asv import environment, util
from asv.benchmarks import Benchmarks
from asv.config import Config as AsvConfig
from asv.machine import Machine
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo
from asv.results import Results

from crucible_timer.asv_plugin.conf import name_default_branch, naming_a_broken_pyproject
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.asv_plugin.results.recording import record
from crucible_timer.config import PLUGIN, Config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import repository_root
from crucible_timer.model.environment import EnvironmentSpec
from crucible_timer.model.result import Measured
from crucible_timer.sides.side import Environment
from crucible_timer.suites.suite import Entry
from crucible_timer.workflows.projects.project import Project, opened


class AsvProject(Project):
    def __init__(
        self,
        config: Config,
        env_spec: Sequence[str] | None = None,
        working_tree: Path | None = None,
        install_plugin: Callable[[], None] = lambda: None,  # unless asv has done so
    ) -> None:
        self._install_plugin = install_plugin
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

    def save_catalog(self, entries: Iterable[Entry]) -> None:
        self._install_plugin()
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
        self._install_plugin()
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


@contextlib.contextmanager
def open_asv_project(
    config: Config, working_tree: Path | None, install_plugin: Callable[[], None]
) -> Iterator[Project]:
    make = functools.partial(AsvProject, working_tree=working_tree, install_plugin=install_plugin)
    try:
        with naming_a_broken_pyproject(), opened(config, make) as project:
            yield project
    except (util.UserError, util.ProcessError, environment.EnvironmentUnavailable) as error:
        raise CrucibleError(str(error)) from error
