"""Two environments as the sides. The packages are wheels that the tests write, with no index."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from crucible_timer.comments.body import render
from crucible_timer.store.verdicts import read_verdicts
from tests.projects import Project
from tests.sides.backend import write_wheel

# Each side leaves a "binary" in every cache, and must never find the other's.
SUITE = """
import os, pathlib, random

class Suite:
    clock = "host"
    number = 1

    def setup(self):
        import gadget, kern
        self.seconds = kern.SECONDS * gadget.COST * float(os.environ.get("FACTOR", 1))
        for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            mark = f"{gadget.COST} {os.environ.get('FACTOR')}"
            (cache := pathlib.Path(os.environ[name], "gadget", mark)).mkdir(0o777, True, True)
            assert list(cache.parent.iterdir()) == [cache]

    def time_kernel(self, loops):
        return loops * self.seconds * random.uniform(0.999, 1.001)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    made = Project(tmp_path / "my repo", SUITE, crucible={"rounds": 4, "max_rounds": 8})
    made.head = made.commit(1e-3)
    return made


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return folder


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A folder of this Python's packages, which holds gadget 1 with a cost of 1."""
    (folder := tmp_path / "host").mkdir()
    unpack(gadget(folder, "1", 1, {"gadget/old.py": ""}), folder)
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def gadget(folder, version, cost, more=None, metadata=""):
    files = {"gadget/__init__.py": f"COST = {cost}"} | (more or {})
    return folder / write_wheel(folder, "gadget", files, metadata, version)


