"""asv's environments as the engine's. All but the overlay hold one commit at a time."""

import functools
import json
import os
from pathlib import Path
from typing import Any

from asv import environment, util
from filelock import FileLock, Timeout

from crucible_timer import cache_dir
from crucible_timer.asv_plugin.conf import config_of
from crucible_timer.asv_plugin.overlay_type import OverlayType, ending_the_run, spec_of
from crucible_timer.asv_plugin.results.remarks import say
from crucible_timer.errors import CrucibleError
from crucible_timer.git import GitError
from crucible_timer.model.environment import Interpreter, Site
from crucible_timer.processes import tied_children
from crucible_timer.sides.cache import DEFAULT_SIZE, FolderCache
from crucible_timer.sides.checkout import check_out
from crucible_timer.sides.environments.guard import remove_locks
from crucible_timer.sides.isolation.compile_caches import prepare_caches
from crucible_timer.sides.side import BuildError, BuildTimeoutError, Environment

# Asking the environment works for every type, however it is activated.
_SHOW_PYTHON = "import json, os, sys; print('\\n' + json.dumps([sys.executable, dict(os.environ)]))"
_adapted: dict[environment.Environment, Environment] = {}


def install() -> None:
    """Make asv's own installs use our checkouts, and end with this process."""
    stock_create = environment.Environment.create
    stock_install = environment.Environment.install_project

    def install_project(self: Any, conf: Any, repo: Any, commit_hash: str) -> None:
        try:
            with tied_children(util):
                stock_install(self, conf, _OurCheckouts(repo), commit_hash)
        except GitError as error:
            raise ending_the_run(error) from None

    environment.Environment.create = tied_children(util)(stock_create)
    environment.Environment.install_project = install_project


def adapt(conf: Any, repo: Any, env: environment.Environment) -> Environment:
    if isinstance(env, OverlayType):
        return env.overlay(conf, repo)
    if config_of(conf).settings.build and env.can_install_project():
        raise CrucibleError(
            'a build in place needs "environment_type": "overlay"; otherwise use "build_command"'
        )
    if env not in _adapted:
        _adapted[env] = _AsvEnvironment(conf, repo, env)
    return _adapted[env]


class _AsvEnvironment:
    keeps_libraries = False

    def __init__(self, conf: Any, repo: Any, env: environment.Environment) -> None:
        self._conf, self._repo, self._env = conf, repo, env
        self.spec, self.folder = spec_of(env), Path(env._path)
        self._interpreter: Interpreter | None = None
        self._sites: dict[str, Site] = {}
        size = max(getattr(conf, "build_cache_size", 0), DEFAULT_SIZE)
        self._compile_caches = FolderCache(self.folder / "compiled", size)
        if env.can_install_project():
            _lock_environment(env._path)
        with tied_children(util):
            env.create()

    def keeps_sides_apart(self) -> bool:
        return False

    def builds_alone(self, commit: str) -> bool:
        return True

    def interpreter(self) -> Interpreter:
        env, commit = self._env, self._env.installed_commit_hash
        if self._interpreter is None or self._interpreter.commit != commit:
            shown = env.run(["-c", _SHOW_PYTHON], env=os.environ | env.env_vars, dots=False)
            python, environ = json.loads(shown.strip().splitlines()[-1])
            if paths := environ.pop("ASV_PYTHONPATH", None):
                environ["PYTHONPATH"] = paths
            environ[cache_dir.VARIABLE] = str(cache_dir.cache_home())
            self._interpreter = Interpreter(python, environ, commit)
        return self._interpreter

    def install(self, commit: str | None) -> Site:
        if not self._env.can_install_project():
            # --python=same means the working tree, also where that is not installed.
            tree = Path(self._conf.repo, self._conf.repo_subdir or "").absolute()
            return Site(last_paths=tuple(str(p) for p in (tree, tree / "src") if p.is_dir()))
        try:
            if commit:
                with tied_children(util):
                    self._env.install_project(self._conf, _OurCheckouts(self._repo), commit)
        except util.ProcessError as error:
            if Path(error.args[0]).name == "git":
                raise GitError(f"git could not check out {commit}: {error.stderr}") from error
            kind = BuildTimeoutError if error.retcode == util.TIMEOUT_RETCODE else BuildError
            raise kind(f"the build failed\n{error}\n{error.stderr or ''}".strip()) from error
        except util.UserError as error:
            raise CrucibleError(str(error)) from error
        commit = commit or self._env.installed_commit_hash
        return self._site(commit) if commit else Site()

    def _site(self, commit: str) -> Site:
        """Give the commit compile caches of its own."""
        caches = self._compile_caches.take(commit, lambda _: self._sites.pop(commit, None))
        self._compile_caches.release(keep=1)
        if commit not in self._sites:
            environ = os.environ | self._env.env_vars
            self._sites[commit] = Site(prepare_caches(caches, environ, has_guard=False))
        remove_locks(str(caches))  # the environment is ours alone, and runs one worker at a time
        return self._sites[commit]


class _OurCheckouts:
    """asv's repository, except that it checks out without cloning, which not every clone allows."""

    def __init__(self, repo: Any) -> None:
        self._repo = repo

    def __getattr__(self, name: str) -> Any:
        return getattr(self._repo, name)

    def checkout(self, folder: str, commit: str) -> None:
        if self._repo.dvcs == "git":
            check_out(Path(self._repo._path), commit, Path(folder))
        else:
            self._repo.checkout(folder, commit)


@functools.cache
def _lock_environment(env_path: str) -> FileLock:
    """Lock the environment until this process ends, or another run would change its commit."""
    Path(env_path).parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{env_path}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Another run is using this environment; waiting for our turn")
        lock.acquire()
    return lock
