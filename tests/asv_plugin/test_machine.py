import pytest

from crucible_timer.model.environment import Context
from crucible_timer.timing.context import describe_context, hardware_name
from tests.projects import Project


@pytest.mark.parametrize(
    ("context", "name"),
    [
        (Context(gpu="NVIDIA H100 80GB HBM3", card="GPU-1", cpu="any"), "h100-80gb-hbm3"),
        (
            Context(cpu="Intel(R) Xeon(R) Platinum 8481C CPU @ 2.70GHz"),
            "cpu-intel-xeon-platinum-8481c",
        ),
        (Context(cpu="AMD EPYC 7763 64-Core Processor"), "cpu-amd-epyc-7763"),
    ],
)
def test_the_name_comes_from_the_hardware_alone(context, name):
    assert hardware_name(context) == name


def test_no_question_is_asked_and_a_user_s_name_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    project = Project(tmp_path / "repo")
    project.commit(1e-3)
    project.asv("run", "--quick")
    project.asv("run", "--quick", "--machine", "by-flag")
    assert not (tmp_path / ".asv-machine.json").exists()
    project.asv("machine", "--machine", "by-file", "--arch", "x")
    project.asv("run", "--quick")
    names = {path.parent.name for path in project.results_dir.glob("*/machine.json")}
    assert names == {hardware_name(describe_context()), "by-flag", "by-file"}
    assert "leave out /" in project.asv("run", "--machine", "../up", status=1)
