"""What the command line opens, and what it leaves behind when it fails."""

import contextlib
import subprocess
import sys
from dataclasses import replace

import pytest

from crucible_timer.asv_plugin import opening
from crucible_timer.cli.opening import open_project
from crucible_timer.cli.options import Sources
from tests.projects import Project
from tests.scripts.folders import FEW_ROUNDS, Folder

OWN_TIMER = "def mine(call):\n    call()\n    return 1.0\nmine(lambda: None)\n"


@pytest.mark.parametrize("has_config", [False, True])
def test_a_script_with_its_own_timer_needs_nothing_of_asv(tmp_path, has_config):
    folder = Folder(tmp_path / "repo")
    if has_config:
        folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": OWN_TIMER})
    words = ["check" if has_config else "explain", "--script", "bench.py", "--timer", "bench.mine"]
    command = [sys.executable, "-X", "importtime", "-m", "crucible_timer", *words]
    done = subprocess.run(command, cwd=folder.root, capture_output=True, text=True, timeout=300)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "calls no" not in done.stderr and done.stdout and "typer" in imported
    assert not imported & {"asv", "crucible_timer.asv_plugin", "crucible_timer.scaffold"}


def test_the_overlay_is_the_one_that_asv_would_open(tmp_path):
    project = Project(tmp_path, repo_subdir="kern", install_timeout=7)
    project.commit(1)
    found = []
    config = tmp_path / "asv.conf.json"
    for to_open in (open_project(Sources(config=config)), opening.open_project(config)):
        with to_open as opened:
            (overlay,) = opened.environments
            recipe = replace(overlay.recipe, parse_command=None, install_commands=())
            found.append((overlay.spec, overlay.venv, recipe, opened.branches))
    assert found[0] == found[1]


def test_a_matrix_in_the_config_holds_for_a_script(tmp_path):
    Project(tmp_path, matrix={"env": {"MODE": ["a", "b"]}}).commit(files={"bench.py": ""})
    with contextlib.chdir(tmp_path), open_project(Sources(["bench.py"])) as opened:
        assert [one.interpreter().environ["MODE"] for one in opened.environments] == ["a", "b"]


@pytest.mark.parametrize(
    "words",
    [
        "check --no-such-flag --json out.json",
        "check --json=out.json --timer mine",
        "check absent --json out.json",
        "compare HEAD --json out.json",
    ],
)
def test_a_failed_run_leaves_no_older_verdicts(tmp_path, words):
    project = Project(tmp_path)
    project.commit(1)
    project.write({"out.json": "{}"})
    project.crucible("check", "--json", "out.json", "--help")
    assert (tmp_path / "out.json").exists()
    project.crucible(*words.split(), status=2)
    assert not (tmp_path / "out.json").exists()
