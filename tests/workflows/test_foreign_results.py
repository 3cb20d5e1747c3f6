"""`compare` on files that another program wrote, with no details file."""

import json
import statistics

import pytest

from crucible_timer import judge
from tests.stats.results import spread_evenly
from tests.workflows.suites import run_json

NAME = "bench.time_it"


def store(project, commit, rounds, ci=(None, None), machine="one", version="v1"):
    row = {
        "result": [statistics.median(rounds)],
        "version": version,
        "stats_ci_99_a": [ci[0]],
        "stats_ci_99_b": [ci[1]],
        "samples": [rounds],
    }
    document = {"commit_hash": commit, "date": 1, "env_name": "e", "result_columns": list(row)}
    document["results"] = {NAME: list(row.values())}
    catalog = {"version": 2, NAME: {"clock": "cuda", "version": "v1"}}
    files = {f"{machine}/{commit[:8]}-e.json": document, "benchmarks.json": catalog}
    project.write({f".asv/results/{name}": json.dumps(one) for name, one in files.items()})


@pytest.fixture
def commits(project):
    return project.commit(1), project.commit(2)


@pytest.mark.parametrize(
    ("noise", "reach", "verdict", "status"),
    [(0.1, 0.001, "inconclusive", 0), (0.002, 0.1, "slower", 1)],
)
def test_the_rounds_decide_and_not_the_stored_interval(
    project, commits, noise, reach, verdict, status
):
    sides = [[*spread_evenly(level, noise), level * (1 + noise)] for level in (1.0, 1.04)]
    for commit, rounds in zip(commits, sides, strict=True):
        middle = statistics.median(rounds)
        store(project, commit, rounds, (middle * (1 - reach), middle * (1 + reach)))
    case = run_json(project, "compare", *commits, status=status)[2][NAME]
    assert case["verdict"] == verdict
    assert case["ratio_ci"] == pytest.approx(judge(*sides).ratio_ci)
    assert case["ratio"] == pytest.approx(case["head"]["value"] / case["base"]["value"])


def test_the_tick_in_a_stored_interval_is_kept(project, commits):
    for commit, level in zip(commits, (1.0, 1.03), strict=True):
        store(project, commit, [level] * 8, (level - 0.016, level + 0.016))
    assert run_json(project, "compare", *commits)[2][NAME]["verdict"] == "inconclusive"


def test_an_edited_benchmark_is_not_called_another_clock(project, commits):
    store(project, commits[0], spread_evenly(1), version="v0")
    store(project, commits[1], spread_evenly(2))
    _, _, cases = run_json(project, "compare", *commits, status=3)
    assert cases[NAME]["reason"] == "benchmark_changed"


def test_the_only_machine_that_measured_the_head_needs_no_choosing(project, commits):
    store(project, commits[0], spread_evenly(3), machine="another")
    store(project, commits[0], spread_evenly(1))
    store(project, commits[1], spread_evenly(2))
    assert run_json(project, "compare", *commits, status=1)[1]["machine"] == "one"
