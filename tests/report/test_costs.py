"""Causes, other costs and exact values in a history."""

import json
import shutil

import numpy as np
import pytest

from crucible_timer.model.result import Cost
from crucible_timer.model.round import Tier
from crucible_timer.report.results.cost_levels import cost_levels
from crucible_timer.stats.interval import estimate
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.timing.probes import host_time, launches, peak_memory
from tests.present.records import SYNC, launch, profile
from tests.report.histories import ADD, ENV, facts, on
from tests.report.test_pairs import compare

FAST, SLOW, MIB = 10e-6, 15e-6, 2**20
PLAIN, SPILLING = profile(launch(10)), profile(launch(15, local_bytes=6192))
SPILLS = "spills"


def track(stored, values, unit="registers", **where):
    stored.declare("a.track_it", clock=None, unit=unit, type="track")
    for number, value in enumerate(values):
        stored.stock(number, "a.track_it", value, **where)


def test_a_step_has_the_causes_that_compare_gives(stored):
    for number in range(6):
        stored.measure(number, FAST if number < 3 else SLOW, profile=[PLAIN, SPILLING][number > 2])
    (change,) = stored.analyse().changes
    assert change.causes == compare(stored, 2, 3).causes and change.causes[0].kind == SPILLS
    site = stored.publish()
    assert "6,192 bytes" in (site / "index.html").read_text()
    (entry,) = json.loads((site / "changes.json").read_text())["changes"]
    assert entry["causes"][0]["where"] == "ops/a.py:14"


def test_a_lost_or_damaged_record_costs_only_the_cause(stored):
    for number in range(4):
        stored.measure(number, FAST if number < 2 else SLOW, profile=[PLAIN, SPILLING][number > 1])
    for path in (stored.results / "box/records").iterdir():
        path.write_text("{")
    analysis = stored.analyse()
    assert [change.causes for change in analysis.changes] == [()]
    assert "records" in analysis.history.problems[0]
    shutil.rmtree(stored.results / "box/records")
    assert "its record is gone" in stored.analyse().changes[0].why_no_cause


@pytest.mark.parametrize(
    ("before", "after", "paired", "state"),
    [
        (PLAIN, PLAIN, [], "refuted"),
        (PLAIN, PLAIN, ["slower"], "open"),
        (PLAIN, SPILLING, [], "unproven"),
        (profile(launch(), SYNC), profile(launch(), SYNC), [], "unproven"),
        (
            profile(launch(), gaps=("a graph",)),
            profile(launch(), gaps=("a graph",)),
            [],
            "unproven",
        ),
    ],
)
def test_equal_records_refute_a_step_between_two_cards(stored, before, after, paired, state):
    for number in range(3):
        stored.measure(number, 100e-6, profile=before)
        stored.measure(number + 3, 104e-6, on(card="two"), profile=after)
    step = (ENV, ADD, "v1", stored.hash(2), stored.hash(3))
    append_confirmations(stored.results / "box", [Confirmation(*step, v, "why") for v in paired])
    assert stored.story() == [(state, 2, 3)]


def test_memory_is_followed_from_zero_and_whatever_the_card_and_its_clocks(stored):
    conditions = [facts(), on(card="two"), facts(tier=Tier.C), facts(), facts()]
    for number, size in enumerate([0, MIB / 2, 8 * MIB, 8 * MIB, 0]):
        stored.measure(number, FAST, conditions[number], costs=[Cost(peak_memory.KIND, (size,))])
    assert stored.story() == [("fixed", 1, 2), ("improved", 3, 4)]
    assert "512 KiB → 8 MiB" in (stored.publish() / "index.html").read_text()


@pytest.mark.parametrize(("later", "story"), [(FAST, "open"), (FAST / 2, "improved")])
def test_more_launches_are_no_loss_where_they_save_time(stored, later, story):
    for number, (level, count) in enumerate([(FAST, 1), (FAST, 1), (later, 2), (later, 2)]):
        stored.measure(number, level, costs=[Cost(launches.KIND, (count,))])
    assert stored.story() == [(story, 1, 2)]


