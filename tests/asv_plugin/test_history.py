"""asv's own commands, end to end, over one measured history."""

import json
import shutil
from types import SimpleNamespace

import pytest

from crucible_timer.store.confirmations import read_confirmations
from crucible_timer.store.details import details_path, read_details
from crucible_timer.store.runs import find_runs
from tests.projects import ONE, TWO, Project


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("history") / "prójekt one")
    unmeasured = project.commit(5e-3)
    first = project.commit(1e-3)
    docs = project.commit(files={"README.md": "words"})
    slow = project.commit(1.5e-3)
    output = project.asv("run", f"{unmeasured}..main")
    return SimpleNamespace(**locals())


@pytest.fixture
def copy(history, tmp_path):
    return history.project.copy_to(tmp_path / "copy")


def test_each_commit_gets_its_own_time_from_eight_rounds(history):
    for commit, seconds in ((history.first, 1e-3), (history.docs, 1e-3), (history.slow, 1.5e-3)):
        cases = history.project.cases(commit)
        assert cases[ONE].value == pytest.approx(seconds, rel=1e-3)
        assert cases[TWO].value == pytest.approx(2 * seconds, rel=1e-3)
        assert len(cases[ONE].rounds) == 8
        assert cases[ONE].ci[0] < cases[ONE].value < cases[ONE].ci[1]
    assert find_runs(history.project.results_dir, history.unmeasured) == []


def test_raw_samples_and_the_clock_are_stored(history):
    details = read_details(history.project.run_of(history.slow).path)
    assert [len(samples) for samples in details[ONE].samples] == [30] * 8
    listed = json.loads((history.project.results_dir / "benchmarks.json").read_text())
    assert listed["bench.Suite.time_kernel"]["clock"] == "host"


def test_progress_is_plain_lines_without_a_terminal(history):
    title = f"3 commits, {history.first[:8]} to {history.slow[:8]}"
    assert f"{title}: benchmarks, pass 1" in history.output
    assert "[100.00%]" in history.output
    assert "\x1b" not in history.output


def test_asv_without_the_plugin_reads_the_results(history, copy):
    copy.configure(plugins=[], environment_type="virtualenv", branches=["main"])
    shown = copy.asv("show", history.slow)
    assert "1.50±0ms" in shown
    assert "1.50" in copy.asv("compare", history.first, history.slow, "--only-changed")
    assert "Skipping" not in copy.asv("publish")


def test_asv_without_the_plugin_times_it_under_another_version(history, copy):
    salted = json.loads((copy.results_dir / "benchmarks.json").read_text())
    copy.configure(plugins=[])
    home = {"HOME": str(copy.root)}
    copy.asv("machine", "--yes", environ=home)
    copy.asv("run", "--python=same", "-b", "just-discover", environ=home)
    stock = json.loads((copy.results_dir / "benchmarks.json").read_text())
    name = "bench.Suite.time_kernel"
    assert stock[name]["version"] != salted[name]["version"]


def test_show_says_which_clock_it_was(history):
    assert "host clock" in history.project.asv("show", history.slow)


def test_publish_marks_the_slow_commit_alone(history):
    history.project.asv("publish")
    html = history.project.root / ".asv" / "html"
    changes = json.loads((html / "crucible" / "changes.json").read_text())["changes"]
    assert {(c["name"], c["before"], c["after"], c["verdict"]) for c in changes} == {
        (name, history.docs, history.slow, "slower") for name in (ONE, TWO)
    }
    assert "crucible/" in (html / "index.html").read_text()


def test_a_step_within_a_run_of_commits_needs_no_second_measurement(history):
    proofs = read_confirmations(history.project.run_of(history.slow).path.parent)
    assert {(one.case, one.before, one.after, one.verdict) for one in proofs} == {
        (name, history.docs, history.slow, "slower") for name in (ONE, TWO)
    }
    assert "Proving" not in history.output


