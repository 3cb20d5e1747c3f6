"""`"commands"` in a config."""

from tests.programs.test_check import BASE, BRIEF, MODEL, TRAIN, by_kernel
from tests.projects import Project
from tests.workflows.suites import run_json


def test_a_history_keeps_each_kernel(tmp_path, on_fake_gpu):
    settings = BRIEF | {"commands": [f"{on_fake_gpu} python t.py"]}
    project = Project(tmp_path / "repo", "", crucible=settings)
    base = project.commit(files={"model.py": MODEL.format(**BASE), "t.py": TRAIN})
    head = project.commit(files={"model.py": MODEL.format(**BASE | {"norm": 30, "threads": 64})})
    project.asv("run", "ALL")
    output, _, cases = run_json(project, "compare", base, head, status=1)
    assert by_kernel(cases)["norm"]["verdict"] == "slower" and "64 threads a block" in output
    project.crucible("report")
