import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.round import Tier
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.steps import Kind, find_steps, find_steps_in_columns
from tests.stats.results import FAILED, SKIPPED, US, facts, noisy, of_rounds, result, stock

DRIFT = [100 * 1.002**commit for commit in range(1, 51)]


def steps(history, **options):
    return find_steps(history, Thresholds(), **options)


def marks(history, **options):
    return [(s.before, s.after, s.judgement.verdict.value) for s in steps(history, **options)]


def test_nothing_to_compare():
    assert steps([]) == steps([None, FAILED]) == steps([result(100)]) == []


@given(st.integers(0, 2**32), st.sampled_from([1, 1.02, 1.04, 1.12, 0.9]), st.booleans(), st.data())
def test_two_commits_are_judged_as_a_pair_is(seed, factor, clocked, data):
    generator = np.random.default_rng(seed)
    rounds = 100 * US * (1 + 0.01 * generator.exponential(size=(2, 8)) ** 2) * [[1], [factor]]
    about = data.draw(st.sampled_from([{}, {"card": "B"}, {"driver": "590"}, {"tier": Tier.C}]))
    pair = [of_rounds(rounds[0], facts()), of_rounds(rounds[1], facts(**about))]
    if not clocked:
        pair = [CaseResult(Status.OK, side.value, side.ci) for side in pair]
    expected, found = judge_results(*pair, Thresholds()), steps(pair)
    changes = [step.judgement for step in found if step.judgement.verdict.is_change]
    assert [one.verdict for one in changes] == [expected.verdict] * expected.verdict.is_change
    for step in found:
        assert step.judgement.reason is expected.reason
        assert step.judgement.ratio_ci == pytest.approx(expected.ratio_ci)


def test_a_slow_commit_a_docs_commit_and_a_fast_commit():
    history = noisy([100, 100, 105, 105, 90])
    assert marks(history) == [(1, 2, "slower"), (3, 4, "faster")]
    slower = steps(history)[0]
    assert (slower.kind, slower.start, slower.end, slower.fixed_at) == (Kind.STEP, 0, 3, 4)
    assert slower.level_before.high < slower.level_after.low
    assert slower.level_after.value == pytest.approx(105 * US, rel=0.005)


def test_a_short_history_in_which_every_commit_changes_something():
    assert [after for _, after, _ in marks(noisy([100, 150, 120, 200, 60]))] == [1, 2, 3, 4]
    assert len(marks(noisy([100 * 1.1**commit for commit in range(12)]))) == 11


def test_a_step_at_the_newest_commit():
    assert marks(noisy([100] * 60 + [104])) == [(59, 60, "slower")]


def test_a_spike_and_its_revert_leave_no_open_regression():
    history = noisy([100] * 40 + [110] + [100] * 40)
    assert marks(history) == [(39, 40, "slower"), (40, 41, "faster")]
    assert steps(history)[0].fixed_at == 41


def test_a_regression_is_fixed_only_when_the_level_is_back():
    found = steps(noisy(np.repeat([100, 120, 110, 130, 110, 100], 5)))
    assert [step.fixed_at for step in found] == [25, None, 20, None, None]


def test_unmeasured_commits_give_a_range():
    weak = [result(500, tier=Tier.C), result(500, count=1, quick=True)]
    history = [result(100), None, FAILED, SKIPPED, *weak, result(110)]
    assert marks(history) == [(0, 6, "slower")]


def test_commits_with_few_rounds_count_once_a_stretch_has_enough():
    assert marks([result(100, count=4), result(200, count=4)]) == []
    assert marks([result(100, count=4)] * 2 + [result(200, count=4)] * 2) == [(1, 2, "slower")]


@pytest.mark.parametrize("noise", [0.0, 0.002, 0.015])
@pytest.mark.parametrize(("lead", "tail"), [(1, 0), (40, 40), (40, 0)])
def test_a_slow_drift_is_one_mark_over_its_range(noise, lead, tail):
    (drift,) = steps(noisy([100] * lead + DRIFT + DRIFT[-1:] * tail, noise))
    assert (drift.kind, drift.judgement.verdict) == (Kind.DRIFT, Verdict.SLOWER)
    assert (drift.before, drift.after) == pytest.approx((lead - 1, lead + 49), abs=5)
    assert drift.judgement.ratio == pytest.approx(1.105, abs=0.015)


