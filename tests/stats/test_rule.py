import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.errors import CrucibleError
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.rule import judge
from tests.stats.results import spread_evenly

MIRRORED = {Verdict.SLOWER: Verdict.FASTER, Verdict.FASTER: Verdict.SLOWER}


@st.composite
def sides(draw):
    """Near the thresholds, where a slip in the rule would show."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    noise = draw(st.sampled_from([0, 0.002, 0.01, 0.04]))
    change = draw(st.sampled_from([0, 0.01, 0.02, 0.03, 0.05, -0.02, -0.05, 1]))
    base, head = (generator.normal(1, noise, draw(st.sampled_from([7, 8, 24]))) for _ in range(2))
    return base.tolist(), (head * (1 + change)).tolist()


@pytest.mark.parametrize(
    ("level", "noise", "verdict", "reason"),
    [
        (1.03, 0.002, Verdict.SLOWER, Reason.INTERVALS_SEPARATE),
        (0.97, 0.002, Verdict.FASTER, Reason.INTERVALS_SEPARATE),
        (1.02, 0.0, Verdict.SLOWER, Reason.INTERVALS_SEPARATE),
        (1.015, 0.001, Verdict.SAME, Reason.WITHIN_MARGIN),
        (1.0, 0.01, Verdict.SAME, Reason.WITHIN_MARGIN),
        (1.025, 0.011, Verdict.INCONCLUSIVE, Reason.INTERVALS_OVERLAP),
        (1.0, 0.05, Verdict.INCONCLUSIVE, Reason.TOO_NOISY),
    ],
)
def test_the_rule(level, noise, verdict, reason):
    judgement = judge(spread_evenly(1, noise), spread_evenly(level, noise))
    assert (judgement.verdict, judgement.reason) == (verdict, reason)
    assert judgement.ratio == pytest.approx(level)
    assert judgement.ratio_ci[0] <= judgement.ratio <= judgement.ratio_ci[1]


def test_thresholds_can_be_set():
    base, head = spread_evenly(1), spread_evenly(1.03)
    assert judge(base, head, min_effect=0.04).verdict is Verdict.SAME
    assert judge(base, head, min_effect=0.04, margin=0.01).verdict is Verdict.INCONCLUSIVE
    with pytest.raises(CrucibleError, match="min_effect is 2, but must be a fraction"):
        judge(base, head, min_effect=2)


def test_a_difference_of_one_tick_is_no_change():
    assert judge([1.0] * 8, [1.032] * 8).verdict is Verdict.SLOWER
    assert judge([1.0] * 8, [1.032] * 8, tick=0.032).verdict is Verdict.INCONCLUSIVE


def test_an_inconclusive_case_says_how_much_could_hide():
    judgement = judge(spread_evenly(1, 0.05), spread_evenly(1, 0.05))
    assert judgement.could_hide == pytest.approx(judgement.ratio_ci[1] - 1)
    assert 0.05 < judgement.could_hide < 0.15


@pytest.mark.parametrize("count", [0, 1, 7])
def test_too_few_rounds_give_no_verdict_and_no_interval(count):
    judgement = judge([1.0] * 8, [2.0] * count)
    assert (judgement.verdict, judgement.reason) == (Verdict.INCONCLUSIVE, Reason.TOO_FEW_ROUNDS)
    assert judgement.could_hide is None


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 0.0, -1.0, None, 1e308])
def test_a_bad_reading_gives_no_verdict(bad):
    for base, head in [([1.0] * 9, [2.0] * 8 + [bad]), ([bad] * 8, [bad] * 8)]:
        judgement = judge(base, head)
        assert (judgement.verdict, judgement.ratio) == (Verdict.INCONCLUSIVE, None)


def test_every_reason_has_words():
    assert len({reason.words for reason in Reason}) == len(Reason)


@given(sides())
def test_swapping_sides_mirrors_the_verdict(pair):
    forward, backward = judge(*pair), judge(*reversed(pair))
    assert backward.verdict is MIRRORED.get(forward.verdict, forward.verdict)
    assert backward.reason is forward.reason
    assert backward.ratio == pytest.approx(1 / forward.ratio)
    if forward.ratio_ci:
        assert backward.ratio_ci == pytest.approx([1 / bound for bound in forward.ratio_ci[::-1]])


@given(sides(), st.sampled_from([1e-9, 1e-6, 1 / 3, 1e3]), st.sampled_from([0, 0.01]))
def test_units_do_not_matter(pair, unit, tick):
    plain = judge(*pair, tick=tick)
    scaled = judge(*(np.array(side) * unit for side in pair), tick=tick * unit)
    assert (scaled.verdict, scaled.reason) == (plain.verdict, plain.reason)
    assert scaled.ratio == pytest.approx(plain.ratio)


@given(sides(), st.integers(0, 1000))
def test_the_same_data_gives_the_same_answer(pair, seed):
    first = judge(*pair)
    np.random.seed(seed)
    assert judge(*(side[::-1] for side in pair)) == first


def test_intervals_that_earn_a_verdict_separate_as_asv_stores_them():
    base, verdicts = spread_evenly(1.00004, 0.01), set()
    _, low, high = estimate(base)
    for factor in high / low + np.linspace(-1e-4, 3e-4, 200):
        head = [reading * factor for reading in base]
        verdicts.add(verdict := judge(base, head).verdict)
        if verdict is Verdict.SLOWER:
            assert float(f"{estimate(head).low:.5g}") > float(f"{high:.5g}")
    assert verdicts == {Verdict.SLOWER, Verdict.INCONCLUSIVE}


def test_the_manual_lists_every_reason():
    manual = (Path(__file__).parents[2] / "docs" / "statistics.md").read_text(encoding="utf-8")
    assert [reason for reason in Reason if f"`{reason}`" not in manual] == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hold", [iter, np.float32, np.float16, np.vstack, np.ma.array])
def test_rounds_may_be_held_in_anything(hold):
    base, head = [1024.0 + n for n in range(9)], [1100.0 + n for n in range(11)]
    assert judge(hold(base), hold(head), min_effect=np.float32(0.03)) == judge(base, head)


@pytest.mark.parametrize("rounds", [np.ones((8, 30)), 1.0, "12345678", {1: 2.0}, [[1], [1, 2]]])
def test_what_is_not_one_number_a_round_is_refused(rounds):
    with pytest.raises(TypeError, match=r"head_rounds must be .* a round"):
        judge(spread_evenly(1), rounds)


@pytest.mark.parametrize("tick", [-1, math.inf, math.nan])
def test_a_tick_that_cannot_be_is_not_ignored(tick):
    with pytest.raises(CrucibleError, match="tick is"):
        judge(spread_evenly(1), spread_evenly(2), tick=tick)


def test_a_clear_change_between_the_margin_and_min_effect_is_not_put_down_to_noise():
    base, head = spread_evenly(1), spread_evenly(1.07)
    for sides in ((base, head), (head, base)):
        judgement = judge(*sides, min_effect=0.1)
        assert judgement.verdict is Verdict.INCONCLUSIVE
        assert judgement.reason is Reason.BELOW_MIN_EFFECT
    assert judge(base, spread_evenly(1.07, 0.05), min_effect=0.1).reason is Reason.TOO_NOISY
