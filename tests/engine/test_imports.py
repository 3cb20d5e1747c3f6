"""How often a check imports a large project, and the libraries that it needs."""

import pytest

from tests.projects import Project
from tests.scripts.folders import STATED
from tests.workflows.suites import run_json, verdicts

IN_SETUP = """
def setup():
    "A docstring does not count."
    import big.kernels
    big.kernels.FACTOR = 2

def time_it(loops):
    import big.kernels
    return big.kernels.seconds() * loops
"""
AFTER_A_SETTING = IN_SETUP.replace(
    "import big.kernels\n    big.kernels.FACTOR = 2",
    "import big.settings\n    big.settings.FACTOR = 2\n    import big.kernels",
)
SUITE = """
import big.settings
big.settings.FACTOR = 2
import big.kernels

def time_it(loops): return big.kernels.seconds() * loops
"""
KERNELS = """
from big.settings import FACTOR
with open({log!r}, "a") as log:
    print({seconds}, file=log)
{more}
def seconds(): return {seconds} * FACTOR
"""


@pytest.mark.parametrize(
    ("suite", "more", "imports_of_base"),
    [
        pytest.param(SUITE, "", 2, id="once for all rounds"),
        pytest.param(IN_SETUP, "", 2, id="at the top of setup"),
        pytest.param(AFTER_A_SETTING, "", 9, id="further down in setup"),
        pytest.param(SUITE, "DATA = open(__file__)", 10, id="holds a file open"),
        pytest.param(SUITE, "import gc; gc.disable()", 10, id="changes a setting"),
    ],
)
def test_a_side_imports_its_project_once_for_all_rounds(tmp_path, suite, more, imports_of_base):
    log = tmp_path / "log"
    project = Project(tmp_path / "repo", suite, crucible={"clock": "host", "rounds": 8})
    project.write({"big/__init__.py": "", "big/settings.py": "FACTOR = 1"})
    base, head = (
        project.commit(files={"big/kernels.py": KERNELS.format(log=str(log), seconds=s, more=more)})
        for s in (0.001, 0.00101)
    )
    _, _, cases = run_json(project, "check", base, head)
    assert verdicts(cases) == {"bench.time_it": "same"}
    sides = [cases["bench.time_it"][side]["value"] for side in ("base", "head")]
    assert sides == pytest.approx([0.002, 0.00202])
    assert log.read_text().split().count("0.001") == imports_of_base  # one is the survey's


SCRIPT = """
import os, sys
{setting}
with open({log!r}, "a") as log:
    print("scipy.version" in sys.modules, file=log)
import scipy.version, crucible_timer

crucible_timer.measure(lambda: None, samples=3)
"""


@pytest.mark.parametrize(("setting", "is_kept"), [("", True), ("os.environ['MODE'] = '1'", False)])
def test_the_libraries_that_one_script_imports_are_kept_for_the_next(tmp_path, setting, is_kept):
    log, project = tmp_path / "log", Project(tmp_path / "repo")
    project.configure(crucible={"rounds": 1, "max_rounds": 1})
    script = SCRIPT.format(setting=setting, log=str(log))
    project.commit(0, {"one.py": script, "two.py": script})
    scripts = "--script", "one.py", "--script", "two.py"
    log.touch()
    project.crucible("check", *scripts, status=3, environ={"CRUCIBLE_WRITABLE": str(log)})
    found = log.read_text().split()
    assert (found[0], found[-1]) == ("False", str(is_kept))


TIMED = """
import sys, stated
{opening}
with open({log!r}, "a") as log:
    print("{name}", "scipy.version" in sys.modules, file=log)
import scipy.version

def call():
    stated.spend(1e3 * {seconds})
"""
BENCH = "import crucible_timer, kernel\ncrucible_timer.measure(kernel.call, samples=3)\n"
FAKE_TORCH = """
import types
_C = types.SimpleNamespace(_cuda_init=bool)
cuda = types.SimpleNamespace(is_initialized=bool, is_available=bool)
manual_seed = get_rng_state = set_rng_state = bool
class Tensor: ...
"""


def logged_imports(tmp_path, command, seconds, opening=""):
    log, project = tmp_path / "log", Project(tmp_path / "repo")
    project.configure(crucible={"clock": "host", "max_rounds": 8})
    project.write({"bench.py": BENCH, "stated.py": STATED, "torch/__init__.py": FAKE_TORCH})
    log.touch()
    base, *heads = (
        project.commit(0, {"kernel.py": kernel})
        for name, one in seconds.items()
        for kernel in [TIMED.format(log=str(log), name=name, seconds=one, opening=opening)]
    )
    sides = [*heads, "--base", base] if command == "rank" else [base, *heads]
    environ = {"CRUCIBLE_WRITABLE": str(log), "CRUCIBLE_WORKERS": "10"}
    project.crucible(command, *sides, "--script", "bench.py", environ=environ)
    return log.read_text().splitlines()


def test_a_script_is_imported_once_a_side_for_its_survey_and_all_rounds(tmp_path):
    imports = logged_imports(tmp_path, "check", {"base": 0.01, "head": 0.001})
    assert sorted(imports) == ["base False", "head False"]


def test_a_rankings_winner_is_measured_afresh_with_no_new_import(tmp_path):
    imports = logged_imports(tmp_path, "rank", {"base": 0.01, "one": 0.001, "two": 0.005})
    assert sorted(imports) == ["base False", "one False", "two False"]


def test_after_an_import_that_starts_cuda_later_passes_have_the_libraries(tmp_path):
    # Not by its name, or the server would import the real one.
    opening = "__import__('hcrot'[::-1])._C._cuda_init()"
    imports = logged_imports(tmp_path, "check", {"base": 0.01, "head": 0.001}, opening)
    assert [line.split()[1] for line in imports] == ["False"] * 8 + ["True"] * 10
