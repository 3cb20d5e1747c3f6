import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from crucible_timer.asv_plugin.opening import open_project
from tests.projects import Project


class Sides(Project):
    """A project in whose environment a test runs its own code, as a worker would."""

    def environment(self):
        """As a new run would open it."""
        with open_project(self.root / "asv.conf.json") as opened:
            self.opened = opened.environments[0]
        return self.opened

    def begin(self, commit, code, environment=None):
        environment = environment or getattr(self, "opened", None) or self.environment()
        site, interpreter = environment.install(commit), environment.interpreter()
        start = f"import pathlib; root = pathlib.Path({json.dumps(str(self.root))})\n"
        return subprocess.Popen(
            [interpreter.python, "-P", "-c", start + textwrap.dedent(code)],
            env={**interpreter.environ, **site.environ},
            cwd=environment.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def printed(self, commit, code, environment=None):
        return self.begin(commit, code, environment).communicate(timeout=120)[0].strip()


@pytest.fixture
def project(tmp_path):
    return Sides(tmp_path / "my repo", crucible={"rounds": 1, "max_rounds": 1})


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Installs a distribution in this Python, for the length of the test."""
    folder = tmp_path / "host"
    folder.mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])

    def install(name, files, version="1", scripts=""):
        info = f"{name}-{version}.dist-info"
        files = files | {
            f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
        }
        record = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        for path, text in (files | {f"{info}/RECORD": record}).items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)

    return install
