import itertools
from collections import defaultdict

import numpy as np
import pytest

from crucible_timer.model.case import Budget, Case, Method, Thresholds
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import Measured
from crucible_timer.model.round import Tier
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.paired.check_plan import PairedPlan, sensitivity
from crucible_timer.stats.paired.common_drift import without_common_drift
from crucible_timer.stats.rule import judge
from tests.stats.results import FAILED, SKIPPED, of_rounds, result, spread_evenly, stock

QUIET, NOISY = spread_evenly(1, 0.002, 4) * 10, spread_evenly(1, 0.1, 4) * 10
FEW_SLOW = [79.0, 79.1, 78.9, 86.0, 78.8, 79.2] * 4
MANY_SLOW = [86.1, 78.9, 85.9, 79.1, 86.0, 79.0] * 4


def scaled(rounds, factor):
    return [reading * factor for reading in rounds]


def mingled(rounds, factor):
    """Scaled, but for one round that lies among the base's."""
    return [rounds[0], *scaled(rounds[1:], factor)]


def check(cases, plans=None):
    """Each case is a base and a head: rounds to deal out, or a fixed result."""
    judgements, calls = {}, defaultdict(dict)
    for name, sides in cases.items():
        plan, taken = plan_for((plans or {}).get(name, Budget())), 0
        for number in itertools.count():
            calls[number][name], taken = plan.rounds - taken, plan.rounds
            plan.look(
                *(Measured(of_rounds(s[:taken]) if isinstance(s, list) else s) for s in sides)
            )
            if plan.is_settled:
                break
        judgements[name] = plan.pair.judgement
    return judgements, list(calls.values())


def plan_for(budget):
    return PairedPlan(Case("benchmarks", "a", (), "1", Method("cuda"), budget))


def test_only_undecided_cases_get_more_rounds_and_only_up_to_the_limit():
    judgements, calls = check({"same": (QUIET, QUIET), "noisy": (NOISY, NOISY[::-1])})
    assert [one.verdict for one in judgements.values()] == [Verdict.SAME, Verdict.INCONCLUSIVE]
    assert calls == [{"same": 8, "noisy": 8}] + [{"noisy": 8}] * 2


@pytest.mark.parametrize("max_rounds", [8, 24])
@pytest.mark.parametrize(("factor", "verdict"), [(1.1, Verdict.SLOWER), (0.9, Verdict.FASTER)])
def test_a_change_is_confirmed_in_fresh_rounds_unless_every_round_shows_it(
    max_rounds, factor, verdict
):
    budgets = {name: Budget(8, max_rounds) for name in ("apart", "mingled")}
    cases = {"apart": (QUIET, scaled(QUIET, factor)), "mingled": (QUIET, mingled(QUIET, factor))}
    judgements, calls = check(cases, budgets)
    assert {one.verdict for one in judgements.values()} == {verdict}
    assert calls == [{"apart": 8, "mingled": 8}, {"mingled": 8}]


@pytest.mark.parametrize("factor", [1.5, 0.5])
def test_a_change_that_passes_is_not_reported(factor):
    disturbed = mingled(QUIET[:8], factor) + QUIET
    judgements, _ = check({"a": (QUIET, disturbed)}, {"a": Budget(8, 8)})
    assert (judgements["a"].verdict, judgements["a"].reason) == (
        *(Verdict.INCONCLUSIVE, Reason.NOT_REPRODUCED),
    )
    assert not check({"a": (QUIET, disturbed)})[0]["a"].verdict.is_change


@pytest.mark.parametrize("direction", [1, -1])
def test_an_uneven_draw_from_two_modes_is_no_change(direction):
    sides = (FEW_SLOW, MANY_SLOW)[::direction]
    assert judge(*sides).verdict.is_change
    assert check({"a": sides}, {"a": Budget(16, 16)})[0]["a"].reason is Reason.NOT_REPRODUCED


