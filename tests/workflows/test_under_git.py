"""Commands that git itself runs, with variables that lead to the user's index and HEAD."""

import shlex
import sys

import pytest

from crucible_timer.git import git
from tests.projects import SCRIPTED, UNLESS_WORSE, Project

NO_WAY_IN = """
import os
assert not os.environ.keys() & {"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"}
"""
PYTHON = shlex.quote(sys.executable)
CHECK = f"{PYTHON} -m crucible_timer check -b 1"


@pytest.fixture
def topic(request, tmp_path):
    brief = {"rounds": 1, "max_rounds": 1, **UNLESS_WORSE}
    project = Project(tmp_path / "repo", NO_WAY_IN + SCRIPTED, crucible=brief)
    project.commit(1e-3)
    if request.param == "linked worktree":
        git(project.root, "worktree", "add", "-b", "topic", str(tmp_path / "linked"))
        project.root = tmp_path / "linked"
    else:
        git(project.root, "switch", "--create", "topic")
    project.commit(files={"earlier.txt": "kept"})
    return project


def assert_untouched(project):
    assert git(project.root, "symbolic-ref", "--short", "HEAD") == "topic"
    assert git(project.root, "show", "HEAD:earlier.txt") == "kept"
    assert git(project.root, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("topic", "command"),
    [("main worktree", CHECK), ("linked worktree", f"{PYTHON} -m asv run --quick")],
    ids=["check", "asv"],
    indirect=["topic"],
)
def test_a_commit_is_what_it_would_be_without_the_hook(topic, tmp_path, command):
    hook = tmp_path / "repo/.git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\nexec {command}\n")
    hook.chmod(0o755)
    topic.write({"kern/__init__.py": "SECONDS = 1e-3  # edited"})
    git(topic.root, "commit", "--all", "-m", "Edit")
    assert "edited" in git(topic.root, "show", "HEAD:kern/__init__.py")
    assert_untouched(topic)


@pytest.mark.parametrize("topic", ["linked worktree"], indirect=True)
def test_a_rebase_ends_on_its_branch(topic):
    git(topic.root, "rebase", "--exec", CHECK, "main")
    assert_untouched(topic)
