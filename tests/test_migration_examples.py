"""The examples of docs/guides/migrating.md, run as they stand."""

import re
from pathlib import Path

from crucible_timer.model.result import Status
from tests.projects import Project

PAGE = Path(__file__).parents[1] / "docs" / "guides" / "migrating.md"
STOCK, MOVED, SCRIPT, PERF_REPORT = re.findall("```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)


def test_the_benchmarks_run_side_by_side(tmp_path):
    project = Project(tmp_path, STOCK)
    commit = project.commit(files={"benchmarks/moved.py": MOVED, "benchmarks/perf.py": PERF_REPORT})
    project.asv("run", "--quick")
    cases = project.cases(commit)
    assert [case.status for case in cases.values()] == [Status.OK] * 6
    assert cases["bench.Softmax.time_softmax"].facts is None
    assert cases["moved.Softmax.time_softmax"].facts.sampling.quick
    assert cases["perf.Softmax.time_softmax(256, 'fused')"].facts.bytes_moved == 2 * 256 * 256 * 4


def test_the_script_prints_an_interval_and_a_speedup(capsys):
    exec(SCRIPT, {})
    lines = capsys.readouterr().out.splitlines()
    median, low, high = map(float, lines[0].split())
    assert 0 < low <= median <= high
    assert lines[1].startswith("speedup")