def slowed(rounds, numbers, factor=2):
    return [factor * one if number in numbers else one for number, one in enumerate(rounds)]


def test_a_slowdown_in_half_of_the_processes_is_found():
    judgements, _ = check({"a": (QUIET, slowed(QUIET, range(0, 32, 2)))})
    assert judgements["a"].verdict is Verdict.SLOWER


def test_wild_rounds_do_not_hide_a_slowdown_of_all_the_others():
    sides = slowed(QUIET, {2, 11}, 10), slowed(scaled(QUIET, 1.05), {5}, 10)
    assert check({"a": sides})[0]["a"].verdict is Verdict.SLOWER


@pytest.mark.parametrize("direction", [1, -1])
def test_a_case_with_one_process_in_eight_far_slower_is_not_called_the_same(direction):
    sides = (QUIET, slowed(QUIET, range(3, 32, 8), 3))[::direction]
    assert judge(*sides).verdict is Verdict.SAME
    judgement = check({"a": sides})[0]["a"]
    assert (judgement.reason, judgement.could_hide) == (Reason.OUTLIERS, None)


def test_one_hiccup_costs_rounds_but_not_the_verdict():
    judgements, calls = check({"a": (QUIET, slowed(QUIET, {3}, 50))})
    assert (judgements["a"].verdict, [call["a"] for call in calls]) == (Verdict.SAME, [8, 8])


def test_a_change_seen_after_many_rounds_gets_more_fresh_ones():
    rounds = spread_evenly(1, 0.01, 8) * 20
    _, calls = check({"a": (rounds, mingled(rounds, 1.1))}, {"a": Budget(96, 96)})
    assert calls == [{"a": 96}, {"a": 32}]


def test_a_change_that_is_likely_at_the_last_look_gets_the_fresh_rounds_too():
    rounds = spread_evenly(1, 0.1, 4) * 10
    head = scaled(rounds[::-1], 1.13)
    assert judge(rounds[:24], head[:24]).reason is Reason.INTERVALS_OVERLAP
    judgements, calls = check({"a": (rounds, head)})
    assert judgements["a"].verdict is Verdict.SLOWER
    assert [call["a"] for call in calls] == [8, 8, 8, 8]


def test_a_case_on_the_edge_of_the_least_effect_is_looked_at_again():
    rounds = spread_evenly(1, 0.01, 4) * 10
    head = scaled(rounds[7::-1], 1.018) + scaled(rounds[::-1], 1.03)
    assert check({"a": (rounds, head)})[0]["a"].verdict is Verdict.SLOWER


@pytest.mark.parametrize(
    "pair",
    [
        (QUIET, FAILED),
        (QUIET, SKIPPED),
        (FAILED, QUIET),
        (SKIPPED, QUIET),
        (result(1), result(2, version="v2")),
        (result(1), result(2, tier=Tier.C)),
        (result(1, count=1, quick=True), result(2, count=1, quick=True)),
        (stock(1.0, 0.1), stock(1.0, 0.1)),
    ],
)
def test_a_case_that_more_rounds_cannot_settle_stops_at_once(pair):
    assert check({"a": pair})[1] == [{"a": 8}]


def test_each_case_has_its_own_plan():
    cases = {
        "few": (QUIET, QUIET),
        "lax": (QUIET, scaled(QUIET, 1.1)),
        "noisy": (NOISY, NOISY[::-1]),
    }
    plans = {"few": Budget(2), "lax": Budget(12, 12, Thresholds(0.2, 0.3)), "noisy": Budget(8, 10)}
    judgements, calls = check(cases, plans)
    assert calls == [{"few": 2, "lax": 12, "noisy": 8}, {"few": 6, "noisy": 2}]
    assert judgements["few"].verdict is judgements["lax"].verdict is Verdict.SAME


