"""The real `asv publish`, with the plugin on."""

import functools
import inspect
import json
import math
import os
import resource
from pathlib import Path
from types import SimpleNamespace

import asv
import pytest
from asv.commands import publish as asv_publish
from asv.results import Results

from crucible_timer.asv_plugin.commands.publish import NAVIGATION_ANCHOR
from crucible_timer.config import PLUGIN
from tests.forked import Forked
from tests.report.histories import ADD


def publish(stored, *arguments):
    """Within limits, since stock asv takes memory without bound on some of these results."""
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
    process = Forked("asv", ["publish", *arguments], stored.folder, dict(os.environ), limit)
    output, _ = process.communicate()
    return SimpleNamespace(returncode=process.returncode, stdout=output)


def steps(site):
    return [c["after"] for c in json.loads((site / "crucible/changes.json").read_text())["changes"]]


@pytest.fixture
def project(in_git):
    in_git.measure_all([100e-6] * 3 + [120e-6] * 3)
    in_git.configure(plugins=[PLUGIN])
    return in_git


def test_both_sites_are_written_whatever_the_results_hold(project):
    project.write(6, {ADD: [[math.inf], [], "v1", 1]})
    project.write(7, {ADD: [[1e308], [], "v1", 1]})
    project.write(8, {ADD: [["text"], [], "v1", 1, ["a"], [math.inf]]})
    misfit = project.write(9, {ADD: [[], [], "v1", 1]})
    project.write(10, {ADD: [[-1.0], [], "v1", 1, [-2.0], [0]]})
    done = publish(project)
    assert done.returncode == 0, done.stdout
    site = project.folder / "html"
    assert steps(site) == [project.hash(3)]
    assert misfit.name in done.stdout
    assert 'href="crucible/index.html"' in (site / "index.html").read_text()
    (page,) = site.glob("crucible/benchmark/*")
    assert f'href="../../index.html#{ADD}"' in page.read_text(encoding="utf-8")
    (graph,) = site.glob(f"graphs/branch-main/**/{ADD}.json")
    assert json.loads(graph.read_text())[6:] == [[6, None], [7, None], [8, None], [10, -1.0]]


def test_a_range_limits_both_and_a_failure_keeps_the_old_site(project):
    site = project.folder / "www"
    assert publish(project, "-o", "www", f"{project.hash(2)}..main").returncode == 0
    assert steps(site) == []
    before = sorted(site.rglob("*"))
    (project.results / "benchmarks.json").unlink()  # asv's own half fails
    assert publish(project, "-o", "www").returncode == 1
    done = publish(project, "-o", "www", f"{project.hash(8)}..main")
    assert done.returncode == 1
    assert "no readable results" in done.stdout and "Traceback" not in done.stdout
    assert sorted(site.rglob("*")) == before and steps(site) == []


def test_it_says_so_when_asvs_own_pages_are_empty(project):
    (project.results / "box" / "machine.json").unlink()
    done = publish(project)
    assert "asv's own pages are empty" in done.stdout
    assert steps(project.folder / "html") == [project.hash(3)]


def test_a_name_too_long_for_asv_and_damaged_machine_files_cost_only_themselves(project):
    long = "a.time_" + "語" * 100
    project.measure(6, {ADD: 120e-6, long: 1e-3})
    for machine, text in (("cut", "{"), ("empty", "{}")):
        project.measure(0, 100e-6, machine=machine)
        (project.results / machine / "machine.json").write_text(text)
    done = publish(project)
    assert done.returncode == 0, done.stdout
    for message in ("too long", "cut/machine.json", "empty/machine.json"):
        assert message in done.stdout
    site = project.folder / "html"
    assert list(site.glob(f"graphs/branch-main/**/{ADD}.json"))
    assert long in (site / "crucible/index.html").read_text(encoding="utf-8")
    assert steps(site) == [project.hash(3)]


def test_seam_publish_run_and_its_source_of_results():
    source = inspect.getsource(asv_publish)
    assert "def run(cls, conf, range_spec=None, pull=True)" in source
    assert "for result in iter_results(conf.results_dir)" in source
    assert "for path in iter_machine_files(conf.results_dir)" in source


def test_seam_navigation_bar():
    page = Path(asv.__file__).parent / "www" / "index.html"
    assert page.read_text(encoding="utf-8").count(NAVIGATION_ANCHOR) == 1


def test_seam_loaded_values_and_stats(stored):
    results = Results.load(str(stored.stock(0, "a.time_a", 2.0, reach=0.5)))
    assert results._results == {"a.time_a": [2.0]}
    assert results._stats == {"a.time_a": [{"ci_99_a": 1.0, "ci_99_b": 3.0}]}


def test_the_users_own_files_outlast_a_publish(project):
    site = project.folder / "html"
    own = [site / "CNAME", site / "crucible/CNAME", site / "crucible/notes/a.txt"]
    replaced = site / "crucible/commit/old.html"
    for path in (*own, replaced):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    done = publish(project)
    assert done.returncode == 0, done.stdout
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert len(steps(site)) == 1 and not replaced.exists()