def test_no_commit_is_blamed_for_a_curve_or_for_a_sum_of_small_steps():
    for levels in (100 + 30 * np.linspace(0, 1, 300) ** 3, np.repeat([100, 101.4, 102.8], 30)):
        assert [step.kind for step in steps(noisy(levels, 0.002))] == [Kind.DRIFT]


def test_a_step_beside_a_drift_keeps_its_commit():
    found = steps(noisy([100] * 20 + DRIFT + DRIFT[-1:] * 20 + [DRIFT[-1] * 1.06] * 20))
    assert [step.kind for step in found] == [Kind.DRIFT, Kind.STEP]
    assert found[1].after == 90


def test_a_staircase_is_not_a_drift():
    assert [mark[1] for mark in marks(noisy(np.repeat([100, 104, 108, 112], 15)))] == [15, 30, 45]


def test_frequent_steps_are_not_taken_for_lasting_noise():
    for seed in range(10):
        history = noisy(np.repeat([100, 106, 100, 106, 112.4, 106], 10), 0.02, seed)
        assert len(steps(history)) >= 4


def columns(values, reach=0.002, rounds=8):
    return Columns(values, values * (1 - reach), values * (1 + reach), np.full(len(values), rounds))


def lasting(generator, count):
    return np.convolve(generator.normal(size=count + 49), 0.8 ** np.arange(50), "valid") * 0.6


@pytest.mark.parametrize("rounds", [8, 0])
@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize(
    "scatter",
    [
        lambda generator, count: generator.normal(size=count),
        lambda generator, count: 2.0 * (generator.random(count) < 0.3),
        lasting,
    ],
    ids=["normal", "bimodal", "lasting"],
)
def test_noise_between_commits_widens_intervals_that_are_too_narrow(rounds, count, scatter):
    generator, marked = np.random.default_rng(0), 0
    for _ in range(20):
        values = np.exp(0.03 * scatter(generator, count))
        marked += bool(find_steps_in_columns(columns(values, rounds=rounds), Thresholds()))
    assert marked <= 2
    values[count // 3 :] *= 1.5
    (step,) = find_steps_in_columns(columns(values, rounds=rounds), Thresholds())
    assert step.after == count // 3


def test_short_stock_histories():
    assert marks([stock(value) for value in (1, 1.06, 0.97, 1.04, 0.95, 1.05)]) == []
    history = [stock(value) for value in (1, 2, 2.02, 1)]
    assert marks(history) == [(0, 1, "slower"), (2, 3, "faster")]


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ((1.857, 2.285, 2.449, 2.685, 2.649), [(0, 1, "slower")]),
        ((176, 133, 1079, 371, 453, 540, 352, 399), [(1, 2, "slower"), (2, 3, "faster")]),
        ((1.0, 1.53, 1.66, 1.1, 1.32), []),
        ((1.0, 1.2, 0.85, 1.3, 1.0, 0.8, 1.25, 0.9), []),
    ],
)
def test_a_short_stock_historys_own_steps_do_not_pass_for_its_noise(values, found):
    assert marks([stock(value, 0.05) for value in values]) == found


def test_a_lasting_step_is_found_behind_a_spike_and_a_wide_interval():
    values = (176.1, 132.6, 1079, 371.1, 452.9, 540.1, 351.8, 398.8)
    lows = (168.5, 127.3, 1041, 338.9, 425.9, 416.3, 328.7, 341.2)
    highs = (952.4, 153.7, 1232, 444.6, 563.7, 581.6, 607.3, 649.0)
    rows = zip(values, lows, highs, strict=True)
    (step,) = steps([CaseResult(Status.OK, value, (low, high)) for value, low, high in rows])
    assert (step.after, step.judgement.ratio) == (2, pytest.approx(2.7, abs=0.1))


def test_a_count_that_repeats_exactly_shows_a_small_step():
    history = [stock(value, None) for value in (100, 100, 100, 96, 96)]
    assert marks(history) == [(2, 3, "faster")]
    assert marks(history, higher_is_better=True) == [(2, 3, "slower")]


