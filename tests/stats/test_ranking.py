import numpy as np
import pytest

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair
from crucible_timer.stats.paired.ranking_plan import in_order, overall_change, shared_levels
from measurements.replay_ranks import LADDER, replayed_rank
from measurements.replay_rounds import synthetic

NORMAL, BIMODAL = synthetic()[:2]


def ranks(recording, noise, levels, kernels, drift=0.0):
    generator = np.random.default_rng(0)
    rounds = recording.cases[noise]
    return [replayed_rank(recording, rounds, generator, levels, kernels, drift) for _ in range(10)]


@pytest.mark.parametrize("kernels", ["a" * 8, "abcdefgh", None])
def test_eight_equal_times_tie_even_where_processes_have_two_modes(kernels):
    for one in ranks(BIMODAL, "noisy", [1.0] * 8, kernels):
        assert one.places == [1] * 8 and not any(verdict.is_change for verdict in one.verdicts)


@pytest.mark.parametrize("drift", [0.0, 0.05])
def test_steps_of_three_percent_are_ordered_in_few_rounds(drift):
    ranked = ranks(NORMAL, "quiet", LADDER, "abcdefgh", drift)
    assert all(one.order == list(range(7, -1, -1)) for one in ranked)
    assert sum(one.places == list(range(1, 9)) for one in ranked) >= 8
    assert np.median([one.rounds for one in ranked]) <= 32  # twice what a check takes


def test_without_records_every_side_takes_the_rounds_of_a_check():
    assert min(one.rounds for one in ranks(NORMAL, "quiet", LADDER, None)) == 9 * 8


def test_a_side_that_stops_early_is_not_moved_by_a_later_drift():
    drift = np.array([1, 1, 1.2, 1.2])
    levels = shared_levels([*(level * drift for level in (1, 2, 3)), [4, 4]])
    assert [one.value / levels[0].value for one in levels] == pytest.approx([1, 2, 3, 4])


def test_a_gain_in_one_case_of_many_is_a_lead_unless_another_case_pays_for_it():
    def candidate(*levels):
        base, *heads = (NORMAL.result(x * NORMAL.cases["quiet"][:8]) for x in (1, *levels))
        judgement = Judgement(Verdict.SAME, Reason.WITHIN_MARGIN)
        return {str(n): JudgedPair(base, head, judgement) for n, head in enumerate(heads)}

    thresholds = dict.fromkeys("0123", Thresholds())
    usual = candidate(1, 1, 1, 1)
    assert in_order([usual, candidate(0.95, 1, 1, 1)], thresholds) == [(1, 1), (0, 2)]
    assert in_order([usual, candidate(0.95, 1 / 0.95, 1, 1)], thresholds) == [(0, 1), (1, 1)]


def test_the_overall_change_is_the_geometric_mean_of_the_timed_cases():
    faster = CaseVerdict("a", Verdict.FASTER, ratio=0.25, ratio_ci=(0.16, 0.36))
    same = CaseVerdict("b", Verdict.SAME, ratio=1.0)
    memory = CaseVerdict("c", Verdict.SLOWER, ratio=9.0, unit="bytes")
    ratio, ratio_ci = overall_change([faster, same, memory])
    assert (ratio, *ratio_ci) == pytest.approx((0.5, 0.4, 0.6))
    glanced = CaseVerdict("b", Verdict.SAME, ratio=0.96)
    assert overall_change([faster, glanced])[1] == pytest.approx((0.4 * 0.96**0.5, 0.6))
    assert overall_change([faster, CaseVerdict("d", Verdict.FAILED)]) == (None, None)
