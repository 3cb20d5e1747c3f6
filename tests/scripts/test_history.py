"""Scripts that the config lists, under the commands other than `check`."""

import json

import pytest

from tests.scripts.folders import FEW_ROUNDS

REPORT = """
import triton, kern

@triton.testing.perf_report(triton.testing.Benchmark(
    x_names=["size"], x_vals=[2, 4], line_arg="provider", line_vals=["ours"], line_names=["a"],
    plot_name="plot", args={}))
def benchmark(size, provider):
    return triton.testing.do_bench(lambda: kern.run(size))

benchmark.run()
"""
OWN_TIMER = "import kern\nfor size in [3]:\n    low, high = kern.bench(kern.run, size)"
KERN = """
from time import perf_counter
from stated import spend
run = lambda size: spend(size * %d)
def bench(function, *args):
    began = perf_counter()
    function(*args)
    return 0.0, perf_counter() - began
"""
SMALL, OWN = "report.plot(2, 'ours')", "own.low(size=3)"


def history(folder, *speeds, **settings):
    folder.write({".gitignore": ".asv/", "report.py": REPORT, "own.py": OWN_TIMER})
    listed = {"scripts": ["report.py", "own.py"], "timers": ["kern.bench"]}
    folder.configure(branches=["main"], crucible=listed | settings)
    return [folder.commit(files={"kern.py": KERN % speed}) for speed in speeds]


def test_a_history_of_scripts_is_stored_and_its_step_is_reported(folder):
    before, after = history(folder, 1, 2, samples=3, scripts=["report.py"])
    folder.asv("run", "ALL")
    assert folder.cases(before)[SMALL].value == pytest.approx(2e-3, rel=0.01)
    folder.asv("publish")
    (finding,) = json.loads((folder.root / ".asv/html/crucible/changes.json").read_text())[
        "findings"
    ]
    assert finding["after"] == after and SMALL in finding["cases"]
    listed = json.loads((folder.results_dir / "benchmarks.json").read_text())
    assert listed["report.plot"]["param_names"] == ["size", "provider"]


def test_a_sweep_needs_no_folder_of_benchmarks(folder):
    (commit,) = history(folder, 2, **FEW_ROUNDS)
    folder.crucible("sweep", "ALL")
    assert folder.cases(commit)[SMALL].value == pytest.approx(4e-3, rel=0.01)
    assert folder.cases(commit)[OWN].value == pytest.approx(6e-3, rel=0.01)


def test_bisect_takes_a_script(folder):
    good, culprit, bad = history(folder, 1, 2, 2, samples=3)
    output = folder.crucible("bisect", good, bad, "--script", "own.py", "-b", "own")
    assert f"First slow commit: {culprit}" in output
