import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from crucible_timer.git import git
from crucible_timer.store.verdicts import read_verdicts
from crucible_timer.timing.cuda.driver import is_installed
from tests.projects import ONE, SCRIPTED, TWO, UNLESS_WORSE, Project, finish
from tests.workflows.suites import (
    BROKEN,
    LOGGED,
    MIXED,
    OURS,
    THEIRS,
    UNBUILDABLE,
    run_json,
    verdicts,
)

SAMPLE = Path(__file__).parents[1] / "fixtures" / "format1" / "verdicts.json"
without_gpu = pytest.mark.skipif(is_installed(), reason="needs a machine with no GPU")


def keys_of(value, place=""):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys_of(item, f"{place}.{key}")}
    return keys_of(value[0], f"{place}[]") if isinstance(value, list) and value else {place}


@pytest.fixture
def logged(project, tmp_path, monkeypatch):
    """Gives each worker so far, as its commit and its cases."""
    project.write({"benchmarks/bench.py": LOGGED})
    monkeypatch.setenv("ROUND_LOG", str(tmp_path / "rounds"))

    def workers():
        lines = [line.split() for line in (tmp_path / "rounds").read_text().splitlines()]
        found = {(commit, pid): set() for commit, pid, _ in lines}
        for commit, pid, provider in lines:
            found[commit, pid].add(provider)
        return [(commit, some) for (commit, _), some in found.items()]

    return workers


def test_each_round_of_a_slowdown_has_a_process_of_its_own(project, logged):
    base = project.commit({"ours": 1e-3, "theirs": 1e-3})
    head = project.commit({"ours": 1.04e-3, "theirs": 1e-3})
    output, document, cases = run_json(project, "check", base, head, status=1)

    assert sorted(commit for commit, _ in logged()) == sorted([base, head] * 8)
    assert all(some == {"ours", "theirs"} for _, some in logged())
    assert verdicts(cases) == {OURS: "slower", THEIRS: "same"}
    assert cases[OURS]["ratio"] == pytest.approx(1.04, abs=0.002)
    assert "the kernel moved and its baseline did not" in cases[OURS]["explanation"]
    assert (document["base"], document["head"], document["paired"]) == (base, head, True)
    assert "+4.0%" in output and "1 slower, 1 unchanged" in output and THEIRS not in output
    assert not project.results_dir.exists()
    assert keys_of(document) >= keys_of(json.loads(SAMPLE.read_text()))

    comment = project.crucible("comment", project.root.parent / "verdicts.json", "--dry-run")
    for words in ("the kernel moved and its baseline did not", "1 slower, 1 unchanged", "paired"):
        assert words in output and words in comment


def test_the_first_format_can_still_be_read():
    sample = read_verdicts(SAMPLE)
    assert [(case.name, case.verdict) for case in sample.cases] == [
        (OURS, "slower"),
        (THEIRS, "same"),
    ]
    assert sample.paired and sample.cases[0].head.rounds == 16


def test_a_baseline_that_moved_is_not_laid_on_the_kernel(project, logged):
    project.commit({"ours": 1e-3, "theirs": 1e-3})
    project.commit({"ours": 1e-3, "theirs": 0.8e-3})
    output, _, cases = run_json(project, "check", "HEAD~", "HEAD")
    assert verdicts(cases) == {OURS: "same", THEIRS: "faster"}
    assert "the baseline moved and the kernel did not" in output


def test_a_failed_case_soon_stops_its_other_side(project, logged):
    base = project.commit({"ours": 1e-3, "theirs": 1e-3})
    head = project.commit({"theirs": 1e-3})
    output, _, cases = run_json(project, "check", base, head, status=2)
    assert verdicts(cases) == {OURS: "failed", THEIRS: "same"}
    assert "KeyError" in cases[OURS]["head"]["why"] and "KeyError" in output
    assert cases[OURS]["base"]["rounds"] == 2 and cases[OURS]["base"]["ci"] is None
    assert sum("ours" in some for commit, some in logged() if commit == base) == 2


def test_with_no_arguments_the_working_tree_meets_its_merge_base(project):
    base = project.commit(1e-3)
    git(project.root, "switch", "--create", "topic")
    head = project.commit(files={"README.md": "words"})
    git(project.root, "switch", "main")
    project.commit(2e-3)
    git(project.root, "switch", "topic")
    project.write(
        {"kern/__init__.py": "from .new import SECONDS", "kern/new.py": "SECONDS = 1.5e-3"}
    )
    before = git(project.root, "status", "--porcelain")

    output, document, cases = run_json(project, "check", "-b", r"\(1\)", status=1)
    assert (document["base"], document["head"], document["working_tree"]) == (base, head, True)
    assert list(cases) == [ONE] and cases[ONE]["ratio"] == pytest.approx(1.5, abs=0.01)
    assert "uncommitted edits" in output
    assert git(project.root, "status", "--porcelain") == before

    _, _, cases = run_json(project, "check", "main", "-b", r"\(1\)")
    assert cases[ONE]["ratio"] == pytest.approx(0.75, abs=0.01)


