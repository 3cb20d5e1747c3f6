"""The shipped jobs' shell steps, with real git, asv and crucible-timer."""

import contextlib
import json
import os
import re
import shutil
import subprocess

import pytest

from crucible_timer.git import git
from crucible_timer.scaffold.rendering import render_template
from tests.comments.fakes import NUMBER, TOKEN, FakeGitHub, FakeGitLab
from tests.comments.samples import run_cli
from tests.projects import Project
from tests.scaffold.runner import Runner

MERGE = "refs/pull/7/merge"


@pytest.fixture
def origin(tmp_path):
    project = Project(tmp_path / "origin", branches=["main"], crucible={"rounds": 8, "samples": 3})
    with contextlib.chdir(project.root):
        for forge in ("github", "gitlab"):
            assert run_cli("init", "--ci", forge, "--pages").status == 0
    project.first = project.commit(1e-3)
    return project


@pytest.fixture
def pull(origin):
    """A branch that is 20% slower, merged on trial into a main that has become faster."""
    git(origin.root, "checkout", "-b", "topic")
    origin.commit(1.2e-3)
    origin.head = origin.commit()
    git(origin.root, "checkout", "main")
    origin.target = origin.commit(0.5e-3)
    tree = f"{origin.head}^{{tree}}"
    merge = git(origin.root, "commit-tree", "-p", "main", "-p", "topic", "-m", "Merge", tree)
    git(origin.root, "update-ref", MERGE, merge)
    git(origin.root, "branch", "-D", "topic")
    return origin


def assert_reports_the_branchs_own_change(body, pull):
    assert body.startswith("### 2 slower (measured on the CPU). ")
    assert f"Base `{pull.first[:12]}`, head `{pull.head[:12]}`" in body
    assert "Machine `ci-gpu`" in body


def stored_commits(origin):
    names = git(origin.root, "ls-tree", "--name-only", "crucible-results:ci-gpu").split()
    return {name[:8] for name in names if name.endswith(".json") and name != "machine.json"}


def test_github_checks_a_forks_pull_request_and_comments(pull, tmp_path):
    gpu, summary = Runner(tmp_path / "gpu", pull.root, MERGE), tmp_path / "summary.md"
    context = {"github.event.pull_request.head.sha": pull.head}
    statuses = gpu.github("check", context, {"GITHUB_STEP_SUMMARY": str(summary)})
    assert statuses == {"Check": 1, "Summarize": 0}, gpu.output
    assert_reports_the_branchs_own_change(summary.read_text(), pull)

    poster = Runner(tmp_path / "poster", pull.root, "main")
    shutil.copytree(gpu.temp, poster.temp / "untrusted")
    with FakeGitHub().serving() as forge:
        environ = forge.environ(tmp_path, forge.open_pull(NUMBER, pull.head))
        del environ["GITHUB_TOKEN"]
        statuses = poster.github("comment", {"github.token": TOKEN}, environ)
    assert statuses == {"Comment": 0}, poster.output
    assert_reports_the_branchs_own_change(forge.bodies[0], pull)


def test_gitlab_checks_a_merged_result_and_comments(pull, tmp_path):
    runner = Runner(tmp_path / "gpu", pull.root, MERGE)
    commits = {
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": pull.target,
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": pull.head,
    }
    assert runner.gitlab("check", commits) == 1, runner.output
    with FakeGitLab().serving() as forge:
        assert runner.gitlab("comment", forge.environ(tmp_path)) == 0, runner.output
    assert_reports_the_branchs_own_change(forge.bodies[0], pull)


def test_a_check_without_a_gpu_fails(pull, tmp_path):
    runner = Runner(tmp_path / "cpu", pull.root, MERGE, has_gpu=False)
    commits = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": pull.first, "CI_COMMIT_SHA": pull.head}
    assert runner.gitlab("check", commits) == 2
    assert "GPU" in runner.output


def test_a_gitlab_branch_pipeline_checks_against_main_and_finds_its_request(pull, tmp_path):
    runner = Runner(tmp_path / "gpu", pull.root, MERGE)
    (runner.programs / "crucible-timer").write_text('#!/bin/sh\necho "$@"\n')
    assert runner.gitlab("check", {"CI_COMMIT_SHA": pull.head}) == 0, runner.output
    assert f"check {pull.first} {pull.head} " in runner.output
    requests = {"CI_PROJECT_PATH": "a/b", "CI_OPEN_MERGE_REQUESTS": "up/a/b!3,a/b!7,a/b!9"}
    assert runner.gitlab("comment", requests) == 0, runner.output
    assert re.findall(r"--pr (\d+)", runner.output) == ["7", "9"]


def test_builds_are_kept_until_a_compiler_changes(tmp_path):
    compiler, built = tmp_path / "nvcc", tmp_path / "env" / "triton" / "kernel"

    def job(version):
        """Whether it found what the job before it compiled."""
        compiler.write_text(f"#!/bin/sh\necho {version}\n")
        compiler.chmod(0o755)
        script = render_template("ci/steps/keep-builds.sh") + 'mkdir -p "$TRITON_CACHE_DIR"'
        environ = {"ENV_DIR": "env", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environ, check=True)
        was_kept = built.exists()
        built.touch()
        return was_kept

    assert [job("12.8"), job("12.8"), job("13.0"), job("13.0")] == [False, True, False, True]


def test_a_history_without_a_gpu_fails_and_stores_nothing(origin, tmp_path):
    runner = Runner(tmp_path / "cpu", origin.root, "main", "main", has_gpu=False)
    assert runner.github("history") == {"Require a GPU": 1}
    assert "no usable GPU" in runner.output


def test_the_history_grows_on_its_branch_even_when_a_commit_fails(origin, tmp_path):
    first = Runner(tmp_path / "first", origin.root, "main", "main")
    assert set(first.github("history").values()) == {0}, first.output
    assert stored_commits(origin) == {origin.first[:8]}

    broken, fixed = origin.commit("no number"), origin.commit(1e-3)
    second = Runner(tmp_path / "second", origin.root, "main")
    # The cache, restored in another folder than it was made in.
    (second.workspace / ".asv").mkdir()
    (first.workspace / ".asv/env").rename(second.workspace / ".asv/env")
    assert second.gitlab("history", {"CI_COMMIT_BRANCH": "main"}) == 2, second.output
    assert stored_commits(origin) == {origin.first[:8], broken[:8], fixed[:8]}
    changed = git(origin.root, "diff", "--name-only", "crucible-results~", "crucible-results")
    assert origin.first[:8] not in changed
    assert second.gitlab("pages", {}) == 0
    report = json.loads((second.workspace / ".asv/html/crucible/changes.json").read_text())
    assert report["cases"] == 2
    assert git(second.workspace, "status", "--porcelain") == ""


def test_an_unreachable_results_branch_is_not_taken_for_an_empty_one(origin, tmp_path):
    runner = Runner(tmp_path / "gpu", origin.root, "main", "main")
    git(runner.workspace, "fetch", "--unshallow", "origin", "main")
    git(runner.workspace, "remote", "set-url", "origin", str(tmp_path / "gone"))
    assert runner.github("history") == {"Require a GPU": 0, "Restore the results": 128}
