"""The overlay times the commit asked for, whatever the project's shape and the host's state."""

import shutil
import site
import subprocess
import sysconfig
import venv

import asv_runner
import pytest
from filelock import FileLock

from crucible_timer.git import git
from crucible_timer.model.result import Status
from tests.projects import ONE, PYPROJECT, SCRIPTED, Project, finish

OFFLINE = {"PIP_NO_INDEX": "1"}
FEW = {"rounds": 1}
HATCH = PYPROJECT.replace('"setuptools"', '"hatchling"').replace(
    "setuptools.build_meta", "hatchling.build"
)
SRC = PYPROJECT + 'package-dir = {"" = "src"}\n'
SEES_THE_COMMIT = """
    def track_seconds(self, n):
        import kern
        return kern.SECONDS
"""


def seconds_at(project, *commits):
    return [pytest.approx(project.cases(commit)[ONE].value, rel=1e-2) for commit in commits]


@pytest.mark.parametrize(
    ("module", "packaging", "config"),
    [
        ("kern.py", {"pyproject.toml": "[tool.ruff]"}, {}),
        ("src/kern.py", {}, {}),
        ("src/kern/__init__.py", {"pyproject.toml": SRC}, {}),
        ("kern/__init__.py", {"pyproject.toml": HATCH}, {}),
        ("lib/kern/__init__.py", {"lib/pyproject.toml": PYPROJECT}, {"repo_subdir": "lib"}),
    ],
    ids=["plain", "plain-src", "setuptools-src", "hatchling", "subdir"],
)
def test_layouts(tmp_path, module, packaging, config):
    if HATCH in packaging.values():
        pytest.importorskip("hatchling")
    project = Project(tmp_path, crucible=FEW, **config)
    commits = [project.commit(files={module: f"SECONDS = {n}e-3", **packaging}) for n in (1, 2)]
    project.write({module: "SECONDS = 9"})
    project.asv("run", "ALL", environ=OFFLINE)
    assert seconds_at(project, *commits) == [1e-3, 2e-3]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_compiled_extension_built_in_parallel(tmp_path):
    source = """
        #include <Python.h>
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kern"};
        PyMODINIT_FUNC PyInit_kern(void) {
            PyObject *module = PyModule_Create(&definition);
            PyModule_AddObject(module, "SECONDS", PyFloat_FromDouble(%s));
            return module;
        }
    """
    setup = """
        from setuptools import Extension, setup
        setup(name="kern", packages=[], ext_modules=[Extension("kern", ["k.c"])])
    """
    project = Project(tmp_path, SCRIPTED + SEES_THE_COMMIT, crucible=FEW)
    commits = [project.commit(files={"k.c": source % s, "setup.py": setup}) for s in (1e-3, 2e-3)]
    project.asv("run", "ALL", "-j2", environ=OFFLINE)
    assert seconds_at(project, *commits) == [1e-3, 2e-3]
    assert [project.cases(c)["bench.Suite.track_seconds(1)"].value for c in commits] == [1e-3, 2e-3]


