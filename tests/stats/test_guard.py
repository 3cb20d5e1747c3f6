from dataclasses import replace

import pytest

from crucible_timer.model.case import Budget
from crucible_timer.model.result import Cost
from crucible_timer.stats.guard import GuardedPlan, bears_out_same_work, has_same_work
from crucible_timer.timing.probes import host_time
from tests.present.records import SYNC, launch, profile
from tests.stats.results import facts, of_rounds


def rounds_taken(ratio, host_ratio=1.0, same_work=True, explained=False):
    taken = 0

    def results_of(name):
        return [
            replace(
                of_rounds([level * (1 + 1e-4 * (n % 3)) for n in range(taken)], facts()),
                costs=[Cost(host_time.KIND, (host * 20e-6,) * taken)],
            )
            for level, host in ((1.0, 1.0), (ratio, host_ratio))
        ]

    plan = GuardedPlan(
        {"a": Budget()},
        {"a": bears_out_same_work} if same_work else {},
        lambda _: ((), ()),
        lambda _: explained,
    )
    while wanted := plan.next_rounds(results_of):
        taken += wanted["a"]
    return taken, plan.settled["a"].judgement.reason


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ratio": 1.002}, (2, "same_work")),
        ({"ratio": 1.015}, (2, "same_work")),
        ({"ratio": 1.03}, (16, "intervals_separate")),
        ({"ratio": 1.0, "host_ratio": 1.75}, (8, "within_margin")),
        ({"ratio": 1.0, "same_work": False}, (8, "within_margin")),
        ({"ratio": 2.0, "same_work": False, "explained": True}, (8, "intervals_separate")),
        ({"ratio": 1.05, "same_work": False, "explained": True}, (16, "intervals_separate")),
    ],
)
def test_rounds_go_where_the_records_leave_a_doubt(options, expected):
    assert rounds_taken(**options) == expected


def test_only_whole_records_with_no_wait_are_the_same_work():
    assert has_same_work(profile(launch()), profile(launch(11)))
    for other in (profile(launch(), gaps=("a CUDA graph",)), profile(launch(), SYNC)):
        assert not has_same_work(other, other)
    assert not has_same_work(profile(launch()), profile(launch(packed="b")))
    assert not has_same_work(None, None)