def unpack(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        names = archive.namelist()
    (folder / names[-1]).write_text("".join(f"{name},,\n" for name in names))


def check(project, *arguments, status):
    output = project.crucible("check", *arguments, "--json", "out.json", status=status)
    return output, json.loads((project.root / "out.json").read_text())


def layers(project):
    return sorted(p.name for p in project.root.glob(".asv/env/*/layers/*/site-packages/*-info"))


def test_two_versions_are_compared_and_each_is_installed_once(project, wheels, host):
    gadget(wheels, "2", 2, metadata="Requires-Dist: torch\nRequires-Dist: helper\n")
    write_wheel(wheels, "helper", {"helper.py": ""})
    write_wheel(wheels, "torch", {"torch.py": ""}, version="99")
    project.write({"kern/edit.py": ""})
    before = sorted(host.rglob("*.py"))
    flags = "--base-with", "gadget==1", "--head-with", "gadget==2"
    output, document = check(project, *flags, status=1)
    assert f"Both sides are {project.head[:8]} with uncommitted edits" in output
    assert "The environments differ in gadget 1 → 2, helper absent → 1\n" in output
    (case,) = document["cases"]
    assert case["ratio"] == pytest.approx(2, rel=0.01)
    assert case["causes"][-1]["kind"] == "environment"
    assert "it came with gadget 1 → 2" in output
    assert layers(project) == ["gadget-2.dist-info", "helper-1.dist-info"]
    assert sorted(host.rglob("*.py")) == before
    comment = render(read_verdicts(project.root / "out.json"))
    assert "differ in `gadget 1 → 2`" in comment
    assert f"crucible-timer check {' '.join(flags)}\n" in comment

    shutil.rmtree(wheels)
    project.commit(3e-3)
    output, document = check(project, "HEAD~", "HEAD", *flags, "--head-env", "FACTOR=2", status=1)
    assert document["cases"][0]["ratio"] == pytest.approx(12, rel=0.01)
    assert "with the commit or with FACTOR unset → '2', gadget 1 → 2" in output


def test_a_wheel_of_the_host_s_version_is_used_and_so_is_its_next_build(project, wheels, host):
    hides_the_rest = "\ntry:\n import gadget.old; COST = 0\nexcept ImportError: pass"
    for cost in (2, 3):
        wheel = gadget(project.root, "1", f"{cost}{hides_the_rest}")
        output, document = check(project, "--head-with", wheel.name, status=1)
        assert document["cases"][0]["ratio"] == pytest.approx(cost, rel=0.01)
        assert f"gadget 1 → 1 from {wheel.name}" in output and not document["working_tree"]


def test_a_variable_reaches_the_build_and_an_inherited_value_is_not_shown(project, host):
    writes = 'mkdir -p "$1/kern"; echo "SECONDS = $BUILT" > "$1/kern/__init__.py"'
    project.configure(build_command=[], install_command="sh -c 'sh make.sh \"$PIP_TARGET\"'")
    project.commit(files={"make.sh": writes})
    flags = "check", "--head-env", "BUILT=0.002"
    output = project.crucible(*flags, status=1, environ={"BUILT": "0.001"})
    assert "differ in BUILT inherited → '0.002'" in output


def test_a_base_in_whose_environment_nothing_runs_is_not_green(project, host):
    assert "ValueError" in project.crucible("check", "--base-env", "FACTOR=x", status=2)


def test_two_environments_need_neither_this_package_nor_pip(project, wheels):
    for name, version in (("old", "1"), ("new", "2")):
        venv.create(project.root / name, symlinks=True)
        (packages,) = (project.root / name).glob("lib/*/site-packages")
        unpack(gadget(wheels, version, version), packages)
    project.write({"setup.py": "import setuptools; setuptools.setup(packages=['kern'])"})
    project.commit(files={".gitignore": ".asv/\nold/\nnew/\n"})
    gadget(wheels, "3", 3)
    flags = "--base-python", "old/bin/python", "--head-python", "new", "--head-with", "gadget==3"
    _, document = check(project, *flags, status=1)
    assert document["cases"][0]["ratio"] == pytest.approx(3, rel=0.01)
    python, package = document["environments"]["differences"]
    assert python.endswith(" in new") and package == "gadget 1 → 3"


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--head-with", "gadget==9", "No matching distribution found for gadget==9"),
        ("--base-with", "gadget==2", "`import gadget` fails: ZeroDivisionError"),
        ("--head-with", "kern==5", "kern is this project"),
        ("--head-with", "-r all.txt", "takes one requirement"),
        ("--head-env", "FACTOR", "takes NAME=VALUE"),
        ("--head-env", "TRITON_CACHE_DIR=x", "a cache of its own"),
        ("--base-python", "no/python", "No such file"),
        ("--base-python", "true", "not a working Python"),
    ],
)
def test_an_environment_that_cannot_be_had_leaves_nothing(project, wheels, flag, value, cause):
    gadget(wheels, "2", "1 / 0")
    write_wheel(wheels, "kern", {"kern/__init__.py": "SECONDS = 1"}, version="5")
    assert cause in project.crucible("check", flag, value, status=2)
    assert not list(project.root.glob(".asv/env/*/layers/*"))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_a_layer_s_library_is_the_one_that_the_host_s_packages_load(project, wheels, host):
    def library(path, code, *flags):
        compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags]
        subprocess.run(compiler, input=code, text=True, check=True)
        return path.read_bytes()

    def blas(version):
        code = f"int cost() {{ return {version}; }}"
        built = library(wheels / "libblas9.so", code, "-Wl,-soname,libblas9.so")
        files = {"vendor9/__init__.py": "", "vendor9/blas/libblas9.so": built}
        return wheels / write_wheel(wheels, "blas9", files, version=version)

    unpack(blas("1"), host)
    sibling = {"vendor9/__init__.py": "", "vendor9/other.py": ""}
    unpack(wheels / write_wheel(wheels, "other9", sibling), host)
    # As torch does, by a search path that no variable overrides.
    linked = f"-L{wheels}", "-lblas9", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../vendor9/blas"
    library(host / "gadget/use.so", "int cost(); int use() { return cost(); }", *linked)
    (host / "gadget/__init__.py").write_text(
        "import ctypes, vendor9.other; COST = ctypes.CDLL(__path__[0] + '/use.so').use()"
    )
    _, document = check(project, "--head-with", blas("2"), status=1)
    assert document["cases"][0]["ratio"] == pytest.approx(2, rel=0.01)


def test_bisect_names_the_first_slow_release_in_version_order(project, wheels, host):
    gadget(wheels, "1.9", 1.5)
    gadget(wheels, "1.10", 4)
    gadget(wheels, "1.5", 1, metadata="Requires-Dist: nowhere\n")
    output = project.crucible("bisect", "1", "1.10", "--package", "gadget", "-b", "kernel")
    assert "1.5 against 1: failed, so stepped over" in output
    found = output.partition("First slow release: gadget 1.10, after 1.9\n")[2]
    assert "it came with gadget 1.9 → 1.10" in found


@pytest.mark.parametrize(
    ("good", "package", "cause"),
    [("main", "gadget", "must be a version"), ("3", "gadget", "older"), ("1", "a==1", "name")],
)
def test_bisect_refuses_what_is_no_range_of_releases(project, good, package, cause):
    assert cause in project.crucible("bisect", good, "2", "--package", package, "-b", ".", status=2)
