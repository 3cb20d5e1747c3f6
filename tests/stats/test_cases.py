import math
from dataclasses import replace

import pytest

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Mover, Reason, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.round import Telemetry, Tier
from crucible_timer.stats.baseline import against_baseline, what_moved
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.likeness import environment_changes
from crucible_timer.stats.rule import judge
from tests.stats.results import FAILED, INVALID, SKIPPED, US, facts, result, stock

BASE, SLOW = result(100), result(150)
NEW_TORCH = {"torch": "2.12"}


def decide(base, head, **options):
    judgement = judge_results(base, head, Thresholds(), **options)
    return judgement.verdict, judgement.reason


@pytest.mark.parametrize(
    ("base", "head", "verdict", "reason"),
    [
        (BASE, FAILED, Verdict.FAILED, Reason.HEAD_FAILED),
        (FAILED, FAILED, Verdict.FAILED, Reason.HEAD_FAILED),
        (None, FAILED, Verdict.FAILED, Reason.HEAD_FAILED),
        (BASE, INVALID, Verdict.FAILED, Reason.HEAD_INVALID),
        (BASE, SKIPPED, Verdict.SKIPPED, Reason.HEAD_SKIPPED),
        (BASE, None, Verdict.INCOMPARABLE, Reason.HEAD_MISSING),
        (None, SLOW, Verdict.INCOMPARABLE, Reason.BASE_MISSING),
        (FAILED, SLOW, Verdict.INCOMPARABLE, Reason.BASE_FAILED),
        (SKIPPED, SLOW, Verdict.INCOMPARABLE, Reason.BASE_SKIPPED),
        (INVALID, SLOW, Verdict.INCOMPARABLE, Reason.BASE_INVALID),
        (BASE, result(150, version="v2"), Verdict.INCOMPARABLE, Reason.BENCHMARK_CHANGED),
        (BASE, result(150, l2="warm"), Verdict.INCOMPARABLE, Reason.SETTINGS_CHANGED),
        (BASE, result(150, clock="cupti"), Verdict.INCOMPARABLE, Reason.CLOCK_CHANGED),
        (BASE, stock(150 * US), Verdict.INCOMPARABLE, Reason.CLOCK_CHANGED),
        (BASE, result(150, gpu="H100"), Verdict.INCOMPARABLE, Reason.GPU_CHANGED),
    ],
)
def test_sides_that_cannot_be_compared_have_no_ratio(base, head, verdict, reason):
    assert decide(base, head) == (verdict, reason)
    assert judge_results(base, head, Thresholds()).ratio is None


@pytest.mark.parametrize(
    ("base", "head", "reason"),
    [
        (BASE, result(150, tier=Tier.C), Reason.UNSTEADY_CLOCKS),
        (result(150, tier=Tier.C), SLOW, Reason.UNSTEADY_CLOCKS),
        (result(100, quick=True), result(150, quick=True), Reason.QUICK_RUN),
        (BASE, result(150, count=7), Reason.TOO_FEW_ROUNDS),
        (BASE, result(150, driver="590"), Reason.ENVIRONMENT_CHANGED),
        (BASE, result(50, versions=NEW_TORCH), Reason.ENVIRONMENT_CHANGED),
        (BASE, result(150, versions={"triton": "3.7"}), Reason.ENVIRONMENT_CHANGED),
        (result(1, clock="host"), result(2, clock="host", cpu="Y"), Reason.ENVIRONMENT_CHANGED),
        (BASE, result(104.4, card="B"), Reason.UNPROVEN),
        (BASE, result(95, card="B"), Reason.UNPROVEN),
        (result(1.3), result(1.6, card="B"), Reason.UNPROVEN),  # the event floor differs
        (stock(1.0), stock(1.08), Reason.NO_ROUNDS),
        (stock(1.0, None), stock(1.08, None), Reason.NO_ROUNDS),
    ],
)
def test_weak_evidence_keeps_its_ratio_but_gets_no_verdict(base, head, reason):
    assert decide(base, head) == (Verdict.INCONCLUSIVE, reason)
    assert judge_results(base, head, Thresholds()).ratio == pytest.approx(head.value / base.value)


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (BASE, result(103)),
        (BASE, result(115, card="B")),
        (result(1.3, clock="cupti"), result(1.6, clock="cupti", card="B")),
        (BASE, result(103, cpu="Y", versions={"python": "3.13"})),  # events leave the host out
        (BASE, result(103, driver=None)),
        (replace(BASE, facts=None, version=None), result(103)),
        (stock(1.0), stock(1.2)),
        (stock(1.0, None), stock(1.2, None)),
        (stock(1.0, math.inf), stock(1.2, math.nan)),
    ],
)
def test_slower_and_mirrored(base, head):
    assert decide(base, head)[0] is Verdict.SLOWER
    assert decide(head, base)[0] is Verdict.FASTER


def clocked(level, low_mhz, high_mhz, *reasons, **about):
    one = result(level, tier=Tier.B if low_mhz == high_mhz else Tier.C, **about)
    telemetry = Telemetry(low_mhz, high_mhz, 0.0, reasons)
    return replace(one, facts=replace(one.facts, telemetry=telemetry))


STEADY = clocked(100, 1980, 1980)


