import json
import lzma

import numpy as np
import pytest

from crucible_timer.model.case import Case, Method, Thresholds
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.result import Measured
from crucible_timer.stats.interval import summarize_round
from crucible_timer.stats.paired.check_plan import PairedPlan
from crucible_timer.stats.tails import summarize_rounds, summed_alike
from measurements.replay_rounds import RECORDINGS
from tests.stats.results import of_rounds


def every(nth, slow, rounds=32):
    """30 samples a round of a call that takes 1, but `slow` every nth time."""
    calls = np.arange(30) + 7 * np.arange(rounds)[:, None]
    noise = np.random.default_rng(nth).normal(1, 0.002, calls.shape)
    return (np.where(calls % nth, 1.0, slow) * noise).tolist()


def summed(samples):
    return of_rounds(summarize_rounds(samples)[0])


def check(base, head):
    plan = PairedPlan(Case("benchmarks", "a", (), "1", Method("cuda")))
    while not plan.is_settled:
        taken = base[: plan.rounds], head[: plan.rounds]
        plan.look(*(Measured(summed(samples), samples) for samples in taken))
    return plan.pair.judgement


@pytest.mark.parametrize("nth", [3, 5, 10, 20, 30])
def test_a_cost_on_every_nth_call_is_part_of_the_value(nth):
    values, is_uneven = summarize_rounds(samples := every(nth, 17))
    assert is_uneven and values == pytest.approx(np.mean(samples, axis=1), rel=0.01)


@pytest.mark.parametrize(("before", "ratio"), [(1, 2.6), (3, 2.6 / 1.2)])
def test_a_tail_that_appears_or_grows_is_slower(before, ratio):
    judgement = check(every(10, before), every(10, 17))
    assert (judgement.verdict, judgement.ratio) == (Verdict.SLOWER, pytest.approx(ratio, rel=0.01))


def test_a_growing_tail_meets_no_cliff():
    values = [summed(every(10, slow, 8)).value for slow in np.arange(1, 2, 0.02)]
    # The mean itself gains 0.002 a step, and the value catches up at three times that.
    assert min(np.diff(values)) >= 0 and max(np.diff(values)) < 0.006


def test_outliers_in_some_rounds_move_nothing():
    samples = every(10, 1, 8)
    for one in samples[:6]:
        one[3] = one[17] = 40.0
    assert summarize_rounds(samples) == (tuple(map(summarize_round, samples)), False)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_the_recorded_readings_stay_as_they_are(path):
    for rounds in json.loads(lzma.decompress(path.read_bytes()))["cases"].values():
        for start in range(0, len(rounds), 8):
            samples = rounds[start : start + 8]
            assert summarize_rounds(samples) == (tuple(map(summarize_round, samples)), False)


def test_a_tail_that_only_just_recurs_on_one_side_is_counted_on_both():
    base, head = every(10, 3, 8), every(10, 3, 8)
    base[0] = base[1] = [1.0] * 30
    assert summed(head).value / summed(base).value == pytest.approx(1.2, rel=0.01)
    old, new = summed_alike(summed(base), summed(head), base, head, Thresholds())
    assert old.rounds[2:] == new.rounds[2:]


def test_a_busy_machine_hides_no_slowdown_of_the_usual_call():
    for base, head in np.where(np.random.default_rng(0).random((5, 2, 32, 30)) < 0.12, 3.0, 1.0):
        assert check(base.tolist(), (1.05 * head).tolist()).verdict is Verdict.SLOWER


def test_a_slower_usual_call_that_spares_a_tail_is_faster():
    assert check(every(10, 17), (1.1 * np.array(every(10, 1))).tolist()).verdict is Verdict.FASTER


def test_a_busy_machine_raises_no_alarm():
    generator = np.random.default_rng(0)
    for share in np.linspace(0.03, 0.12, 10):
        base, head = np.where(generator.random((2, 32, 30)) < share, 3.0, 1.0).tolist()
        assert not check(base, head).verdict.is_change
