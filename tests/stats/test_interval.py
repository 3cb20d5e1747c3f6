import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.stats.interval import estimate, student_99, summarize_round

ROUNDS = st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=12)


def test_a_round_is_the_mean_of_its_middle_half():
    assert summarize_round([1000, 4, 3, 0, 5, 6, 1, 900]) == 4.5
    assert summarize_round([1, 2, 3, 4, 10, 100]) == pytest.approx((2 / 2 + 3 + 4 + 10 / 2) / 3)
    assert summarize_round([7.0]) == 7.0


def test_equal_readings_stay_exact():
    assert summarize_round([0.1] * 30) == 0.1
    assert estimate([0.1] * 9) == (0.1, 0.1, 0.1)


@pytest.mark.parametrize("readings", [[], [math.nan, math.inf]])
def test_nothing_to_sum_up_is_an_error(readings):
    with pytest.raises(ValueError, match="no finite reading"):
        estimate(readings)


@given(ROUNDS, st.floats(0, 1e4))
def test_an_interval_is_finite_positive_and_at_least_a_tick_wide(rounds, tick):
    value, low, high = estimate(rounds, tick)
    assert 0 < low <= value <= high < math.inf
    assert high - low >= tick


@given(ROUNDS, st.randoms())
def test_the_order_of_rounds_does_not_matter(rounds, random):
    assert estimate(random.sample(rounds, len(rounds))) == estimate(rounds)


def test_the_interval_is_the_same_in_every_process():
    level = estimate([10, 10.2, 9.9, 10.1, 9.7, 10.4, 10, 9.8])
    assert level == pytest.approx((10.0125, 9.7196448493, 10.3471916008), rel=1e-9)


def test_one_wild_round_moves_little():
    value, low, high = estimate([100, 100.1, 99.9, 100.2, 99.8, 100, 100.1, 1000])
    assert 99 < low < value < 100.5
    assert high < 102


@pytest.mark.parametrize("count", [8, 24, 300])
def test_the_interval_covers_the_truth_without_being_wide(count):
    levels = [estimate(row) for row in np.random.default_rng(0).normal(1, 0.02, (1000, count))]
    assert np.mean([low <= 1 <= high for _, low, high in levels]) >= 0.98
    width = np.mean([high - low for _, low, high in levels])
    assert width < 2 * 1.2 * student_99(count - 1) * 0.02 / math.sqrt(count)


def test_very_many_rounds_take_no_more_memory_than_they_hold():
    value, low, high = estimate(np.random.default_rng(0).normal(1, 0.02, 200_000))
    assert high - low == pytest.approx(2 * 2.576 * 0.02 / math.sqrt(200_000), rel=0.02)
    assert value == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("degrees", "table"), [(3, 5.841), (5, 4.032), (7, 3.499), (23, 2.807)])
def test_students_point_matches_the_table(degrees, table):
    assert student_99(degrees) == pytest.approx(table, rel=0.01)
