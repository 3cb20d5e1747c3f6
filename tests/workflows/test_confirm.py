import shutil
from dataclasses import replace

import pytest

from crucible_timer import report
from crucible_timer.config import load_config
from crucible_timer.store.confirmations import FILE_NAME, read_confirmations
from crucible_timer.store.details import read_details, write_details
from tests.projects import ONE, SCRIPTED, TWO, Project

# The second case is truly slower. The first only seems so, as the second GPU is.
SUITE = SCRIPTED.replace(
    "kern.SECONDS * n", "(kern.SECONDS if n == 2 else float(os.environ.get('CARD', 1e-3)))"
).replace("import random", "import os, random")


def move_to(project, commit, **context):
    path = project.run_of(commit).path
    details = {
        name: replace(one, facts=replace(one.facts, context=replace(one.facts.context, **context)))
        for name, one in read_details(path).items()
    }
    write_details(path, details)


def states(project):
    analysis = report.analyse(
        report.ReportSetup.from_config(load_config(project.root / "asv.conf.json"))
    )
    return {change.name: change.state.value for change in analysis.changes}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("measured") / "p", SUITE)
    commits = project.commit(1e-3), project.commit(1.04e-3)
    for commit, card in zip(commits, ("1e-3", "1.04e-3"), strict=True):
        project.asv("run", f"{commit}^!", "-m", "ci", environ={"CARD": card})
        move_to(project, commit, card=card)
    assert states(project) == {ONE: "refuted", TWO: "open"}  # by the second run itself
    (project.results_dir / "ci" / FILE_NAME).unlink()
    assert states(project) == {ONE: "unproven", TWO: "unproven"}
    return project, commits


@pytest.fixture
def two_cards(measured, tmp_path):
    return measured[0].copy_to(tmp_path / "p"), measured[1]


def test_confirm_tells_the_card_from_the_commit(two_cards):
    project, (_, head) = two_cards
    stored = project.run_of(head).path.read_bytes()
    output = project.crucible("confirm")
    assert "Stored: 1 slower, 1 unchanged" in output
    assert "  kernel n=2\n" in output and TWO not in output
    assert states(project) == {ONE: "refuted", TWO: "open"}
    assert project.run_of(head).path.read_bytes() == stored
    assert "No unproven steps" in project.crucible("confirm", "--machine", "ci")
    assert "only from 'ci'" in project.crucible("confirm", "--machine", "other", status=2)


def test_confirm_stores_nothing_that_was_measured_otherwise(two_cards):
    project, commits = two_cards
    project.configure(crucible={"samples": 5})
    assert "sampling settings changed" in project.crucible("confirm")
    project.write({"benchmarks/bench.py": SUITE.replace("0.999", "0.998")})
    assert "the benchmark has changed" in project.crucible("confirm")
    for commit in commits:
        move_to(project, commit, gpu="Imagined 9000")
    assert "kernel n=2: measure it on Imagined 9000" in project.crucible("confirm")
    assert read_confirmations(project.results_dir / "ci") == []


def test_a_step_is_unproven_where_the_older_commit_cannot_be_built(tmp_path):
    project = Project(tmp_path / "p", crucible={"build": f"test ! -e {tmp_path}/$(cat name)"})
    project.commit(1e-3, {"name": "older"})
    project.asv("run", "NEW")
    (tmp_path / "older").touch()
    shutil.rmtree(project.root / ".asv" / "env")
    project.commit(2e-3, {"name": "newer"})
    assert "2 steps unproven" in project.asv("run", "NEW")
    assert states(project) == {ONE: "unproven", TWO: "unproven"}
