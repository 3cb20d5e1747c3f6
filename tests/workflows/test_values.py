"""`track_*` and `peakmem_*` benchmarks, which return their own reading."""

import pytest

from crucible_timer.model.case import Thresholds
from crucible_timer.stats.values import is_exact, judge_exact
from tests.workflows.suites import run_json, verdicts

SUITE = """
import random
import kern

def track_count(): return 100 + 8 * kern.SECONDS
def track_from_zero(): return kern.SECONDS
def track_steady(): return -1.5
def track_rate(): return (100 + 8 * kern.SECONDS) * random.uniform(0.999, 1.001)
track_rate.unit = "rows/s"
def track_allowed(): return 100 + 8 * kern.SECONDS
track_allowed.min_effect = 0.1
def track_absent(): return float("nan")
def peakmem_table(): return b"x" * (40 * 2**20 * kern.SECONDS)
"""


def test_check_judges_them_in_their_own_units_and_directions(project):
    project.write({"benchmarks/bench.py": SUITE})
    base, head = project.commit(0), project.commit(1)
    output, document, cases = run_json(project, "check", base, head, status=1)
    assert {name[6:]: verdict for name, verdict in verdicts(cases).items()} == {
        "track_count": "slower",
        "track_from_zero": "slower",
        "track_steady": "same",
        "track_rate": "faster",
        "track_allowed": "same",
        "track_absent": "skipped",
        "peakmem_table": "slower",
    }
    table = cases["bench.peakmem_table"]
    assert table["head"]["value"] - table["base"]["value"] == pytest.approx(40 * 2**20, rel=0.1)
    assert cases["bench.track_steady"]["head"]["rounds"] == 2
    assert " MiB → " in output and "100 → 108" in output and document["left_out"] == 0


def test_what_is_no_number_fails(project):
    project.write({"benchmarks/bench.py": "def track_it(): return 'many'"})
    project.commit(0)
    assert "it returned 'many', but must return" in project.crucible("check", status=2)


def test_stored_commands_agree_on_a_step_of_eight_percent(project):
    suite = """
        import kern
        def track_whole(): return kern.SECONDS
        def track_steady(): return kern.SECONDS / 200
    """
    project.write({"benchmarks/bench.py": suite})
    first, base, head = (project.commit(value) for value in (100, 100, 108))
    project.asv("run", f"{first}^!", "-m", "one")
    assert "2 worse" in project.asv("continuous", base, head, "-m", "one", status=1)
    assert "2 worse" in project.crucible("compare", base, head, status=1)
    assert "2 worse" in project.asv("compare", base, head)


@pytest.mark.parametrize(
    ("unit", "values", "exact"),
    [
        ("bytes", [10, 12], True),
        ("ns", [10, 12], False),
        ("rows/s", [10, 12], False),
        ("unit", [0.5, 0.6], False),
        ("unit", [0.5, 0.5, 0.6], True),
        ("unit", [0.5, 0.5, 0.6, 0.7], False),
    ],
)
def test_which_values_are_exact(unit, values, exact):
    assert is_exact(unit, values) is exact


def test_bytes_must_move_by_two_percent_and_a_mebibyte():
    def verdict(base, head):
        return judge_exact(base * 2**20, head * 2**20, "bytes", Thresholds()).verdict

    assert [verdict(1, 1.9), verdict(1, 2), verdict(100, 101.5), verdict(102, 100)] == [
        *("same", "slower", "same", "faster")
    ]