def test_progress_stays_off_stdout_and_paths_are_the_callers(project):
    project.write({"benchmarks/bench.py": MIXED + "def time_by_asv(): pass"})
    project.commit(1e-3)
    (project.root / "kern" / "out.json").write_text("from the last run")
    done = subprocess.run(
        [sys.executable, "-m", "crucible_timer", "check", "--json", "out.json", "--machine", "m"],
        cwd=project.root / "kern",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "pass 1" in done.stderr and "pass" not in done.stdout
    assert "Left out 1 case with no clock" in done.stdout
    document = json.loads((project.root / "kern" / "out.json").read_text())
    assert (document["machine"], document["working_tree"]) == ("m", False)


@pytest.mark.parametrize("damage", [BROKEN, UNBUILDABLE], ids=["broken", "unbuildable"])
def test_only_the_head_being_broken_fails_the_check(project, damage):
    good = project.commit(1e-3)
    bad = project.commit(files=damage)
    _, _, cases = run_json(project, "check", bad, good, status=3)
    assert {case["reason"] for case in cases.values()} == {"base_failed"}
    assert cases[ONE]["head"]["value"] == pytest.approx(1e-3, rel=0.01)

    _, _, cases = run_json(project, "check", good, bad, status=2)
    assert verdicts(cases) == {ONE: "failed", TWO: "failed"}
    assert ("no kernel" if damage is BROKEN else "'absent'") in cases[ONE]["head"]["why"]


def test_thresholds_come_from_the_benchmark_before_the_config(tmp_path):
    lenient = "\nclass Lenient(Suite):\n    min_effect = 0.2\n    margin = 0.3\n"
    project = Project(tmp_path / "p", SCRIPTED + lenient, crucible={"min_effect": 0.005})
    project.commit(1e-3)
    project.commit(1.01e-3)
    _, _, cases = run_json(project, "check", "HEAD~", "HEAD", "-b", r"\(1", status=1)
    assert verdicts(cases) == {ONE: "slower", "bench.Lenient.time_kernel(1)": "same"}


def test_measuring_nothing_is_never_green(project):
    skipping = "clock = 'host'\ndef setup():\n    raise NotImplementedError('no')\n"
    project.write({"benchmarks/bench.py": skipping + "def time_it(): pass"})
    project.commit(1e-3)
    output, _, cases = run_json(project, "check", "-b", "absent", status=3)
    assert not cases and "No case matches -b 'absent'" in output
    output, _, cases = run_json(project, "check", status=3)
    assert verdicts(cases) == {"bench.time_it": "skipped"} and "Nothing was measured" in output


@without_gpu
def test_cpu_timing_is_said_and_can_be_refused(project):
    project.write({"benchmarks/bench.py": "clock = 'auto'\nsamples = 3\ndef time_it(): pass"})
    project.configure(crucible={"min_effect": 0.99, "max_rounds": 1, "rounds": 1, **UNLESS_WORSE})
    project.commit(1e-3)
    output, _, cases = run_json(project, "check")
    assert "CPU timing" in output and cases["bench.time_it"]["head"]["cpu_timing"]
    assert "a change of any size could hide" in output
    assert "no usable CUDA GPU" in project.crucible("check", "--require-gpu", status=2)


def test_a_shallow_clone_is_told_how_to_fetch_its_base(project, tmp_path):
    base = project.commit(1e-3)
    project.commit(2e-3)
    git(tmp_path, "clone", "--depth=1", project.root.as_uri(), "shallow")
    project.root = tmp_path / "shallow"
    assert "git fetch --unshallow" in project.crucible("check", base, "HEAD", status=2)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["check", "nowhere"], "unknown commit 'nowhere'"),
        (["check", "HEAD~", ""], "unknown commit ''"),
        (["check", "-b", "("], "no regular expression"),
        (["compare", "HEAD", "nowhere"], "unknown commit 'nowhere'"),
        (["compare", "HEAD", "HEAD", "-b", "("], "no regular expression"),
        (["bisect", "HEAD", "HEAD~", "-b", "."], "older commit first"),
        (["confirm"], "no readable results"),
        (["calibrate", "--config", "absent.json"], "absent.json"),
    ],
)
def test_bad_arguments_are_named(project, args, cause):
    project.commit(1e-3)
    project.commit(2e-3)
    output = project.crucible(*args, status=2)
    assert cause in output and "Traceback" not in output


