"""Steps at results that ask for a proof."""

from types import SimpleNamespace

import pytest

from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.workflows.compare import run_compare
from crucible_timer.workflows.confirm import _judge
from tests.report.histories import ADD, ENV, facts


def test_only_the_steps_of_earlier_results_are_marked_without_a_proof(stored):
    for number, level in enumerate([1, 1, 2, 2, 4, 4]):
        stored.measure(number, level, facts(needs_proof=number >= 3))
    assert stored.story() == [("open", 1, 2), ("unproven", 3, 4)]
    assert "1 unproven step" in (stored.publish() / "index.html").read_text()


@pytest.mark.parametrize(
    ("outcome", "state"),
    [
        (("slower", "intervals_separate", 2.0, (1.9, 2.1)), "open"),
        (("same", "within_margin", 1.0, (0.99, 1.01)), "refuted"),
        (("inconclusive", "too_noisy", 1.0, (0.8, 1.2)), "refuted"),
        (("inconclusive", "too_noisy", 1.2, (0.8, 1.8)), "unproven"),
        (("inconclusive", "intervals_overlap", 1.1, (1.02, 1.2)), "unproven"),
        (("incomparable", "base_failed"), "unproven"),
    ],
)
def test_a_step_is_marked_only_if_it_holds(stored, outcome, state):
    stored.measure_all([1, 1, 2], facts=facts(needs_proof=True))
    proof = Confirmation(ENV, ADD, "v1", stored.hash(1), stored.hash(2), *outcome)
    append_confirmations(stored.results / "box", [proof])
    assert stored.story() == [(state, 1, 2)]


def test_compare_goes_by_a_proof_where_the_stored_results_are_too_noisy(in_git):
    in_git.measure_all([1, 1.3], noise=0.3, facts=facts(needs_proof=True))
    in_git.configure(results_dir="results")
    commits, where = in_git.hashes[:2], {"config": in_git.folder / "asv.conf.json", "machine": None}
    assert run_compare(*commits, (), **where).cases[0].verdict == "inconclusive"
    proof = Confirmation(ENV, ADD, "v1", *commits, "slower", "intervals_separate", 1.3, (1.2, 1.4))
    append_confirmations(in_git.results / "box", [proof])
    (case,) = run_compare(*commits, (), **where).cases
    assert (case.verdict, case.ratio_ci) == ("slower", (1.2, 1.4))


@pytest.mark.parametrize(
    ("reason", "expected"), [(Reason.SAME_WORK, "same"), (Reason.WITHIN_MARGIN, "inconclusive")]
)
def test_a_step_in_host_time_is_refuted_by_a_check_that_ends_early(reason, expected):
    claim = SimpleNamespace(cost="host_time")
    costs = {"host_time": CostVerdict("inconclusive", 1e-4, 1.02e-4, "seconds", 1.02)}
    found = _judge(claim, Judgement(Verdict.SAME, reason), SimpleNamespace(costs=costs))
    assert found.verdict == expected
