"""Where a run of commits spends its rounds, and what is made of results that got few."""

from dataclasses import replace

import pytest

from crucible_timer.model.case import Case, Method, Thresholds
from crucible_timer.model.result import KERNEL_TIME, Cost, Measured
from crucible_timer.stats.history.abridged import abridged, judge_abridged
from crucible_timer.stats.history.run_plan import RunPlan
from crucible_timer.stats.history.steps import find_steps
from crucible_timer.timing.probes import host_time
from tests.present.records import SYNC, launch, profile
from tests.stats.results import FAILED, result, spread_evenly

CASE = Case("benchmarks", "a", (), "1", Method("cuda"))
OLD, NEW, WAITS = profile(launch()), profile(launch(code="new")), profile(launch(), SYNC)
GAP = replace(OLD, record=replace(OLD.record, gaps=("data that is copied from the host",)))


def at(level_us, seen, count=8, **about):
    return (
        FAILED
        if level_us is None
        else replace(result(level_us, count=count, **about), profile=seen)
    )


def play(commits, in_full=()):
    plan = RunPlan(CASE, len(commits), in_full)
    wanted, counts = [plan.first_rounds] * len(commits), None
    while wanted != counts:
        counts = wanted
        results = [Measured(at(*one, count)) for one, count in zip(commits, counts, strict=True)]
        wanted = plan.rounds_wanted(results)
    proven = [(old, new, found.verdict) for old, new, _, found in plan.proven_steps(results)]
    return counts, proven


@pytest.mark.parametrize(
    ("commits", "counts", "proven"),
    [
        ([(100, OLD)] * 8, [1] * 8, []),
        ([(100, OLD)] * 3, [3] * 3, []),  # or the stretch could show no step
        ([(100, OLD)], [8], []),
        ([(100, OLD)] * 3 + [(104, NEW)] * 3, [2, 2, 8, 8, 2, 2], [(2, 3, "slower")]),
        ([(100, OLD)] * 3 + [(100, NEW)] * 2, [2, 2, 8, 8, 2], []),
        ([(100, OLD)] * 3 + [(90, OLD)], [2, 2, 8, 8], [(2, 3, "faster")]),
        ([(100, WAITS)] * 3 + [(107, WAITS)], [2, 2, 8, 8], [(2, 3, "slower")]),
        ([(100, OLD)] * 3 + [(103, OLD)], [2] * 4, []),  # which is left to the history
        ([(100, GAP)] * 8, [1] * 8, []),
        ([(100, GAP)] * 3 + [(103, GAP)], [2, 2, 8, 8], [(2, 3, "slower")]),
        ([(100, GAP)] * 3 + [(100, OLD)], [2, 2, 8, 8], []),
        ([(100, None)] * 4, [8] * 4, []),
        ([(100, OLD)] * 3 + [(None, None), (120, NEW)], [2, 2, 8, 2, 8], [(2, 4, "slower")]),
        ([(100, OLD)] * 2 + [(None, None)] * 2, [4, 4, 2, 2], []),
    ],
)
def test_rounds_go_where_the_kernels_or_the_times_differ(commits, counts, proven):
    assert play(commits) == (counts, proven)


def test_a_step_in_host_time_is_proved_by_the_same_rounds():
    results = [
        Measured(replace(at(100, OLD), costs=[Cost(host_time.KIND, tuple(spread_evenly(host_s)))]))
        for host_s in (20e-6, 60e-6)
    ]
    ((_, _, name, found),) = RunPlan(CASE, 2, (0, 1)).proven_steps(results)
    assert (name, found.verdict) == ("a [host_time]", "slower")


def test_one_stray_round_gets_a_few_more_and_not_all():
    def measured(commit, count):
        level_us = 108 if (commit, count) == (7, 1) else 100
        host_s = 100e-6 * (1 + commit % 2)
        costs = [Cost(host_time.KIND, (host_s,) * count)]
        return Measured(replace(at(level_us, OLD, count), costs=costs))

    plan, taken, wanted = RunPlan(CASE, 8, ()), None, [1] * 8
    while taken != wanted:
        taken, wanted = wanted, plan.rounds_wanted(list(map(measured, range(8), wanted)))
    assert taken == [1] * 6 + [3, 3]