@pytest.mark.parametrize("args", [["check"], ["compare", "HEAD", "HEAD"]])
def test_a_plugin_without_its_dot_and_a_missing_repository_are_named(project, args):
    project.configure(plugins=["crucible_timer.asv_plugin"])
    assert "leading dot" in project.crucible(*args, status=2)
    project.configure()
    (project.root / ".git").rename(project.root / "was-git")
    assert "not in a git repository" in project.crucible(*args, status=2)


def test_a_damaged_pyproject_in_the_working_tree_is_named(project):
    project.commit(1e-3, {"pyproject.toml": "[project"})
    output = project.crucible("check", status=2)
    assert "pyproject.toml" in output and "Traceback" not in output


def test_another_asv_is_refused_before_it_is_imported(project, tmp_path):
    project.write(
        {
            "../site/asv/__init__.py": "raise SystemExit(9)",
            "../site/asv-0.5.1.dist-info/METADATA": "Name: asv\nVersion: 0.5.1\n",
        }
    )
    output = project.crucible_process(
        "confirm", status=2, environ={"PYTHONPATH": str(tmp_path / "site")}
    )
    assert "finds 0.5.1" in output and "pip install" in output


@pytest.mark.parametrize("config", [{}, {"branches": ["main"]}, {"branches": ["HEAD"]}])
def test_a_clone_of_one_branch_is_not_checked_against_itself(project, tmp_path, config):
    project.configure(**config)
    base = project.commit(1e-3)
    git(project.root, "switch", "--create", "topic")
    project.commit(2e-3)
    git(project.root, "switch", "main")
    git(tmp_path, "clone", "--depth=1", "--branch=topic", project.root.as_uri(), "shallow")
    project.root = tmp_path / "shallow"
    (advice,) = re.findall("`git (fetch .*)`", project.crucible("check", status=2))
    git(project.root, *advice.split())
    assert run_json(project, "check", "-b", r"\(1", status=1)[1]["base"] == base


def test_a_base_that_cannot_import_a_benchmark_passes_only_if_the_head_added_it(project):
    new = "from kern import %s\nclock = 'host'\nnumber = 1\ndef time_new(loops): return 1e-3"
    project.commit(1e-3, {"benchmarks/bench.py": SCRIPTED.replace("[1, 2]", "[1]")})
    project.commit(files={"kern/fresh.py": "", "benchmarks/new.py": new % "fresh"})
    output, _, cases = run_json(project, "check", "HEAD~", "HEAD")
    assert cases["new.time_new"]["explanation"].startswith("not compared: it failed at the base")
    assert "cannot import name 'fresh'" in output
    assert project.asv("continuous", "HEAD").endswith("CHANGED.\nCASES WITH NO VERDICT: 1.\n")

    project.commit(files={"kern/renamed.py": "", "benchmarks/new.py": new % "renamed"})
    output = project.asv("continuous", "HEAD", status=3)
    assert output.endswith("\nCANNOT TELL: no result at the base for 1 case.\n")


@pytest.mark.parametrize("args", [["crucible_timer", "check"], ["asv", "continuous", "HEAD"]])
def test_ctrl_c_is_not_taken_for_a_slowdown(project, args):
    project.configure(crucible={"rounds": 1000, "max_rounds": 1000})
    project.commit(1e-3)
    project.commit(1e-3)
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with project.start(*args, start_new_session=True, **heeding) as run:
        next(line for line in run.stdout if "pass 2" in line)
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in finish(run, status=130)


def test_progress_that_nobody_reads_is_not_taken_for_a_slowdown(project):
    project.commit(1e-3)
    with project.start("crucible_timer", "check") as run:
        run.stdout.close()
    assert run.returncode == 2


def test_an_unfinished_merge_is_not_blamed_for_what_main_did(project):
    project.commit(1e-3)
    git(project.root, "switch", "--create", "topic")
    project.commit(files={"README.md": "words"})
    git(project.root, "switch", "main")
    main = project.commit(2e-3)
    git(project.root, "switch", "topic")
    git(project.root, "merge", "--no-commit", "main")
    _, document, cases = run_json(project, "check", "-b", r"\(1")
    assert (document["base"], verdicts(cases)) == (main, {ONE: "same"})