@pytest.mark.parametrize("paired", [False, True])
def test_a_change_that_the_clocks_cannot_explain_stands(paired):
    head = clocked(1000, 1320, 1980)
    judgement = judge_results(STEADY, head, Thresholds(), paired=paired)
    assert (judgement.verdict, judgement.ratio) == (Verdict.SLOWER, pytest.approx(10))
    assert judgement.ratio_ci == pytest.approx((10 / 1.5, 10 * 1.5), rel=0.01)
    assert decide(head, STEADY, paired=paired)[0] is Verdict.FASTER


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (STEADY, clocked(150, 1320, 1980)),
        (STEADY, clocked(100, 1320, 1980)),
        (STEADY, clocked(300, 600, 700)),  # throttled throughout
        (STEADY, clocked(300, 1900, 1980, "hw_power_brake_slowdown")),
        (STEADY, clocked(1000, 1320, 1980, count=7)),
        (BASE, clocked(1000, 1320, 1980)),  # the base's clock is unknown
    ],
)
def test_a_change_that_the_clocks_may_explain_is_withheld(base, head):
    assert decide(base, head) == (Verdict.INCONCLUSIVE, Reason.UNSTEADY_CLOCKS)


def skipped(version="v1", why="no half-precision kernel", **about):
    return CaseResult(Status.SKIPPED, version=version, facts=replace(facts(**about), why=why))


def test_a_case_that_stops_running_has_failed():
    stopped = Verdict.FAILED, Reason.STOPPED_RUNNING
    assert decide(BASE, skipped()) == decide(BASE, skipped(card="B")) == stopped
    assert decide(BASE, skipped(versions=NEW_TORCH), paired=True) == stopped


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (skipped(), skipped()),
        (None, skipped()),
        (BASE, skipped(gpu=None, card=None, driver=None)),
        (BASE, skipped(gpu="T4")),
        (BASE, skipped(versions=NEW_TORCH)),
        (BASE, skipped(version="v2")),
        (BASE, skipped(why=None)),
    ],
)
def test_a_skip_that_may_not_be_the_commit_s_doing_is_a_skip(base, head):
    assert decide(base, head) == (Verdict.SKIPPED, Reason.HEAD_SKIPPED)


def test_the_doubts_let_a_clear_change_stand():
    assert decide(BASE, result(103, count=96))[0] is Verdict.SLOWER
    assert decide(SLOW, BASE, higher_is_better=True)[0] is Verdict.SLOWER


def test_no_move_is_the_same_whatever_else_changed():
    assert decide(BASE, result(100.5, card="B", driver="590"))[0] is Verdict.SAME
    assert decide(stock(64.0, None), stock(64.0, None))[0] is Verdict.SAME


def test_a_paired_commit_that_brings_its_own_library_is_blamed():
    assert decide(BASE, result(150, versions=NEW_TORCH), paired=True)[0] is Verdict.SLOWER


def test_the_change_of_environment_can_be_named():
    assert environment_changes(facts(), facts(versions=NEW_TORCH)) == ["torch 2.11 → 2.12"]


def test_where_more_is_better_a_drop_is_the_regression():
    judgement = judge_results(stock(100.0), stock(50.0), Thresholds(), higher_is_better=True)
    assert (judgement.verdict, judgement.ratio) == (Verdict.SLOWER, pytest.approx(0.5))


def test_it_agrees_with_the_public_rule_with_or_without_stored_columns():
    expected = judge(BASE.rounds, SLOW.rounds)
    assert judge_results(BASE, SLOW, Thresholds()) == expected
    assert judge_results(replace(BASE, value=None, ci=None), SLOW, Thresholds()) == expected


@pytest.mark.parametrize("value", [0.0, -1.0, math.nan, math.inf, None])
def test_a_value_with_no_ratio_gives_no_verdict(value):
    head = CaseResult(Status.OK, value)
    assert decide(stock(1.0), head) == (Verdict.INCONCLUSIVE, Reason.UNUSABLE_VALUES)


def test_a_negative_bound_is_a_wide_interval():
    assert decide(stock(1.0), stock(1.5, reach=2))[0] is Verdict.INCONCLUSIVE


def test_a_case_against_its_baseline():
    held = against_baseline(result(50), BASE)
    assert held.speedup.low < held.speedup.value == pytest.approx(2)
    assert held.difference.low < -50 * US < held.difference.high < -49 * US
    assert held.distinguishable


def test_an_overhead_whose_interval_holds_zero_is_not_distinguishable():
    assert not against_baseline(result(100.1), BASE).distinguishable
    assert not against_baseline(result(150, count=2), BASE).distinguishable
    assert against_baseline(FAILED, BASE) is against_baseline(BASE, None) is None


@pytest.mark.parametrize(
    ("head", "head_baseline", "mover"),
    [
        (SLOW, BASE, Mover.KERNEL),
        (BASE, SLOW, Mover.BASELINE),
        (SLOW, SLOW, Mover.BOTH),
        (BASE, BASE, Mover.NEITHER),
        (result(100, versions=NEW_TORCH), result(80, versions=NEW_TORCH), Mover.BASELINE),
        (SLOW, result(100, noise=0.1), Mover.UNKNOWN),
        (SLOW, None, Mover.UNKNOWN),
    ],
)
def test_whether_the_kernel_or_its_baseline_moved(head, head_baseline, mover):
    assert what_moved(BASE, head, BASE, head_baseline, Thresholds()) is mover
    assert "baseline" in mover.words
