"""What the report and `compare` both make of two stored results."""

import math
from dataclasses import replace

import pytest

from crucible_timer.model.round import Telemetry, Tier
from crucible_timer.report import ReportSetup
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.tails import UNEVEN, summarize_rounds
from crucible_timer.store.details import CaseDetails, write_details
from crucible_timer.store.runs import find_runs
from crucible_timer.workflows.compare import judge_runs
from tests.report.histories import ADD, facts, on

STEADY = facts(telemetry=Telemetry(1980, 1980, 0.0))
UNSTEADY = facts(tier=Tier.C, telemetry=Telemetry(1320, 1980, 9.0))


def compare(stored, base, head):
    runs = [find_runs(stored.results, stored.hash(number)) for number in (base, head)]
    ((_, verdict),) = judge_runs(*runs, ReportSetup(stored.results))
    return verdict


def store_samples(stored, number, samples):
    stored.declare()
    rounds, is_uneven = summarize_rounds(samples)
    value, low, high = estimate(rounds)
    path = stored.write(number, {ADD: [[value], [], "v1", 1, [low], [high], [rounds]]})
    about = facts(notes=(UNEVEN,) if is_uneven else ())
    write_details(path, {ADD: CaseDetails("v1", value, about, samples)})


@pytest.mark.parametrize(
    ("level", "verdict", "story"), [(10, "slower", [("open", 2, 4)]), (1.4, "inconclusive", [])]
)
def test_tier_c_hides_only_what_its_clocks_can_explain(stored, level, verdict, story):
    stored.measure_all([1.0] * 3, facts=STEADY)
    for number in (3, 4):
        stored.measure(number, level, UNSTEADY)
    assert (compare(stored, 2, 4).verdict, stored.story()) == (verdict, story)
    assert len(stored.analyse().unjudged) == (0 if story else 1)


@pytest.mark.parametrize(
    ("about", "reason", "headline"),
    [
        (facts(), "stopped_running", "1 failing case"),
        (on(gpu=None, card=None, driver=None), "head_skipped", "Nothing could be judged yet"),
        (None, "head_skipped", "Nothing could be judged yet"),  # left out by stock asv's -b
    ],
)
def test_a_skip_fails_only_where_the_case_could_have_run(stored, about, reason, headline):
    stored.measure(0, 1.0)
    for number in (1, 2):
        path = stored.write(number, {ADD: [[math.nan], [], "v1", 1]})
        if about:
            write_details(path, {ADD: CaseDetails("v1", None, replace(about, why="no kernel"))})
    assert (compare(stored, 0, 2).reason, stored.analyse().headline) == (reason, headline)


def test_a_change_that_its_last_rounds_do_not_show_is_unproven(stored):
    store_samples(stored, 0, [[1.0]] * 24)
    store_samples(stored, 1, [[1.5]] * 16 + [[1.0]] * 8)
    assert (compare(stored, 0, 1).reason, stored.story()) == (
        "not_reproduced",
        [("unproven", 0, 1)],
    )


def test_compare_counts_a_tail_on_both_sides_or_on_neither(stored):
    uneven = [1.0] * 9 + [3.0]
    store_samples(stored, 0, [[1.0] * 10] * 2 + [uneven] * 6)
    store_samples(stored, 1, [uneven] * 8)
    verdict = compare(stored, 0, 1)
    assert not verdict.verdict.is_change and verdict.base.value == pytest.approx(1.15)
