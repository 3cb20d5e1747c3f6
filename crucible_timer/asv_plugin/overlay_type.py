"""The `overlay` environment type, by which asv's own commands use our overlay."""

import multiprocessing
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv import environment, util

from crucible_timer.asv_plugin.conf import config_of
from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import EnvironmentSpec, Site
from crucible_timer.sides.build.recipe import BuildCommand, Recipe
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.environments.overlay import Overlay
from crucible_timer.sides.environments.venv import Venv, venv_name
from crucible_timer.sides.side import BuildError, MissingToolsError

_THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class OverlayType(environment.Environment):
    tool_name = "overlay"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        if python not in ("same", _THIS_PYTHON):
            raise environment.EnvironmentUnavailable(
                f"An overlay reuses this Python, {_THIS_PYTHON}, and cannot be {python}; "
                'remove "pythons" from the config'
            )
        self._requirements = requirements
        self._host = Host.this_python()
        self._tree = Path(conf.repo, conf.repo_subdir or "").resolve()
        self._not_the_project = tuple(
            str(Path(folder).resolve()) for folder in (conf.env_dir, conf.benchmark_dir)
        )
        self._overlay: Overlay | None = None
        self._commit: str | None = None
        self._site = Site()
        self.build_failure: str | None = None
        super().__init__(conf, _THIS_PYTHON, requirements, tagged_env_vars)
        self._venv = Venv(
            Path(self._path),
            self._host,
            self._tree,
            self._not_the_project,
            self.requirements,
            dict(self._global_env_vars),
            self.build_env_vars,
        )

    @property
    def dir_name(self) -> str:
        matrix = self.requirements, self.build_env_vars
        return venv_name(self._host, self._tree, self._not_the_project, matrix)

    def overlay(self, conf: Any, repo: Any) -> Overlay:
        if self._overlay is None:
            self._overlay = Overlay(spec_of(self), self._venv, _recipe(conf, repo))
        return self._overlay

    def create(self) -> None:
        self._venv.create()

    def check_presence(self) -> bool:
        return self._venv.is_ready

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self._commit = self.build_failure = None
        try:
            self._site = self.overlay(conf, repo).install(commit_hash)
        # An old commit whose tools are gone for good must not end a whole history.
        except (BuildError, MissingToolsError) as error:
            self.build_failure = str(error)
            raise _NotInstalledError(str(error)) from error
        except CrucibleError as error:
            raise ending_the_run(error) from None
        self._commit = commit_hash
        self._set_commit_hash(commit_hash)

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)

    def run_executable(self, executable: str, args: list[str], **options: Any) -> Any:
        environ = self._venv.environ(options.pop("env", {})) | dict(self._site.environ)
        options["timeout"] = options.get("timeout") or self._install_timeout
        return util.check_output([self.find_executable(executable), *args], env=environ, **options)

    def find_executable(self, executable: str) -> str:
        return util.which(executable, self._venv.search_path(os.environ))

    def _get_installed_commit_hash(self) -> str | None:
        # In memory, not on disk: another process may be using this folder for another commit.
        return self._commit


class _NotInstalledError(util.ProcessError):
    """A commit could not be installed.

    asv goes on to the next commit only after its own kind of error.
    """

    def __init__(self, why: str) -> None:
        super().__init__((why,), 1, "", "")

    def __str__(self) -> str:
        return str(self.args[0])


def ending_the_run(error: CrucibleError) -> Exception:
    """Wrap a failure of ours or git's so that asv stops, and does not blame the commit."""
    is_in_a_pool = multiprocessing.parent_process()  # which passes on only asv's own error
    return util.UserError(str(error)) if is_in_a_pool else error


def spec_of(env: environment.Environment) -> EnvironmentSpec:
    return EnvironmentSpec(env.name, env.python, env.requirements, env.env_vars)


def _recipe(conf: Any, repo: Any) -> Recipe:
    return replace(
        Recipe.of(config_of(conf), Path(repo._path)),
        parse_command=_parse_command,
        build_commands=None if conf.build_command is None else _listed(conf.build_command),
        install_commands=_listed(conf.install_command or []),
        check_out=None if repo.dvcs == "git" else repo.checkout,
    )


def _listed(commands: str | list[str]) -> list[str]:
    return [commands] if isinstance(commands, str) else commands


def _parse_command(text: str, variables: Mapping[str, str]) -> BuildCommand:
    try:
        return BuildCommand(*util.interpolate_command(text, variables))
    except util.UserError as error:
        raise CrucibleError(str(error)) from error
