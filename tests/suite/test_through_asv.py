"""The repository's own config and suite under real asv, and the figures made from the results."""

import shutil

import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.model.result import Status
from measurements.suite_plot import draw
from measurements.suite_results import SuiteRun
from measurements.suite_tables import tables
from tests.projects import Project
from tests.suite.cases import ROOT

SCRIPTED = """
class _Scripted:
    clock = "host"
    number = 1

    def time_it(self, name, side, loops):
        return loops * self.seconds[name][self.params[1].index(side)]
"""
DRIVER = """
class Calls(_Scripted):
    params = (["cheap", "even"], ["python", "c++"])
    param_names = ("call", "language")
    baseline = {"language": "c++"}
    seconds = {"cheap": (110e-6, 10e-6), "even": (7e-3, 7e-3)}
"""
MATMUL = """
from kern import OURS, THEIRS  # named apart, or the server would import both libraries

class Matmul(_Scripted):
    params = ([(2, 3)], [OURS, THEIRS])
    param_names = ("shape", "provider")
    baseline = {"provider": THEIRS}
    seconds = {(2, 3): (5e-3, 4e-3)}
    flops = 1e12
"""


def test_the_suite_runs_at_the_root_and_its_vector_add_is_drawn(tmp_path):
    project = Project(tmp_path, suite="")
    shutil.copy(ROOT / "asv.conf.json", tmp_path)
    for folder in ("benchmarks", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder, dirs_exist_ok=True)
    commit = project.commit()
    project.asv(
        "run", "HEAD^!", "-a", "rounds=2", "-a", "repeat=3", environ={"CUDA_VISIBLE_DEVICES": ""}
    )

    cases = project.cases(commit)
    assert {case.status for case in cases.values()} == {Status.OK, Status.SKIPPED}
    assert all("GPU" in case.facts.why for case in cases.values() if case.status is Status.SKIPPED)
    [line] = draw(SuiteRun.newest(project.results_dir)).axes[0].lines
    seconds = cases["add.Add.time_add(4096, 'torch')"].value
    assert line.get_xydata()[0] == pytest.approx([4096, 12 * 4096 / seconds / 1e9])


def test_the_tables_give_speed_and_overhead_with_their_intervals(tmp_path):
    project = Project(tmp_path, suite="")
    suite = {"benchmarks/driver.py": SCRIPTED + DRIVER, "benchmarks/matmul.py": SCRIPTED + MATMUL}
    project.commit(files={"kern.py": "OURS, THEIRS = 'triton', 'torch'", **suite})
    project.asv("run", "HEAD^!")

    run = SuiteRun.newest(project.results_dir)
    text = "\n".join(tables(run))
    assert "| 2×3 triton | 5.000 ms | 200.0 TFLOP/s | 4.000 ms | 0.80 (0.80 to 0.80) |" in text
    assert "| `cheap` | 10.00 µs | 110.0 µs | 100.0 µs (99.9" in text
    assert "| `even` | 7.000 ms | 7.000 ms | not distinguishable (-" in text
    with pytest.raises(CrucibleError, match="has no result of add"):
        draw(run)


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(CrucibleError, match="holds no results"):
        SuiteRun.newest(tmp_path)