def drifting_sides(slowdown):
    generator = np.random.default_rng(0)
    base, head = generator.normal(1, 0.005, (2, 32)) * generator.normal(1, 0.05, 32)
    return base.tolist(), scaled(head.tolist(), slowdown)


def test_a_drift_common_to_both_sides_hides_no_slowdown():
    assert judge(*drifting_sides(1.03)).verdict is Verdict.INCONCLUSIVE
    judgements, _ = check({"slow": drifting_sides(1.03), "same": drifting_sides(1)})
    assert [one.verdict for one in judgements.values()] == [Verdict.SLOWER, Verdict.SAME]
    assert judgements["slow"].ratio == pytest.approx(1.03, abs=0.005)


def test_the_sides_that_are_shown_bear_the_verdict_out():
    plan = plan_for(Budget(16, 16))
    while not plan.is_settled:
        plan.look(*(Measured(of_rounds(side[: plan.rounds])) for side in drifting_sides(1.03)))
    base, head, judgement = plan.pair
    assert judgement.verdict is Verdict.SLOWER and base.ci[1] < head.ci[0]
    assert judgement.ratio == pytest.approx(head.value / base.value)


def test_without_its_drift_a_ratio_s_interval_still_covers_the_truth():
    generator = np.random.default_rng(0)
    draws = generator.normal(1, 0.01, (500, 2, 8)) * generator.normal(1, 0.05, (500, 1, 8))
    pairs = (without_common_drift(*map(of_rounds, sides)) for sides in draws)
    intervals = [judge_results(*pair, Thresholds(), paired=True).ratio_ci for pair in pairs]
    assert np.mean([low < 1 < high for low, high in intervals]) >= 0.98


def test_sides_that_do_not_move_together_are_left_as_they_are():
    sides = tuple(map(of_rounds, np.random.default_rng(0).normal(1, 0.05, (2, 16))))
    assert without_common_drift(*sides) == sides


@pytest.mark.parametrize(
    ("base", "head", "budget", "reason"),
    [
        (FEW_SLOW, MANY_SLOW, Budget(16, 16), Reason.NOT_REPRODUCED),
        (QUIET, mingled(QUIET[:16], 1.5) + QUIET, Budget(16, 16), Reason.NOT_REPRODUCED),
        (QUIET * 3, mingled(QUIET * 3, 1.5)[:60] + QUIET, Budget(60, 60), Reason.NOT_REPRODUCED),
        (QUIET, slowed(QUIET, range(3, 32, 8), 3), Budget(), Reason.OUTLIERS),
        (QUIET, scaled(QUIET, 1.03), Budget(), Reason.INTERVALS_SEPARATE),
    ],
)
def test_stored_rounds_meet_the_same_doubts(base, head, budget, reason):
    judgements, calls = check({"a": (base, head)}, {"a": budget})
    taken = sum(call["a"] for call in calls)
    stored = judge_results(of_rounds(base[:taken]), of_rounds(head[:taken]), Thresholds())
    assert judgements["a"].reason is stored.reason is reason


@pytest.mark.parametrize("noise", [0.003, 0.015, 0.04])
def test_the_smallest_change_is_what_a_check_really_catches(noise):
    generator = np.random.default_rng(0)
    found = sensitivity(generator.normal(1, noise, 200).tolist(), Budget())
    assert found.noise == pytest.approx(noise, rel=0.1)

    def caught(change):
        sides = generator.normal(1, noise, (150, 2, 32))
        cases = {i: (a.tolist(), scaled(b, 1 + change)) for i, (a, b) in enumerate(sides)}
        return np.mean([one.verdict is Verdict.SLOWER for one in check(cases)[0].values()])

    assert caught(found.smallest_change) >= 0.9 > caught(0.7 * found.smallest_change)


def test_a_coarse_clock_limits_what_can_be_caught():
    assert sensitivity([1.0] * 8, Budget(), tick=0.1).smallest_change >= 0.1
    assert sensitivity([1.0] * 7, Budget()) is None
