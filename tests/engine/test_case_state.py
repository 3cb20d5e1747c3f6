import pytest

from crucible_timer.engine.case_state import CaseState, appended
from crucible_timer.engine.workers.messages import Timed
from crucible_timer.model.case import Case, Method
from crucible_timer.model.environment import Context
from crucible_timer.model.round import Round, Telemetry

CASE = Case("benchmarks", "bench.time_it", (), "1", Method("host"))


def measured(rounds):
    state = CaseState(CASE)
    for seconds in rounds:
        state.add_round(Timed(Round((seconds,), "host"), None, None))
    return state.measured(Context())


def is_labelled_wild(one):
    return any("far from the rest" in label for label in one.result.facts.labels)


@pytest.mark.parametrize(("last", "labelled"), [(2.0, True), (0.3, True), (1.2, False)])
def test_a_value_that_discounts_much_says_so(last, labelled):
    one = measured([1.0] * 7 + [last])
    assert one.result.value == pytest.approx(1, abs=0.01)
    assert is_labelled_wild(one) == labelled


def of_samples(samples, telemetry=None):
    state = CaseState(CASE)
    for _ in range(8):
        state.add_round(Timed(Round(samples, "host", telemetry=telemetry), None, None))
    return state.measured(Context())


def test_a_cost_on_every_tenth_call_is_counted_and_labelled():
    result = of_samples(((2.5,) * 9 + (42.5,)) * 3).result
    assert result.value == pytest.approx(6.5)
    assert any("uneven" in label for label in result.facts.labels)


def test_appended_rounds_keep_the_whole_range_of_the_clock():
    old, new = (of_samples((1.0,), Telemetry(mhz, mhz, 0.0)) for mhz in (600, 1980))
    assert appended(old, new).result.facts.telemetry == Telemetry(600, 1980, 0.0)


def test_the_label_goes_when_appended_rounds_outweigh_the_wild_one():
    assert not is_labelled_wild(appended(measured([1.0] * 7 + [2.0]), measured([1.0] * 24)))