@pytest.mark.parametrize(
    ("micros", "story"),
    [
        ([49, 45, 31, 20], []),  # on an H100 beside another process
        ([25, 41, 26, 37], []),
        ([24] * 6 + [32] * 6, []),
        ([24] * 6 + [42] + [24] * 3, []),
        ([4] * 6 + [10] * 6, []),
        ([20] * 6 + [35] * 6, [("open", 5, 6)]),
        ([20, 170], [("open", 0, 1)]),
    ],
)
def test_host_time_is_marked_only_beyond_what_load_can_do(stored, micros, story):
    random = np.random.default_rng(0)
    for number, level in enumerate(micros):
        readings = tuple(level * 1e-6 * random.normal(1, 0.03, 8))
        stored.measure(number, FAST, costs=[Cost(host_time.KIND, tuple(map(float, readings)))])
    assert stored.story() == story


@pytest.mark.parametrize("count", [1, 8, 24])
def test_a_historys_host_times_are_those_that_compare_sees(count):
    readings = 20e-6 * (1 + 0.05 * np.random.default_rng(0).standard_cauchy((100, count)) ** 2)
    value, low, high = cost_levels(readings.tolist(), sampled=True)
    expected = np.array([estimate(rounds) for rounds in readings]).T
    assert value == pytest.approx(expected[0])
    assert high - low == pytest.approx(expected[2] - expected[1], rel=0.3)


def test_costs_may_have_any_number_of_rounds_and_stay_out_of_the_csv(stored):
    for number, readings in enumerate([(20e-6,) * 8, (20e-6,) * 9, (170e-6,) * 12]):
        stored.measure(number, FAST, costs=[Cost(host_time.KIND, readings)])
    analysis = stored.analyse()
    (change,), points = analysis.changes, analysis.history.points
    assert [len(points.result(row).rounds) for row in change.series.rows] == [8, 9, 12]
    assert points.result(change.series.rows[-1]).rounds == [170e-6] * 12
    assert len((stored.publish() / "results.csv").read_text().splitlines()) == 1 + 3


def test_another_cpu_is_a_break_for_host_time_alone(stored):
    for number, (cpu, level) in enumerate([("a", 20e-6)] * 3 + [("b", 90e-6)] * 3):
        stored.measure(number, FAST, on(cpu=cpu), costs=[Cost(host_time.KIND, (level,) * 8)])
    (change,) = stored.analyse().changes
    assert (change.name, change.state) == (f"{ADD} [host_time]", "break")


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        ([100, 108], "registers"),
        ([100, 101], "registers"),
        ([0, 16], "spills"),
        ([-5, -3], "points"),
        ([0.5, 0.5, 0.5, 0.54], "error"),
        ([1.0e-3, 1.08e-3], "seconds"),
        ([100 * MIB, 108 * MIB], "bytes"),
        ([MIB, 1.5 * MIB], "bytes"),
    ],
)
def test_the_newest_value_is_marked_as_compare_marks_it(stored, values, unit):
    track(stored, values, unit)
    last = len(values) - 1
    is_slower = compare(stored, last - 1, last).verdict == "slower"
    assert is_slower == (values[-1] in (108, 16, -3, 0.54, 108 * MIB))
    assert stored.story() == ([("open", last - 1, last)] if is_slower else [])


def test_exact_moves_too_small_to_count_add_up(stored):
    track(stored, [1000, 1000, 1010, 1010, 1019, 1030, 1030])
    (change,) = stored.analyse().changes
    assert (change.step.kind, change.judgement.ratio) == ("drift", 1.03)


def test_whole_numbers_that_never_settle_are_not_exact(stored):
    track(
        stored, np.random.default_rng(0).normal(500 * MIB, 15 * MIB, 40).round().tolist(), "bytes"
    )
    assert stored.story() == []
