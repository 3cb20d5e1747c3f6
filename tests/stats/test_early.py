"""Which cases a few rounds settle."""

from dataclasses import replace

import pytest

from crucible_timer.model.case import Case, Method
from crucible_timer.model.result import Cost, Measured
from crucible_timer.stats.costs import judge_costs, may_have_changed
from crucible_timer.stats.paired.check_plan import AgainstBase, PairedPlan
from crucible_timer.timing.probes import host_time
from tests.present.records import SYNC, launch, profile
from tests.stats.results import facts, of_rounds

CASE = Case("benchmarks", "a", (), "1", Method("cuda"))
USUAL, PADDED, OTHER = profile(launch()), profile(launch(packed="b")), profile(launch(code="new"))
GRAPH, WAITS = profile(launch(), gaps=("a CUDA graph",)), profile(launch(), SYNC)


def settle(
    ratio, head=USUAL, base=USUAL, host_ratio=1.0, host_s=2e-4, same_environment=True, noise=1e-3
):
    plan = PairedPlan(CASE, early=True, same_environment=same_environment)
    while not plan.is_settled:
        wobble = [1 + noise * (number % 3) for number in range(plan.rounds)]
        plan.look(
            *(
                Measured(
                    replace(
                        of_rounds([level * 1e-4 * one for one in wobble], facts()),
                        costs=[Cost(host_time.KIND, tuple(host * host_s * one for one in wobble))],
                        profile=seen,
                    )
                )
                for level, host, seen in ((1.0, 1.0, base), (ratio, host_ratio, head))
            )
        )
    return plan.rounds, plan.pair.judgement


@pytest.mark.parametrize(
    ("options", "rounds", "reason"),
    [
        ({"ratio": 1.015}, 2, "same_work"),
        ({"ratio": 1.015, "head": PADDED}, 2, "same_work"),
        ({"ratio": 1.03, "head": PADDED}, 8, "intervals_separate"),
        ({"ratio": 1.06}, 8, "intervals_separate"),
        ({"ratio": 2.0}, 8, "intervals_separate"),  # the records show no cause
        ({"ratio": 1.0, "host_ratio": 1.11}, 8, "within_margin"),
        ({"ratio": 1.0, "host_ratio": 1.11, "host_s": 2e-5}, 2, "same_work"),  # the GPU hides it
        ({"ratio": 1.0, "same_environment": False}, 8, "within_margin"),
        ({"ratio": 1.0, "head": OTHER}, 5, "within_margin"),
        ({"ratio": 1.012, "head": OTHER}, 8, "within_margin"),
        ({"ratio": 1.0, "head": OTHER, "host_ratio": 1.11}, 8, "within_margin"),
        ({"ratio": 1.05, "head": OTHER, "noise": 0.02}, 8, "intervals_separate"),
        ({"ratio": 1.0, "head": GRAPH, "base": GRAPH}, 8, "within_margin"),
        ({"ratio": 1.0, "head": WAITS, "base": WAITS}, 8, "within_margin"),
        ({"ratio": 1.0, "head": None, "base": None}, 8, "within_margin"),
        ({"ratio": 1.05, "head": OTHER}, 5, "intervals_separate"),
        ({"ratio": 1.13, "head": OTHER}, 2, "intervals_separate"),
        ({"ratio": 0.5, "head": OTHER}, 2, "intervals_separate"),
    ],
)
def test_rounds_go_where_the_records_leave_a_doubt(options, rounds, reason):
    taken, judgement = settle(**options)
    assert (taken, judgement.reason) == (rounds, reason)


def test_an_early_interval_allows_for_what_processes_differ_by():
    low, high = settle(1.5, OTHER)[1].ratio_ci
    assert low < 1.5 / 1.05 and high > 1.5 * 1.05


def with_host_times(seconds, seen=USUAL, level=1.0):
    result = of_rounds([level * 1e-4] * len(seconds), facts())
    return replace(result, costs=[Cost(host_time.KIND, tuple(seconds))], profile=seen)


@pytest.mark.parametrize(
    ("head", "is_enough"),
    [
        (with_host_times([2e-4], level=1.01), True),
        (with_host_times([2e-4], level=1.06), False),
        (with_host_times([2.3e-4]), False),
        (with_host_times([2e-4], OTHER), False),
        (with_host_times([2e-4], OTHER, level=3), False),  # one process may be the odd one
    ],
)
def test_one_round_a_side_settles_only_what_is_unchanged_at_every_side(head, is_enough):
    plan, same = AgainstBase(CASE, [True, True], early=True), with_host_times([2e-4])
    results = [Measured(one) for one in (same, same, head)]
    assert plan.glance(results) == is_enough
    assert plan.judged(1, results).judgement.reason == ("same_work" if is_enough else "provisional")
    assert AgainstBase(CASE, [True], early=False).glance is None


def test_one_busy_process_asks_for_no_more_rounds():
    base = with_host_times([2e-4, 2e-4])
    assert not may_have_changed(base, with_host_times([2.8e-4, 2e-4]))
    assert may_have_changed(with_host_times([2e-4, 2.8e-4]), with_host_times([2.3e-4, 2.3e-4]))


def test_a_few_rounds_convict_the_host_only_with_other_launches():
    def judged(rounds, seen):
        sides = with_host_times([20e-6] * rounds), with_host_times([35e-6] * rounds, seen)
        return judge_costs(*sides)["host_time"].verdict

    twice = profile(launch(), launch())
    assert (judged(2, USUAL), judged(2, twice)) == ("inconclusive", "worse")
    assert judged(8, USUAL) == "worse"


def test_a_drift_of_the_host_hides_no_change():
    base = [200e-6 * (1 + 0.15 * number) for number in range(8)]
    head = [1.2 * one * (1 + 0.01 * (number % 3)) for number, one in enumerate(base)]
    sides = with_host_times(base), with_host_times(head)
    assert judge_costs(*sides)["host_time"].verdict == "worse"
    assert judge_costs(*sides, paired=False)["host_time"].verdict == "inconclusive"