def test_the_dates_alone_order_commits_made_in_one_second(history):
    commits = (history.first, history.docs, history.slow)
    first, second, third = (history.project.run_of(commit).date for commit in commits)
    assert first < second < third


def test_an_unknown_range_is_named(history):
    output = history.project.asv("run", "master~3..master", status=1)
    assert "master~3..master" in output
    assert "Traceback" not in output


def test_find_names_the_slow_commit(history, copy):
    output = copy.asv("find", f"{history.unmeasured}..main", "time_kernel")
    assert f"Greatest regression found: {history.slow[:8]}" in output


def test_new_and_skip_existing_measure_only_what_is_missing(history, copy):
    newest = copy.commit(2e-3)
    before = copy.cases(history.slow)
    copy.asv("run", "NEW", "--quick")
    assert len(copy.cases(newest)[ONE].rounds) == 1
    copy.asv("run", "--skip-existing", f"{history.docs}..main", "-a", "rounds=2")
    assert len(copy.cases(newest)[ONE].rounds) == 2  # the quick run did not count
    assert copy.cases(history.slow) == before


def test_a_filter_leaves_the_other_cases_as_they_were(history, copy):
    before = copy.cases(history.slow)
    copy.asv("run", "-b", r"\(2\)", "-a", "rounds=3", "-a", "repeat=4")
    after = copy.cases(history.slow)
    assert after[ONE] == before[ONE]
    samples = read_details(copy.run_of(history.slow).path)[TWO].samples
    assert [len(one_round) for one_round in samples] == [4] * 3


def test_append_samples_adds_rounds_but_only_like_to_like(history, copy):
    before = copy.cases(history.slow)[ONE].rounds
    copy.asv("run", "--append-samples", "-a", "rounds=2")
    assert list(copy.cases(history.slow)[ONE].rounds[:-2]) == list(before)
    assert len(read_details(copy.run_of(history.slow).path)[ONE].samples) == 10
    assert "not appended" in copy.asv("run", "--append-samples", "-a", "rounds=2", "-a", "repeat=3")
    assert len(copy.cases(history.slow)[ONE].rounds) == 2
    assert "under 8 rounds" in copy.asv("show", history.slow)
    copy.asv("run", "--append-samples", "-a", "rounds=6", "-a", "repeat=3")
    assert copy.cases(history.slow)[ONE].facts.labels == ["host clock"]


def test_steps_and_interleaved_rounds(history, copy):
    shutil.rmtree(copy.results_dir)
    copy.asv("run", "--steps=2", "--interleave-rounds", "-a", "rounds=3", "main~3..main")
    measured = [
        c for c in (history.first, history.docs, history.slow) if find_runs(copy.results_dir, c)
    ]
    assert len(measured) == 2
    assert [len(copy.cases(commit)[ONE].rounds) for commit in measured] == [3, 3]
    assert copy.cases(history.slow)[ONE].value == pytest.approx(1.5e-3, rel=1e-3)


def test_python_same_times_the_working_tree_and_stores_nothing(history, copy):
    before = copy.cases(history.slow)
    copy.write({"kern/__init__.py": "SECONDS = 7e-3"})
    output = copy.asv("run", "--python=same")
    assert "7.00±0ms" in output
    assert copy.cases(history.slow) == before


def test_rm_leaves_no_details_behind(history, copy):
    removed, emptied = copy.run_of(history.slow).path, copy.run_of(history.docs).path
    copy.asv("rm", "-y", f"commit_hash={history.slow}")
    copy.asv("rm", "-y", "benchmark=bench.*", f"commit_hash={history.docs}")
    assert not removed.exists()
    assert not details_path(removed).exists()
    assert not details_path(emptied).exists()
    assert copy.cases(history.first)[ONE].facts


def test_check_passes_a_good_suite_and_names_a_bad_hook(copy):
    assert "No problems found" in copy.asv("check")
    with (copy.root / "benchmarks/bench.py").open("a") as suite:
        suite.write("    def check(self): pass\n")
    assert "time_kernel: check: wrong number of arguments" in copy.asv("check", status=1)
