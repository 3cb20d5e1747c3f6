"""A build is reused or patched only where that gives what a clean build would."""

import shutil

import pytest

from crucible_timer.sides.side import BuildError, Side, build_together
from crucible_timer.sides.snapshot import snapshot_working_tree
from tests.projects import PYPROJECT
from tests.sides.backend import packaging

SHOW = "import kern; print(kern.SECONDS)"
COUNTS_BUILDS = """
import os, pathlib, setuptools
with open(os.environ["BUILDS"], "a") as log:
    log.write("build ")
exec(pathlib.Path("kern/table.py").read_text())
pathlib.Path("kern/made.py").write_text(f"TWICE = {2 * SIZE}")
setuptools.setup()
"""
# As setuptools does, it overlooks headers. It compiles b.c only if there is no b.o at all.
MAKEFILE = """
kern/k.so: a.o b.o c.o
\tpwd | cksum | cut -d" " -f1 >> $$BUILDS; cc -shared -o $@ $^
%.o: %.c
\tcc -c -fPIC $<
b.o:
\tcc -c -fPIC b.c
"""
RUNS_MAKE = """
import subprocess
from backend import write_wheel, Path

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.run(["make", "-s"], check=True)
    return write_wheel(folder, "kern", {"kern/k.so": Path("kern/k.so").read_bytes()})
"""
CALL = """
    import ctypes, kern
    k = ctypes.CDLL(kern.__path__[0] + "/k.so")
    print(k.a(), k.b(), k.c())
"""


@pytest.fixture
def built(tmp_path, monkeypatch):
    """What the builds have logged since the last call."""
    log = tmp_path / "builds"
    monkeypatch.setenv("BUILDS", str(log))

    def take():
        words = log.read_text().split() if log.exists() else []
        log.write_text("")
        return words

    return take


def test_an_edited_module_needs_no_build_unless_the_build_read_it(project, built):
    files = {"pyproject.toml": PYPROJECT, "setup.py": COUNTS_BUILDS, "kern/table.py": "SIZE = 1"}
    base = project.commit(1, files | {"tests/test_k.py": ""})
    head = project.commit(2, {"tests/test_k.py": "pass"})
    environment = project.environment()
    build_together([Side(environment, base), Side(environment, head)])
    leaves_a_binary = f"{SHOW}; pathlib.Path(kern.__path__[0], 'jit.so').touch()"
    assert [project.printed(one, leaves_a_binary) for one in (base, head)] == ["1", "2"]
    finds_it = f"{SHOW}; print(pathlib.Path(kern.__path__[0], 'jit.so').exists())"
    assert project.printed(project.commit(3), finds_it) == "3\nFalse"
    assert built() == ["build"]
    read = project.commit(files={"kern/table.py": "SIZE = 4"})
    assert project.printed(read, "from kern.made import TWICE; print(TWICE)") == "8"


def test_two_builds_run_at_once(project, tmp_path):
    waits_for_the_other = f"""
import time
def build_wheel(folder, *rest, stock=build_wheel):
    Path({str(tmp_path)!r}, "began-" + Path.cwd().name).touch()
    for _ in range(1000):
        if len(list(Path({str(tmp_path)!r}).glob("began-*"))) == 2:
            return stock(folder)
        time.sleep(0.03)
"""
    files = packaging()
    files["backend.py"] += waits_for_the_other
    commits = project.commit(1, files), project.commit(2, {"kern/new.py": ""})
    environment = project.environment()
    build_together([Side(environment, commit) for commit in commits])
    assert [project.printed(one, SHOW) for one in commits] == ["1", "2"]


def test_a_log_file_is_no_edit_and_the_same_edit_is_the_same_commit(project, monkeypatch):
    head = project.commit(1, {"kept.log": ""})
    project.write({"run [1].log": "x", "kern/nohup.out": ""})
    assert snapshot_working_tree(project.root) == head
    project.write({"kept.log": "tracked"})
    edited = snapshot_working_tree(project.root)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2031-01-01T00:00:00Z")
    assert snapshot_working_tree(project.root) == edited != head


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("make")), reason="needs cc and make")
def test_a_compiled_project_is_never_stale_and_always_builds_at_one_path(project, built):
    def source(name, value):
        return {f"{name}.c": f'#include "n.h"\nint {name}() {{ return {value}; }}'}

    def after(files):
        return project.printed(project.commit(files=files), CALL)

    files = packaging() | {"Makefile": MAKEFILE, "hooks.py": RUNS_MAKE, "setup.py": ""}
    files["pyproject.toml"] = files["pyproject.toml"].replace('= "backend"', '= "hooks"')
    files |= source("a", 1) | source("b", 1) | source("c", "N") | {"n.h": "#define N 1"}
    assert after(files | {"kern/keep": ""}) == "1 1 1"
    with pytest.raises(BuildError, match="undeclared"):
        after(source("a", "oops"))
    assert after(source("a", 2)) == "2 1 1"
    assert after({"n.h": "#define N 3"}) == "2 1 3"
    assert after(source("b", 4)) == "2 4 3"
    paths = built()
    assert len(paths) == 4 and len(set(paths)) == 1  # or ccache would miss