@pytest.mark.parametrize("how", ["editable", "path", "copy"])
def test_the_host_s_own_install_never_stands_in_for_a_commit(tmp_path, how):
    suite = """
        import importlib
        params = ["kern.newer", "beside"]
        def time_import(name): importlib.import_module(name)
        time_import.clock = "host"
        def track_import(name): return importlib.import_module(name).X
    """
    project = Project(tmp_path / "repo", SCRIPTED, crucible=FEW)
    if how != "path":  # which needs no build
        project.write({"pyproject.toml": PYPROJECT})
    old = project.commit(1e-3, {"benchmarks/more.py": suite})
    packaging = {"pyproject.toml": PYPROJECT + 'py-modules = ["beside"]\n'}
    files = {"kern/newer.py": "X = 1", "beside.py": "X = 1"}
    new = project.commit(2e-3, files | (packaging if how != "path" else {}))

    host = project.root / ".asv" / "host"  # inside the repository, as a .venv is
    venv.create(host, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": host})
    lines = [f"import site; site.addsitedir({folder!r})" for folder in site.getsitepackages()]
    lines += [str(project.root)] * (how == "path")
    (host / packages / "borrowed.pth").write_text("\n".join(lines))
    python = str(host / "bin" / "python")
    if how != "path":
        pip = [python, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--no-deps"]
        subprocess.run([*pip, *["-e"] * (how == "editable"), project.root], check=True)

    project.asv("run", "ALL", python=python, status=2)
    assert seconds_at(project, old, new) == [1e-3, 2e-3]
    for commit, status in ((old, Status.FAILED), (new, Status.OK)):
        cases = project.cases(commit)
        assert [case.status for name, case in cases.items() if "more." in name] == [status] * 4
    subprocess.run([python, "-I", "-c", "import kern.newer"], check=True)  # still installed


def test_a_build_is_reused_until_the_package_changes_and_a_broken_one_fails_alone(tmp_path):
    project = Project(tmp_path, crucible=FEW)
    needs_more = PYPROJECT.replace('version = "1.0"', 'version = "1.0"\ndependencies = ["absent"]')
    no_backend = PYPROJECT.replace("setuptools.build", "lost.build")
    broken = project.commit(1e-3, {"pyproject.toml": no_backend})
    garbled = project.commit(files={"pyproject.toml": "[oops"})
    first = project.commit(files={"pyproject.toml": needs_more})
    docs = project.commit(files={"README.md": "words", "docs/guide.md": "more"})
    data = project.commit(files={"kern/table.md": "read at run time"})
    output = project.asv("run", "ALL", environ=OFFLINE, status=2)
    assert seconds_at(project, first, docs, data) == [1e-3] * 3
    assert len(list(tmp_path.glob(".asv/env/*/targets/*/packages"))) == 2
    assert "kern depends on absent, which this Python lacks" in output
    assert "lost.build_meta" in project.cases(broken)[ONE].facts.why
    assert "pyproject.toml: syntax error" in project.cases(garbled)[ONE].facts.why


def test_the_project_s_own_commands_cannot_touch_the_host(tmp_path):
    project = Project(
        tmp_path,
        crucible=FEW,
        build_command=["python -m pip wheel -w {build_cache_dir} {build_dir}"],
        install_command=["python -m pip install {wheel_file}"],
        uninstall_command=["python -c 'raise SystemExit(1)'"],
    )
    commit = project.commit(1e-3, {"pyproject.toml": PYPROJECT + "\n"})
    project.asv("run")
    assert seconds_at(project, commit) == [1e-3]
    assert not list(tmp_path.glob(".asv/env/*/lib/*/site-packages/kern*"))


def test_a_project_that_is_one_of_the_preloaded_libraries(tmp_path):
    suite = SCRIPTED.replace("import kern", "import triton as kern")
    project = Project(tmp_path, suite, crucible=FEW)
    commit = project.commit(files={"triton/__init__.py": "SECONDS = 4e-3"})
    project.asv("run")
    assert seconds_at(project, commit) == [4e-3]


def test_virtualenv_environments_work_too(tmp_path):
    """Offline: the environment borrows asv_runner from the host, and pip installs nothing."""
    lend = tmp_path / "lend"
    lend.mkdir()
    shutil.copytree(asv_runner.__path__[0], lend / "asv_runner")
    copy = "import shutil, site; shutil.copy('kern.py', site.getsitepackages()[0])"
    project = Project(
        tmp_path / "repo",
        crucible={"rounds": 2},
        environment_type="virtualenv",
        build_command=[],
        install_command=[f'python -c "{copy}"'],
        uninstall_command=[],
    )
    commits = [project.commit(files={"kern.py": f"SECONDS = {s}"}) for s in (0.001, 0.0025)]
    (lend / "pip.py").write_text("")
    project.asv("check", environ={"ASV_PYTHONPATH": str(lend)})
    (env,) = (path for path in (project.root / ".asv/env").iterdir() if path.is_dir())
    with FileLock(f"{env}.lock"):  # as another run would, lest it install its own commit
        process = project.start_asv("run", "ALL", environ={"ASV_PYTHONPATH": str(lend)})
        assert any("Another run is using this environment" in line for line in process.stdout)
    finish(process)
    assert seconds_at(project, *commits) == [1e-3, 2.5e-3]
    assert project.run_of(commits[0]).env_name.startswith("virtualenv")
    assert git(project.root, "status", "--porcelain") == ""