def test_bad_values_leave_the_rest_unaffected():
    bad = [CaseResult(Status.OK, value) for value in (math.nan, math.inf, 0.0, -1.0, None)]
    history = [stock(1.0), stock(1.0, math.inf), *bad, stock(2.0), stock(2.0, 3), stock(2.0)]
    assert marks(history) == [(1, 7, "slower")]


ANYTHING = st.none() | st.floats() | st.sampled_from([1.0, 1.01, 2.0])


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(ANYTHING, st.floats(), st.floats(), st.sampled_from("AB")), max_size=30))
def test_any_stored_numbers_give_finite_steps_in_order(rows):
    history = [CaseResult(Status.OK, v, (a, b), facts=facts(card)) for v, a, b, card in rows]
    found = steps(history)
    assert [step.before for step in found] == sorted(step.before for step in found)
    for step in found:
        assert step.start <= step.before < step.after <= step.end
        assert all(map(math.isfinite, (*step.level_after, *step.judgement.ratio_ci)))


@pytest.mark.parametrize(
    ("about", "kind", "reason"),
    [
        ({"driver": "590"}, Kind.ENVIRONMENT, Reason.ENVIRONMENT_CHANGED),
        ({"versions": {"torch": "2.12"}}, Kind.ENVIRONMENT, Reason.ENVIRONMENT_CHANGED),
        ({"gpu": "H100"}, Kind.ENVIRONMENT, Reason.GPU_CHANGED),
        ({"version": "v2"}, Kind.BENCHMARK, Reason.BENCHMARK_CHANGED),
        ({"samples": 10}, Kind.BENCHMARK, Reason.SETTINGS_CHANGED),
    ],
)
def test_a_break_blames_no_commit_and_hides_no_history(about, kind, reason):
    history = [result(100), result(110), result(200, **about), result(182, **about)]
    slower, parting, faster = steps(history)
    assert (parting.before, parting.after, parting.kind) == (1, 2, kind)
    assert parting.judgement.reason is reason
    assert (slower.judgement.verdict, slower.fixed_at) == (Verdict.SLOWER, 3)
    assert faster.judgement.verdict is Verdict.FASTER


def test_a_missing_details_file_is_no_break():
    bare = replace(result(100), facts=None, version=None)
    assert marks([bare, result(100), bare, result(110)]) == [(2, 3, "slower")]


def test_a_small_step_across_cards_is_unproven_and_a_large_one_counts():
    cards = "A" * 10 + "B" * 10
    (small,) = steps(noisy([100] * 10 + [104] * 10, cards=cards))
    assert (small.after, small.unproven, small.judgement.verdict) == (10, True, "inconclusive")
    assert marks(noisy([100] * 10 + [130] * 10, cards=cards)) == [(9, 10, "slower")]


def test_a_step_on_the_new_card_is_told_from_the_change_of_card():
    history = noisy([100] * 10 + [104] + [108] * 9, cards="A" * 10 + "B" * 10)
    assert marks(history) == [(9, 10, "inconclusive"), (10, 11, "slower")]


def test_a_change_of_card_fixes_no_regression():
    history = noisy(np.repeat([100, 104, 100], 5), cards="A" * 10 + "B" * 5)
    assert steps(history)[0].fixed_at is None


def test_in_a_pool_of_cards_each_is_held_against_itself():
    cards = np.random.default_rng(0).integers(3, size=80)
    levels = np.array([100.0, 104, 97])[cards]
    assert marks(noisy(levels, cards=cards)) == []
    levels[50:] *= 1.03
    assert marks(noisy(levels, cards=cards)) == [(49, 50, "slower")]


def test_runners_with_two_drivers_still_show_a_step():
    def history(slowdown):
        return [
            result(level * (slowdown if commit >= 21 else 1), card=card, driver=driver)
            for commit in range(40)
            for level, card, driver in [[(100, "A", "580"), (130, "B", "590")][commit % 2]]
        ]

    assert marks(history(1)) == []
    assert marks(history(1.05)) == [(20, 21, "slower")]
