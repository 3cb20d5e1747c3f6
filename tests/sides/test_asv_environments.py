"""What holds for the overlay holds for asv's own environment types."""

import os
import select
import shutil

import asv_runner
import pytest

from crucible_timer.git import git
from tests.sides.test_compile_caches import KEYED_BY_NAME, LOCKS

COPY = "import shutil, site; shutil.copy('kern.py', site.getsitepackages()[0])"
# A build whose own child holds a pipe open for as long as it lives.
HOLD = "import subprocess; subprocess.run('(echo; exec sleep 60) > $PIPE; true', shell=True)"


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The environment borrows asv_runner from the host, and its pip does nothing."""
    shutil.copytree(asv_runner.__path__[0], tmp_path / "lend/asv_runner")
    (tmp_path / "lend/pip.py").touch()
    monkeypatch.setenv("ASV_PYTHONPATH", str(tmp_path / "lend"))
    monkeypatch.setenv("VIRTUALENV_NO_PERIODIC_UPDATE", "1")
    return {"build_command": [], "uninstall_command": [], "environment_type": "virtualenv"}


def test_each_commit_of_a_partial_clone_has_its_own_caches(project, offline, tmp_path):
    project.configure(install_command=f'python -c "{COPY}"', **offline)
    old, new = (project.commit(files={"kern.py": f"SECONDS = {n}"}) for n in (1, 22))
    git(project.root, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", project.root.as_uri(), "clone")
    project.root = tmp_path / "clone"
    assert project.printed(old, KEYED_BY_NAME).split() == ["compiled", "1"] * 3
    assert project.printed(new, KEYED_BY_NAME).split() == ["compiled", "22"] * 3
    assert [project.printed(new, LOCKS) for _ in range(2)] == ["False"] * 2


@pytest.mark.parametrize("kind", ["overlay", "virtualenv"])
def test_a_build_does_not_outlive_sigterm(project, offline, tmp_path, kind):
    offline |= {"environment_type": kind, "build_command": "python hold.py"}
    project.configure(install_command=[], **offline)
    project.commit(1, {"hold.py": HOLD})
    project.commit(1, {"hold.py": ""})  # discovery builds this one, and asv itself the other
    os.mkfifo(pipe := tmp_path / "pipe")
    with (
        os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held,
        project.start("asv", "run", "ALL", environ={"PIPE": str(pipe)}) as run,
    ):
        started = select.select([held], [], [], 120)[0] and held.read(1)
        run.terminate()
        assert started, run.stdout.read()
        assert select.select([held], [], [], 30)[0] and held.read(1) == b""


def test_a_benchmark_with_no_clock_imports_a_src_project_under_python_same(project):
    suite = "def track_it():\n    import kern, json5\n    return kern.X + len(json5.loads('[]'))"
    files = {"benchmarks/bench.py": suite, "src/kern.py": "X = 4321", "src/json5.py": ""}
    project.commit(files=files)
    assert "4321" in project.asv("run", "--python=same")
