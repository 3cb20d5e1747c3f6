"""A history in which most commits launch the same kernels, from `asv run` to the report."""

import json

from tests.projects import ONE, SCRIPTED, TWO, Project

# In place of a GPU's record: one launch, whose code goes with the time that the commit states.
AS_ON_A_GPU = """
from crucible_timer.engine.case_state import CaseState
from crucible_timer.model.record import Kernel, Profile, Record, Step, StepKind
from crucible_timer.workflows import commit_run

def profile(state):
    code = f"{state.timed[0].round.samples_s[0]:.1e}" if state.timed else ""
    kernel = Kernel((1, 1, 1), (32, 1, 1), 0, 16, 0, 1, 1.0, code)
    return Profile(Record((Step(StepKind.LAUNCH, "add", kernel=kernel),)), (1e-6,))

CaseState.profile = property(profile)
commit_run._has_records = lambda context, case: True
"""


def test_rounds_go_where_the_kernels_changed_and_the_step_is_marked(tmp_path):
    project = Project(tmp_path / "p", plugins=[".crucible_timer.asv_plugin", ".as_on_a_gpu"])
    project.write({"as_on_a_gpu.py": AS_ON_A_GPU})
    commits = [project.commit(seconds) for seconds in (2e-3, 2e-3, 2e-3, 3e-3, 3e-3, 3e-3)]
    assert "its neighbours launch the same kernels" in project.asv("run", "ALL")
    assert [len(project.cases(one)[ONE].rounds) for one in commits] == [2, 2, 8, 8, 2, 8]

    project.crucible("report", "--output", tmp_path / "site")
    changes = json.loads((tmp_path / "site/changes.json").read_text())["changes"]
    assert {(c["name"], c["after"], c["state"], c["paired"]) for c in changes} == {
        (name, commits[3], "open", "slower") for name in (ONE, TWO)
    }
    assert "2 unchanged" in project.crucible("compare", *commits[:2])
    assert "2 slower" in project.crucible("compare", commits[0], commits[4], status=1)

    project.asv("run", "--append-samples", "-a", "rounds=6", f"{commits[1]}^!")
    assert project.cases(commits[1])[ONE].facts.labels == ["host clock"]
    project.configure(plugins=[], environment_type="virtualenv", branches=["main"])
    assert "6.00±0ms" in project.asv("compare", commits[0], commits[4], "--only-changed")


def test_a_change_of_kernels_is_proved_though_the_history_is_too_noisy_to_show_it(tmp_path):
    project = Project(tmp_path / "p", plugins=[".crucible_timer.asv_plugin", ".as_on_a_gpu"])
    project.write({"as_on_a_gpu.py": AS_ON_A_GPU})
    commits = [project.commit(ms / 1e3) for ms in (2, 3, 2, 3, 2, 3, 2, 3, 2, 2.1)]
    project.asv("run", f"{commits[0]}..{commits[-2]}")
    assert "2 steps proved" in project.asv("run", f"{commits[-1]}^!")

    project.crucible("report", "--output", tmp_path / "site")
    changes = json.loads((tmp_path / "site/changes.json").read_text())["changes"]
    marked = {one["after"]: one["paired"] for one in changes}
    assert marked == dict(zip(commits[2:], ["faster", "slower"] * 4, strict=True))


def test_one_round_shows_no_spread_and_a_remark_on_most_cases_counts_them(tmp_path):
    suite = SCRIPTED.replace("[1, 2]", "[1, 2, 3, 4, 5, 6]").replace(
        "import kern", "import kern\n        if n > 1 + 4 * kern.SECONDS: raise NotImplementedError"
    )
    project = Project(tmp_path / "p", suite, crucible={"rounds": 1})
    commit = project.commit(0.25)
    for output in (project.asv("run", "HEAD^!"), shown := project.asv("show", "--details", commit)):
        assert "500ms" in output
        assert "±" not in output
        assert "4 of 6 cases: skipped" in output
        assert "(1); (2) host clock" in output
    assert "ci_99: (n/a, n/a), (n/a, n/a)" in shown
