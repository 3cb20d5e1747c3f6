import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crucible_timer.scaffold.ci import GITLAB_JOBS, CiValues, ci_files, gitlab_pipeline
from tests.comments.fakes import FakeGitHub
from tests.comments.samples import case, verdicts
from tests.scaffold.runner import extended

ROOT = Path(__file__).parents[2]
OWN = CiValues(".[suite]", "main", "asv.conf.json", ".asv/results", ".asv/html")
USERS = CiValues(
    "git+https://forge.invalid/a@v1", "no", "é #1/asv.conf.json", "a: b", "[site]", pages=True
)
WORKFLOWS = {
    Path(path).stem.removeprefix("crucible-"): yaml.safe_load(text)
    for path, text in ci_files("github", USERS).items()
}


def steps(name):
    return [step for job in WORKFLOWS[name]["jobs"].values() for step in job["steps"]]


def inputs(steps, action):
    (step,) = [step for step in steps if step.get("uses", "").startswith(f"actions/{action}@")]
    return step["with"]


def gitlab_jobs(values):
    jobs = yaml.safe_load(ci_files("gitlab", values)[GITLAB_JOBS])
    return {name: extended(jobs, name) for name in jobs if not name.startswith(".")}


def test_this_repository_uses_the_shipped_workflows():
    if not (ROOT / ".git").exists():
        pytest.skip("not a checkout")
    for path, text in ci_files("github", OWN).items():
        assert (ROOT / path).read_text() == text, "write it anew from ci_files('github', OWN)"


@pytest.mark.parametrize("values", [OWN, USERS, replace(USERS, source="")])
def test_the_workflows_pass_actionlint(values, tmp_path):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH; conda-forge has it")
    for path, text in ci_files("github", values).items():
        (tmp_path / Path(path).name).write_text(text, encoding="utf-8")
    done = subprocess.run(["actionlint", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_odd_names_stay_text():
    history = WORKFLOWS["history"]
    assert history[True]["push"]["branches"] == ["no"]  # YAML reads the key `on` as true
    gitlab = yaml.safe_load(ci_files("gitlab", USERS)[GITLAB_JOBS])
    for variables in (history["env"], gitlab[".crucible"]["variables"]):
        assert (variables["CONFIG"], variables["RESULTS_DIR"]) == (USERS.config, "a: b")
    assert gitlab["crucible-pages"]["rules"][0]["if"] == '$CI_COMMIT_BRANCH == "no"'


def test_no_expression_is_pasted_into_a_shell_line():
    scripts = [step["run"] for name in WORKFLOWS for step in steps(name) if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


def test_each_job_has_the_least_permissions():
    granted = {
        name: job.get("permissions", workflow["permissions"])
        for workflow in WORKFLOWS.values()
        for name, job in workflow["jobs"].items()
    }
    assert granted == {
        "check": {"contents": "read"},
        "comment": {"actions": "read", "pull-requests": "write"},
        "measure": {"contents": "write"},
        "pages": {"pages": "write", "id-token": "write"},
    }


def test_the_posting_job_takes_the_checks_file_and_none_of_its_code():
    (download,) = [step for step in steps("comment") if "uses" in step]
    assert download["uses"].startswith("actions/download-artifact@")
    assert download["with"]["name"] == inputs(steps("check"), "upload-artifact")["name"]
    assert WORKFLOWS["comment"][True]["workflow_run"]["workflows"] == [WORKFLOWS["check"]["name"]]


def test_without_pages_the_site_is_an_artifact_that_a_rerun_replaces():
    private = replace(USERS, pages=False)
    *_, history = ci_files("github", private).values()
    (job,) = yaml.safe_load(history)["jobs"].values()
    upload = inputs(job["steps"], "upload-artifact")
    assert (upload["path"], upload["overwrite"]) == ("[site]", True)
    jobs = gitlab_jobs(private)
    assert jobs["crucible-history"]["artifacts"]["paths"] == ["[site]"]
    assert "pages" not in (history + json.dumps(jobs)).lower()


def test_pages_deploys_the_artifact_of_the_attempt_that_built_it():
    assert inputs(steps("history"), "upload-pages-artifact")["name"] == (
        "site-${{ github.run_attempt }}"
    )
    # When only the deployment is run again, its own attempt has no artifact.
    built = WORKFLOWS["history"]["jobs"]["measure"]["outputs"]["site"]
    assert "format('site-{0}', github.run_attempt)" in built
    assert inputs(steps("history"), "deploy-pages") == {
        "artifact_name": "${{ needs.measure.outputs.site }}"
    }


def test_every_action_is_pinned_by_commit():
    used = [step["uses"] for name in WORKFLOWS for step in steps(name) if "uses" in step]
    assert used
    assert [name for name in used if not re.fullmatch(r"actions/[\w/-]+@[0-9a-f]{40}", name)] == []


def test_the_measuring_jobs_cache_the_folder_of_the_builds():
    for name in ("check", "history"):
        assert WORKFLOWS[name]["env"]["ENV_DIR"] == USERS.env_dir
        for action in ("cache/restore", "cache/save"):
            assert inputs(steps(name), action)["path"] == "${{ env.ENV_DIR }}"
        assert gitlab_jobs(USERS)[f"crucible-{name}"]["cache"]["paths"] == [USERS.env_dir]


def test_gitlab_jobs_need_no_stage_of_the_project_and_make_no_pipeline_alone():
    """GitLab always has the stage .post, and drops a pipeline that has no other."""
    jobs = gitlab_jobs(USERS)
    assert {job["stage"] for job in jobs.values()} == {".post"}
    assert jobs["crucible-check"]["needs"] == jobs["crucible-history"]["needs"] == []
    # Where there is no other job, that would be every pipeline.
    assert yaml.safe_load(gitlab_pipeline(USERS))[".crucible"] == {"stage": "test"}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_missing_source_stops_the_install_with_the_cure(name, tmp_path):
    (install,) = [step["run"] for step in steps(name) if step.get("name") == "Install"]
    done = subprocess.run(
        [shutil.which("bash"), "-ec", install],
        env={"CRUCIBLE_TIMER_SOURCE": "", "PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert "set it in this file" in done.stderr


ONLY_THESE = """
import runpy, sys
absent = sys.argv.pop(1).split()
sys.modules.update(dict.fromkeys(set(absent) - set(sys.modules)))
runpy.run_module("crucible_timer", run_name="__main__")
"""


def with_dependencies(name):
    yield canonicalize_name(name)
    for requirement in map(Requirement, metadata.requires(name) or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield from with_dependencies(requirement.name)


def test_a_plain_install_has_no_torch_and_can_post(tmp_path, monkeypatch):
    present = set(with_dependencies("crucible-timer"))
    absent = {
        module
        for module, owners in metadata.packages_distributions().items()
        if not present & set(map(canonicalize_name, owners))
    } - sys.stdlib_module_names
    assert {"torch", "triton"} <= absent
    file = tmp_path / "verdicts.json"
    file.write_text(json.dumps(verdicts(case("add"))))
    with FakeGitHub().serving() as forge:
        for name, value in {**forge.environ(tmp_path), "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        command = [sys.executable, "-c", ONLY_THESE, " ".join(absent), "comment", file]
        subprocess.run(command, check=True, timeout=120)
    assert len(forge.comments) == 1
