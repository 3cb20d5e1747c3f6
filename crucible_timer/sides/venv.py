"""The Python of an overlay: a venv that borrows this Python's packages, under the guard."""

import json
import logging
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from crucible_timer.errors import CrucibleError
from crucible_timer.files import write_atomically
from crucible_timer.processes import run_tied
from crucible_timer.sides import binaries, guard, tracer
from crucible_timer.sides.host import entry_points, unmet_requirements
from crucible_timer.sides.scripts import write_entry_points

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Venv:
    folder: Path
    host: Mapping[str, Any]  # what the guard is told of this Python
    requirements: Mapping[str, str]
    variables: Mapping[str, str]  # set for builds and benchmarks alike
    build_variables: Mapping[str, str]

    @property
    def python(self) -> str:
        return str(self.folder / "bin" / "python")

    @property
    def is_ready(self) -> bool:
        return (self.folder / "ready").exists() and Path(self.python).exists()

    def lock(self) -> FileLock:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.folder}.lock")

    def create(self) -> None:
        with self.lock():
            if not self.is_ready:
                shutil.rmtree(self.folder, ignore_errors=True)
                self._set_up()
            self._copy_guard()
            write_entry_points(self.folder / "bin", self.python, entry_points("console_scripts"))

    def environ(self, extra: Mapping[str, str]) -> dict[str, str]:
        """This process's variables, as they are inside the venv."""
        environ = {**os.environ, **extra, **self.variables, "PIP_USER": "false"}
        environ.pop(guard.TARGET_VARIABLE, None)
        environ.pop("PYTHONPATH", None)  # the guard lends what it named, less the working tree
        if paths := environ.pop("ASV_PYTHONPATH", None):
            environ["PYTHONPATH"] = paths
        return environ | {"PATH": os.pathsep.join(self.search_path(environ))}

    def search_path(self, environ: Mapping[str, str]) -> list[str]:
        ours = str(self.folder / "bin"), sysconfig.get_path("scripts")
        return [*ours, *environ.get("PATH", os.defpath).split(os.pathsep)]

    def _copy_guard(self) -> None:
        packages = sysconfig.get_path("purelib", "venv", {"base": str(self.folder)})
        start = f"import {guard.MODULE} as g, {binaries.MODULE} as b; g.start(b)\n"
        trace = f"import os; {tracer.VARIABLE!r} in os.environ and __import__({tracer.MODULE!r})"
        files = {
            f"{tracer.MODULE}.py": Path(tracer.__file__).read_bytes() + b"start()\n",
            f"{tracer.MODULE}.pth": f"{trace}\n".encode(),
            f"{binaries.MODULE}.py": Path(binaries.__file__).read_bytes(),
            f"{guard.MODULE}.py": Path(guard.__file__).read_bytes(),
            guard.HOST_FILE: json.dumps(self.host).encode(),
            f"{guard.MODULE}.pth": start.encode(),
        }
        for name, content in files.items():
            path = Path(packages, name)
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content)

    def _set_up(self) -> None:
        # In UTF-8 mode, without which venv fails on an accented path in the C locale.
        self._run(sys.executable, "-I", "-Xutf8", "-m", "venv", "--without-pip", str(self.folder))
        self._copy_guard()
        wanted = [
            f"{name.removeprefix('pip+')}{'==' if version[:1].isdigit() else ''}{version}"
            for name, version in self.requirements.items()
        ]
        if missing := unmet_requirements(wanted):
            _log.warning(f"Installing what the matrix adds to this Python: {', '.join(missing)}")
            self._run(self.python, "-m", "pip", "install", *missing)
        (self.folder / "ready").touch()

    def _run(self, *words: str) -> None:
        status, output = run_tied(words, self.environ(self.build_variables))
        if status:
            raise CrucibleError(f"cannot set up {self.folder}: {shlex.join(words)} says\n{output}")
