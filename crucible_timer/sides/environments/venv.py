"""The Python of an overlay: a venv that borrows the host's packages, under the guard."""

import json
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from crucible_timer import cache_dir
from crucible_timer.errors import CrucibleError
from crucible_timer.files import write_atomically
from crucible_timer.processes import run_tied
from crucible_timer.sides.build import tracer
from crucible_timer.sides.cache import hashed
from crucible_timer.sides.environments import guard
from crucible_timer.sides.environments.console_scripts import write_entry_points
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.environments.layer import Layer

_log = logging.getLogger(__name__)


def venv_name(host: Host, tree: Path, not_the_project: Sequence[str], matrix: object) -> str:
    """Name the venv's folder.

    Another host, or another torch, gets another folder: builds may be compiled for them.
    """
    identity = host.path, host.prefixes, host.version_of("torch"), sys.version
    return hashed(matrix, identity, str(tree), not_the_project, __file__)


@dataclass(frozen=True)
class Venv:
    folder: Path
    host: Host
    working_tree: Path
    not_the_project: tuple[str, ...]  # folders that may be inside it
    requirements: Mapping[str, str]
    variables: Mapping[str, str]  # set for builds and benchmarks alike
    build_variables: Mapping[str, str]
    layer: Layer = field(default_factory=Layer)  # first on the host's path, if there is one

    @property
    def packages(self) -> Path:
        return self.folder / self.host.library

    @property
    def python(self) -> str:
        return str(self.folder / "bin" / "python")

    @property
    def is_ready(self) -> bool:
        return (self.folder / "ready").exists() and Path(self.python).exists()

    def create(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.folder}.lock"):
            if not self.is_ready:
                shutil.rmtree(self.folder, ignore_errors=True)
                self._set_up()
            self._copy_guard()
            scripts = self.host.entry_points("console_scripts")
            write_entry_points(self.folder / "bin", self.python, scripts)

    def given_variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        return {**os.environ, **extra, **self.variables}

    def environ(self, extra: Mapping[str, str]) -> dict[str, str]:
        """This process's variables, as they are inside the venv."""
        environ = self.given_variables(extra) | {"PIP_USER": "false"}
        environ[cache_dir.VARIABLE] = str(cache_dir.cache_home())  # XDG_CACHE_HOME will be moved
        environ.pop(guard.TARGET_VARIABLE, None)
        environ.pop("PYTHONPATH", None)  # the guard lends what it named, less the working tree
        if paths := environ.pop("ASV_PYTHONPATH", None):
            environ["PYTHONPATH"] = paths
        return environ | {"PATH": os.pathsep.join(self.search_path(environ))}

    def search_path(self, environ: Mapping[str, str]) -> list[str]:
        ours = str(self.folder / "bin"), *self.host.scripts
        return [*ours, *environ.get("PATH", os.defpath).split(os.pathsep)]

    def _guard_settings(self) -> dict[str, Any]:
        tree, host = self.working_tree.resolve(), self.host
        others = (*host.site_dirs, *host.prefixes, *self.not_the_project)
        return {
            "path": host.path,
            "site_dirs": host.site_dirs,
            "working_trees": [str(tree)] if tree.is_dir() else [],
            "not_the_project": sorted({str(Path(folder).resolve()) for folder in others}),
            "timer": str(Path(__file__).resolve().parents[2]),
            "layer": vars(self.layer),
        }

    def _copy_guard(self) -> None:
        start = f"import {guard.MODULE} as g; g.start()\n"
        trace = f"import os; {tracer.VARIABLE!r} in os.environ and __import__({tracer.MODULE!r})"
        files = {
            f"{tracer.MODULE}.py": Path(tracer.__file__).read_bytes() + b"start()\n",
            f"{tracer.MODULE}.pth": f"{trace}\n".encode(),
            f"{guard.MODULE}.py": Path(guard.__file__).read_bytes(),
            guard.HOST_FILE: json.dumps(self._guard_settings()).encode(),
            f"{guard.MODULE}.pth": start.encode(),
        }
        for name, content in files.items():
            path = self.packages / name
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content)

    def _set_up(self) -> None:
        # In UTF-8 mode, without which venv fails on an accented path in the C locale.
        self._run(self.host.python, "-I", "-Xutf8", "-m", "venv", "--without-pip", str(self.folder))
        self._copy_guard()
        (self.folder / "pip.conf").symlink_to(Path(self.host.prefixes[0], "pip.conf"))
        wanted = [
            f"{name.removeprefix('pip+')}{'==' if version[:1].isdigit() else ''}{version}"
            for name, version in self.requirements.items()
        ]
        if missing := self.host.unmet(wanted):
            _log.warning(f"Installing what the matrix adds to this Python: {', '.join(missing)}")
            self._run(self.python, "-m", "pip", "install", *missing)
        (self.folder / "ready").touch()

    def _run(self, *words: str) -> None:
        status, output = run_tied(words, self.environ(self.build_variables))
        if status:
            raise CrucibleError(f"cannot set up {self.folder}: {shlex.join(words)} says\n{output}")
