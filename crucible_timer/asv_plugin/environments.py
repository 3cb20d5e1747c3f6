"""asv's environments as the engine's. All but the overlay hold one commit at a time."""

import functools
import json
import os
from pathlib import Path
from typing import Any

from asv import environment, util
from filelock import FileLock, Timeout

from crucible_timer.asv_plugin.overlay import OverlayType, spec_of
from crucible_timer.asv_plugin.remarks import say
from crucible_timer.errors import CrucibleError
from crucible_timer.git import GitError
from crucible_timer.model.side import Interpreter, Site
from crucible_timer.sides.side import BuildError, Environment

# Asking the environment works for every type, however it is activated.
_SHOW_PYTHON = "import json, os, sys; print('\\n' + json.dumps([sys.executable, dict(os.environ)]))"
_adapted: dict[environment.Environment, Environment] = {}


def adapt(conf: Any, repo: Any, env: environment.Environment) -> Environment:
    if isinstance(env, OverlayType):
        return env.overlay(conf, repo)
    if env not in _adapted:
        _adapted[env] = _AsvEnvironment(conf, repo, env)
    return _adapted[env]


class _AsvEnvironment:
    keeps_libraries = False

    def __init__(self, conf: Any, repo: Any, env: environment.Environment) -> None:
        self._conf, self._repo, self._env = conf, repo, env
        self.spec, self.folder = spec_of(env), Path(env._path)
        self._interpreter: Interpreter | None = None
        if env.can_install_project():
            _keep_to_ourselves(env._path)
        env.create()

    def interpreter(self) -> Interpreter:
        env, commit = self._env, self._env.installed_commit_hash
        if self._interpreter is None or self._interpreter.commit != commit:
            shown = env.run(["-c", _SHOW_PYTHON], env=os.environ | env.env_vars, dots=False)
            python, environ = json.loads(shown.strip().splitlines()[-1])
            if paths := environ.pop("ASV_PYTHONPATH", None):
                environ["PYTHONPATH"] = paths
            self._interpreter = Interpreter(python, environ, commit)
        return self._interpreter

    def install(self, commit: str | None) -> Site:
        if not self._env.can_install_project():
            # --python=same means the working tree, also where that is not installed.
            tree = Path(self._conf.repo, self._conf.repo_subdir or "").absolute()
            return Site(last_paths=tuple(str(p) for p in (tree, tree / "src") if p.is_dir()))
        try:
            if commit:
                self._env.install_project(self._conf, self._repo, commit)
        except util.ProcessError as error:
            if Path(error.args[0]).name == "git":
                raise GitError(f"git could not check out {commit}: {error.stderr}") from error
            raise BuildError(f"the build failed\n{error}\n{error.stderr or ''}".strip()) from error
        except util.UserError as error:
            raise CrucibleError(str(error)) from error
        return Site()


@functools.cache
def _keep_to_ourselves(env_path: str) -> FileLock:
    """Lock the environment until this process ends, or another run would change its commit."""
    Path(env_path).parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{env_path}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Another run is using this environment; waiting for our turn")
        lock.acquire()
    return lock
