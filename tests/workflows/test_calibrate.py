from tests.projects import Project
from tests.workflows.suites import BROKEN

# Each round takes the next of a few levels, so the noise is known. The sides do not share it.
SUITE = """
import pathlib, os

class Suite:
    clock = "host"
    number = 1
    max_rounds = 8
    params = [0.001, 0.05]
    param_names = ["noise"]

    def setup(self, noise):
        import kern
        counter = pathlib.Path(os.environ["COUNTERS"], str(noise))
        with counter.open("a") as file:
            file.write(".")
        self.seconds = kern.SECONDS * (1 + noise * [-1, 1][counter.stat().st_size % 2])

    def time_kernel(self, noise, loops):
        return loops * self.seconds
"""


def test_calibrate_reports_noise_the_smallest_change_and_false_alarms(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERS", str(tmp_path))
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")  # so that the rounds count in order
    project = Project(tmp_path / "p", SUITE)
    project.commit(1e-3)
    output = project.crucible("calibrate", "--checks", "2")
    noisy, quiet = (line.split() for line in output.splitlines() if "  kernel " in line)
    noise, smallest = ([float(row[i].rstrip("%")) for row in (noisy, quiet)] for i in (2, 3))
    assert 4 < noise[0] < 8 and 0.08 < noise[1] < 0.16
    assert smallest[0] > 10 and 2 <= smallest[1] < 2.5
    assert "False alarms: 0 in 4 comparisons" in output and "host clock" in output
    assert "could not be brought together" not in output
    assert not project.results_dir.exists()

    project.crucible("calibrate", "-b", "absent", status=3)
    project.write(BROKEN)
    assert "no kernel today" in project.crucible("calibrate", status=2)


def test_calibrate_counts_a_false_alarm(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERS", str(tmp_path))
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")  # so that the rounds count in order
    in_step_with_abba = SUITE.replace("max_rounds = 8", "").replace("[0.001, 0.05]", "[0.2]")
    project = Project(tmp_path / "p", in_step_with_abba.replace("st_size", "st_size // 2"))
    project.commit(1e-3)
    assert "False alarms: 1 in 1 " in project.crucible("calibrate", "--checks", "1")