def test_a_call_that_waits_goes_by_its_kernels():
    def measured(whole_us, kernels_us):
        costs = [Cost(KERNEL_TIME, (kernels_us * 1e-6,))]
        return Measured(replace(at(whole_us, WAITS, 1), costs=costs))

    results = [measured(200 + 10 * n, 100) for n in range(7)] + [measured(260, 110)]
    assert RunPlan(CASE, 8, ()).rounds_wanted(results) == [1] * 6 + [3, 3]


def test_the_newest_commit_can_have_all_its_rounds():
    assert play([(100, OLD)] * 4, in_full=[3])[0] == [2, 2, 2, 8]


def test_a_history_of_abridged_results_shows_its_step_and_no_other():
    levels = [100, 100.4, 99.7, 100.2, 103, 103.3, 102.8, 103.1]
    history = [abridged(at(level, OLD, 2, noise=1e-5)) for level in levels]
    (step,) = find_steps([at(100, OLD), *history], Thresholds())
    assert (step.after, step.judgement.verdict) == (5, "slower")


def test_two_rounds_that_happen_to_agree_do_not_pass_for_a_precise_level():
    noisy, lucky = at(100, OLD, noise=0.03), abridged(at(105, OLD, 2, noise=1e-5))
    assert find_steps([noisy, *[lucky] * 4], Thresholds()) == []


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (at(100.5, OLD), "same_work"),
        (at(103, profile(launch(packed="other"))), "too_noisy"),
        (at(107, OLD), None),
        (at(130, NEW), "intervals_separate"),
        (at(70, NEW), "intervals_separate"),
        (at(104, NEW), None),
        (at(100, NEW), "too_noisy"),
        (at(118, NEW, card="B"), "unproven_across_cards"),
        (at(130, NEW, driver="590"), "environment_changed"),
        (at(100, OLD, driver="590"), "too_noisy"),
        (at(130, NEW, 2), None),  # few rounds by the user's own choice
    ],
)
def test_compare_draws_from_an_abridged_result_only_what_few_rounds_show(head, reason):
    judgement = judge_abridged(abridged(at(100, OLD, 2)), head, Thresholds())
    assert (judgement and judgement.reason) == reason


@pytest.mark.parametrize(
    ("whole_us", "kernels_us", "reason"),
    [(215, 100, "too_noisy"), (400, 100, "not_proved_paired"), (208, 108, None), (120, 108, None)],
)
@pytest.mark.parametrize("after", [WAITS, profile(launch(code="new"), SYNC)])
def test_one_round_of_a_call_that_waits_goes_by_its_kernels(after, whole_us, kernels_us, reason):
    base, head = (
        replace(abridged(at(whole, seen, 1)), costs=[Cost(KERNEL_TIME, (kernels * 1e-6,))])
        for seen, whole, kernels in ((WAITS, 200, 100), (after, whole_us, kernels_us))
    )
    judgement = judge_abridged(base, head, Thresholds())
    assert (judgement and judgement.reason) == reason


@pytest.mark.parametrize(("head_us", "verdict"), [(100, "inconclusive"), (108, None)])
def test_compare_never_calls_few_rounds_with_a_gap_the_same(head_us, verdict):
    judgement = judge_abridged(abridged(at(100, GAP, 2)), at(head_us, GAP), Thresholds())
    assert (judgement and judgement.verdict) == verdict


def test_records_that_differ_only_in_padding_are_stored_as_one_but_not_as_the_same_work():
    padded = [profile(launch(packed=str(n)), launch(packed=str(n // 4))).record for n in range(8)]
    stored = [one.without_padding(padded[:n] + padded[n + 1 :]) for n, one in enumerate(padded)]
    assert stored == [stored[0]] * 4 + [stored[4]] * 4 and stored[0] != stored[4]
    assert stored[0].same_kernels(padded[7]) and not stored[0].same_work(stored[1])


@pytest.mark.parametrize(
    ("host_us", "verdict"),
    [([150] * 3, "same"), ([300] * 3, None), ([900, 900, 110], "same"), ([900], "same")],
)
def test_compare_does_not_pass_a_loss_on_the_host_that_several_rounds_hint_at(host_us, verdict):
    base, head = (
        replace(
            abridged(at(100, OLD, len(some))),
            costs=[Cost(host_time.KIND, tuple(us * 1e-6 for us in some))],
        )
        for some in ([100], host_us)
    )
    judgement = judge_abridged(base, head, Thresholds())
    assert (judgement and judgement.verdict) == verdict
