"""The layout's rules: which way imports point, and how little an addition has to touch."""

import graphlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from tests.projects import ONE, SCRIPTED, UNLESS_WORSE, Project
from tests.workflows.suites import run_json, verdicts

ROOT = Path(__file__).parents[1]

PROBE = """
from crucible_timer.model.result import CostKind

KIND = CostKind("{name}", "{name}", sampled={sampled})

def read(workload, method, record):
    import kern
    return kern.WIDGETS
"""
CLOCK = """
from crucible_timer.model.round import Round

NEEDS_GPU = False

def prepare(workloads, method, audits):
    return lambda count: [Round((one.calls[0](),) * count, method.clock) for one in workloads]
"""
SUITE = """
import contextlib
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.suites.suite import Ending, Ready, Suite
from crucible_timer.timing.workload import Workload

@dataclass
class Script(Suite):
    path: Path
    text: str

    def list_benchmarks(self):
        return [{"name": "script", "params": [], "clock": "host", "version": "1", "number": 1}]

    def run(self, source, visitor):
        def bench(call):
            ready = Ready(Workload([call], times_own_loop=True))
            visitor.visit(visitor.wanted().cases[0], contextlib.nullcontext(ready))
        exec(self.text, {"bench": bench})
        return Ending()

    def sources(self):
        return [self.path]

def from_config(config):
    path = config.path.with_name("script.py")
    return Script(path, path.read_text())
"""
COUNTS_PATCHES = """
import sys
import asv.commands.run, asv.commands.publish, asv.plugins.git
from crucible_timer.cli import main

def attributes():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "asv"]
    classes = [one for m in modules for one in vars(m).values() if isinstance(one, type)]
    return {(id(o), name): value for o in modules + classes for name, value in vars(o).items()}

before = attributes()
try:
    main()
finally:
    after = attributes()
    print("patched:", [name for (owner, name), old in before.items()
                       if after[owner, name] is not old and name != "__warningregistry__"])
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package, which the commands started from now on use."""
    for name in ("crucible_timer", "html_templates"):
        shutil.copytree(ROOT / name, tmp_path / "copy" / name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "copy"))
    return tmp_path / "copy" / "crucible_timer"


def test_imports_follow_the_contracts_in_pyproject():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "3 kept, 0 broken" in done.stdout, done.stdout + done.stderr


def test_no_files_import_each_other_even_late_or_for_types():
    graph = grimp.build_graph("crucible_timer", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_check_changes_nothing_in_asv(tmp_path):
    project = Project(tmp_path, crucible={"rounds": 1, "max_rounds": 1, **UNLESS_WORSE})
    project.commit(1e-3)
    command = [sys.executable, "-c", COUNTS_PATCHES, "check"]
    assert "patched: []" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_probe_and_one_line_make_a_cost_that_is_stored_judged_and_shown(package, tmp_path):
    is_sampled = {"widgets": False, "gadgets": True}
    for name, sampled in is_sampled.items():
        (package / f"timing/probes/{name}.py").write_text(PROBE.format(name=name, sampled=sampled))
        with (package / "timing/probes/__init__.py").open("a") as registry:
            registry.write(f'PROBES += ("{name}",)\n')
    project = Project(tmp_path / "repo", SCRIPTED.replace("[1, 2]", "[1]"))
    base, head = (
        project.commit(files={"kern.py": f"SECONDS, WIDGETS = 1e-3, {count}"}) for count in (3, 6)
    )
    project.asv("run", "ALL")
    for command in ("check", "compare"):
        output, _, cases = run_json(project, command, base, head, own_process=command == "check")
        for name in is_sampled:
            cost = cases[ONE]["costs"][name]
            assert (cost["verdict"], cost["base"], cost["head"]) == ("worse", 3, 6)
            assert f"{name} worse in 1" in output
        assert "widgets  kernel n=1  +100.0%  3 → 6" in output
    # Like compare, these never meet the probe: what is stored says all that they need.
    comment = project.crucible("comment", tmp_path / "verdicts.json", "--dry-run")
    assert "**widgets** `kernel n=1` +100.0%" in comment and "gadgets" in comment
    assert "`3 → 6`" in comment
    project.crucible("report", "--output", tmp_path / "site")
    changes = json.loads((tmp_path / "site/changes.json").read_text())["changes"]
    assert {(one["name"], one["after"], one["state"]) for one in changes} == {
        (f"{ONE} [{name}]", head, "open") for name in is_sampled
    }


def test_one_file_adds_a_clock_and_one_a_suite_that_calls_us(package, tmp_path):
    (package / "timing/clocks/stated.py").write_text(CLOCK)
    (package / "suites/script.py").write_text(SUITE)
    stated = "def time_it():\n    import kern\n    return kern.SECONDS\ntime_it.clock = 'stated'"
    stated += "\ntime_it.compare_answer = False"
    project = Project(tmp_path / "repo", stated)
    project.write({"script.py": "import kern\nbench(lambda loops: loops * kern.SECONDS)"})
    base, head = project.commit(1e-3), project.commit(2e-3)
    _, _, cases = run_json(project, "check", base, head, status=1, own_process=True)
    assert verdicts(cases) == {"bench.time_it": "slower", "script": "slower"}
    assert cases["bench.time_it"]["head"]["clock"] == "stated"
