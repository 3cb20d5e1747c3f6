"""The verdicts on a commit's page."""

import math

import pytest

from crucible_timer.report.analysis.neighbours import OUTCOMES, NeighbourField, Neighbours


def column(stored, **options):
    analysis = stored.analyse(**options)
    cells = Neighbours(analysis).cells(analysis.history.series[0].track)
    ratios = cells[NeighbourField.VALUE] / cells[NeighbourField.VALUE_BEFORE]
    return [OUTCOMES[int(number)][0] for number in cells[NeighbourField.OUTCOME]], ratios.tolist()


def test_each_result_is_held_against_the_one_before_it(stored):
    stored.measure_all([1.0, 1.0, 1.2, None, 1.2])
    verdicts, ratios = column(stored)
    assert verdicts == ["incomparable", "same", "slower", "failed", "incomparable"]
    assert ratios == pytest.approx([math.nan, 1, 1.2, math.nan, math.nan], 0.01, nan_ok=True)


def test_older_pairs_keep_their_steps_and_their_breaks(stored, monkeypatch):
    monkeypatch.setattr("crucible_timer.report.analysis.neighbours.MOST_PAIRS_JUDGED", 2)
    stored.measure_all([1.0, 1.0, 1.2])
    stored.declare(version="v2")
    for number in (3, 4, 5):
        stored.measure(number, 5.0)
    verdicts, ratios = column(stored)
    assert verdicts == ["incomparable", "no step", "slower", "incomparable", "same", "same"]
    assert ratios[1] == pytest.approx(1, 0.01)


def test_two_results_that_differ_within_the_historys_noise_are_not_called_slower(stored):
    for number in range(16):
        stored.stock(number, "a.time_a", 1.0 + 0.3 * (number % 2), reach=0.001)
    assert set(column(stored)[0][1:]) == {"no step"}


def test_a_commit_off_the_branch_is_judged_but_is_nobodys_base(in_git):
    in_git.measure_all([1.0] * 12)
    in_git.hashes[5:6] = in_git.commit_all(["Try it"], "topic", in_git.hash(4), first=5)
    in_git.measure(5, 1.2)
    assert column(in_git, branches=("main",))[0][5:8] == ["same", "slower", "same"]
