"""A short replay of the recordings. `python -m measurements.replay` gives the full figures."""

import json
import lzma

import numpy as np
import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Verdict
from crucible_timer.stats.history.steps import find_steps
from measurements import replay, replay_trials
from measurements.replay_rounds import RECORDINGS, load, synthetic


@pytest.fixture(scope="module")
def cards():
    return [load(path) for path in RECORDINGS]


def test_identical_code_is_left_alone_and_slowdowns_are_found(cards):
    for card in cards:
        generator = np.random.default_rng(0)
        same = replay_trials.paired_checks(card, generator, 40, replay_trials.at_random)
        assert same.share(Verdict.SLOWER, Verdict.FASTER) <= 0.002
        assert same.share(Verdict.INCONCLUSIVE) <= 0.03
        assert np.mean(same.rounds) <= 11
        slow = replay_trials.paired_checks(card, generator, 40, replay_trials.at_random, 0.03)
        assert slow.share(Verdict.SLOWER) >= 0.83  # 85%, less what so few trials can stray
        assert replay_trials.coverage(card, generator, 200, 8) >= 0.98


def test_a_common_drift_hides_few_slowdowns():
    assert [
        str(one) for one in replay.drift_figures(synthetic()[0], 40, 0, 0.95) if not one.met
    ] == []


def test_one_card_against_the_other_raises_no_alarm(cards):
    assert [figure.value for figure in replay.card_figures(*cards[:2], 40, 0)] == [0]


def test_histories_of_recorded_rounds(cards):
    assert [str(one) for one in replay.history_figures(cards[0], 1, 0) if not one.met] == []


def test_a_step_is_found_where_the_recorded_rounds_repeat_in_their_order(cards):
    for card in cards:
        for rounds in card.cases.values():
            rows = np.resize(rounds, (300, 8))
            rows[151:] *= 1.06
            steps = find_steps([card.result(row) for row in rows], Thresholds())
            assert [step.after for step in steps] == [151]


@pytest.mark.parametrize("recording", synthetic(), ids=lambda recording: recording.name)
def test_awkward_distributions(recording):
    generator = np.random.default_rng(0)
    same = replay_trials.paired_checks(recording, generator, 100, replay_trials.in_abba_order)
    assert same.share(Verdict.SLOWER, Verdict.FASTER) <= 0.005
    slow = replay_trials.paired_checks(recording, generator, 50, replay_trials.at_random, 0.05)
    assert slow.share(Verdict.SLOWER) >= 0.98


def test_the_benchmark_reports_a_recording_that_misses(tmp_path, monkeypatch, capsys):
    rounds = np.random.default_rng(0).lognormal(2, 0.3, (32, 1)).tolist()
    path = tmp_path / "loud.json.xz"
    path.write_bytes(
        lzma.compress(json.dumps({"gpu": "G", "unit": "us", "cases": {"a": rounds}}).encode())
    )
    monkeypatch.setattr("sys.argv", ["replay", str(path), "--trials", "10"])
    assert replay.main() == 1
    lines = capsys.readouterr().out.splitlines()
    assert any("3% slowdowns of a changed" in line and "MISSED" in line for line in lines)


@pytest.mark.parametrize("text", ["", "[]", '{"gpu": "G", "unit": "us", "cases": {"a": [[1]]}}'])
def test_a_bad_recording_is_named(tmp_path, text):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(CrucibleError, match=r"bad\.json"):
        load(path)
