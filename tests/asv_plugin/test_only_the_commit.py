"""Ways by which a suite could reach other code than the commit's. None may yield a number."""

import shutil

import pytest

from crucible_timer.git import git
from crucible_timer.model.result import Status
from tests.projects import ONE, PYPROJECT, SCRIPTED, Project
from tests.workflows.suites import run_json

ROOT = "import pathlib, sys; root = pathlib.Path(__file__).parents[1]; "
BY_PATH = (
    "from importlib import util; spec = util.spec_from_file_location('k', root / 'lib/kern.py'); "
    "kern = util.module_from_spec(spec); spec.loader.exec_module(kern)"
)


def suite(statement):
    return SCRIPTED.replace("import kern", ROOT + statement) + "    def check(self, n): pass\n"


@pytest.mark.parametrize(
    ("statement", "config"),
    [
        ("sys.path.insert(0, str(root / 'lib')); import kern", {}),
        ("sys.path.insert(0, str(root / 'lib')); import kern", {"repo": "../mirror.git"}),
        ("sys.path.insert(0, str(root)); import lib.kern as kern", {"repo_subdir": "lib"}),
        (BY_PATH, {}),
        ("(root / 'lib/kern.cu').read_text(); from lib import kern", {}),
    ],
    ids=["sys.path", "another checkout", "a parent folder", "by path", "CUDA source"],
)
def test_the_working_tree_is_refused(tmp_path, statement, config):
    project = Project(tmp_path / "repo", suite(statement), branches=["main"], **config)
    commit = project.commit(files={"lib/kern.py": "SECONDS = 1e-3", "lib/kern.cu": ""})
    git(tmp_path, "clone", "--bare", "repo", "mirror.git")
    project.write({"lib/kern.py": "SECONDS = 9e-3"})
    project.asv("run", status=2)
    assert project.cases(commit)[ONE].status is Status.FAILED
    assert "belongs to the working tree" in project.cases(commit)[ONE].facts.why


def test_the_host_s_copy_of_a_namespace_package_is_refused(tmp_path):
    project = Project(tmp_path / "repo", suite("from kern import fast as kern"))
    old = project.commit(files={"pyproject.toml": PYPROJECT, "kern/other.py": ""})
    new = project.commit(files={"kern/fast.py": "SECONDS = 2e-3"})
    host = tmp_path / "host"
    shutil.copytree(project.root / "kern", host / "kern")
    (host / "kern-1.0.dist-info").mkdir()
    (host / "kern-1.0.dist-info/METADATA").write_text("Name: kern\nVersion: 1.0\n")
    (host / "kern-1.0.dist-info/RECORD").write_text("kern/fast.py,,\nkern-1.0.dist-info/RECORD,,\n")
    project.asv("run", "ALL", "-a", "rounds=1", environ={"PYTHONPATH": str(host)}, status=2)
    assert project.cases(old)[ONE].status is Status.FAILED
    assert project.cases(new)[ONE].value == pytest.approx(2e-3, rel=1e-2)


@pytest.mark.parametrize("folder", ["compiled", ".triton/cache"])
def test_a_compile_cache_in_the_checkout_is_no_part_of_the_project(tmp_path, folder):
    project = Project(tmp_path, suite(BY_PATH.replace("lib/", f"{folder}/")))
    commit = project.commit()
    project.write({f"{folder}/kern.py": "SECONDS = 3e-3"})
    project.asv("run", "--quick", environ={"TRITON_CACHE_DIR": str(tmp_path / "compiled")})
    assert project.cases(commit)[ONE].value == pytest.approx(3e-3, rel=1e-2)


HELPED = """
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tools" / "more"))
import kern, reference, utils
from test.shapes import ROWS

def time_it(loops):
    return loops * kern.SECONDS * reference.SCALE * utils.SCALE * ROWS
time_it.clock, time_it.number = "host", 1
"""


def test_each_commit_has_its_own_helpers_although_they_are_not_built(tmp_path):
    def helpers(value):
        scale = f"SCALE = {value}"
        return {"utils.py": scale, "tools/more/reference.py": scale, "test/shapes.py": "ROWS = 1"}

    project = Project(tmp_path / "repo", HELPED, crucible={"rounds": 2})
    early = project.commit(1e-3, {"pyproject.toml": PYPROJECT})
    project.commit(files=helpers(2))
    project.write(helpers(3) | {"test/shapes.py": "ROWS = 5"})
    _, _, cases = run_json(project, "check", status=1)
    assert cases["bench.time_it"]["base"]["value"] == pytest.approx(4e-3)
    assert cases["bench.time_it"]["head"]["value"] == pytest.approx(45e-3)
    project.asv("run", f"{early}^!", status=2)
    assert "belongs in benchmarks/" in project.cases(early)["bench.time_it"].facts.why
