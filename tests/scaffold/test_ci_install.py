"""The jobs' install step, with real pip and git, on runners that are virtual environments."""

import base64
import functools
import os
import subprocess
import threading
import venv
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata

import pytest

from crucible_timer.git import git
from crucible_timer.scaffold.rendering import render_template
from tests.projects import Project

TOKEN = "s3cret 'token'"
INSTALL = "".join(
    render_template(f"ci/steps/{step}.sh") for step in ("install", "install-dependencies")
)
# A package of our name that builds at once, with no index.
BACKEND = """
import zipfile

def build_wheel(folder, *_):
    info = "crucible_timer-0.1.0.dist-info"
    files = {
        "crucible_timer.py": "import torch\\ndef main(): print('pinned', torch.WHOSE)",
        f"{info}/METADATA": "Metadata-Version: 2.1\\nName: crucible-timer\\nVersion: 0.1.0\\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        f"{info}/entry_points.txt": "[console_scripts]\\ncrucible-timer = crucible_timer:main\\n",
        f"{info}/RECORD": "",
    }
    name = "crucible_timer-0.1.0-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name
"""
PYPROJECT = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"


class PrivateRepository(SimpleHTTPRequestHandler):
    def do_GET(self):
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if given.decode().endswith(f":{TOKEN}"):
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        return self.end_headers()


@pytest.fixture
def source(tmp_path):
    project = Project(tmp_path / "source")
    project.commit(files={"backend.py": BACKEND, "pyproject.toml": PYPROJECT})
    return project.root


def install(folder, source, has, **environ):
    """Returns what the job's command prints, on a runner whose environment has those packages."""
    venv.create(folder / "runner", symlinks=True)
    (packages,) = folder.glob("runner/lib/*/site-packages")
    (packages / "pip").symlink_to(metadata.distribution("pip").locate_file("pip"))
    for name in has:
        (packages / f"{name}.py").write_text("WHOSE = 'runner'\ndef main(): print('old')\n")
        (info := packages / f"{name}-0.1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.1.0\n")
    environ |= {
        "PATH": f"{folder / 'runner/bin'}:{os.environ['PATH']}",
        "VENV": str(folder / "work space.venv"),
        "CRUCIBLE_TIMER_SOURCE": source,
        "GIT_TERMINAL_PROMPT": "0",
        "no_proxy": "127.0.0.1",
    }
    script = f'{INSTALL}"$VENV/bin/crucible-timer"'
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | environ,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_runner_that_has_our_version_gets_the_pinned_copy_and_keeps_its_own(source, tmp_path):
    printed = install(tmp_path, f"git+{source.as_uri()}", has=["torch", "crucible_timer"])
    assert printed == "pinned runner\n"
    assert list(tmp_path.glob("runner/lib/*/site-packages/crucible_timer.py"))


def test_a_private_source_is_read_with_the_token_and_the_runners_torch_is_used(source, tmp_path):
    git(source, "update-server-info")
    handler = functools.partial(PrivateRepository, directory=source / ".git")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"git+http://127.0.0.1:{server.server_port}/"
            printed = install(tmp_path, url, has=["torch"], CRUCIBLE_TIMER_TOKEN=TOKEN)
        finally:
            server.shutdown()
    assert printed == "pinned runner\n"
    kept = [path for path in tmp_path.glob("work space.venv/**/*") if path.is_file()]
    assert [path for path in kept if b"s3cret" in path.read_bytes()] == []
