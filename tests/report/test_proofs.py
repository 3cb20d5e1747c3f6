"""Steps at results that ask for a proof."""

from types import SimpleNamespace

import pytest

from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import Cost
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.timing.probes import host_time
from crucible_timer.workflows.compare import run_compare
from crucible_timer.workflows.confirm import _judge
from tests.report.histories import ADD, ENV, facts, on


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


def prove(stored, before, after, ratio, series=ADD):
    verdict, ends = "slower" if ratio > 1 else "faster", (stored.hash(before), stored.hash(after))
    outcome = verdict, "intervals_separate", ratio, (ratio / 1.01, ratio * 1.01)
    append_confirmations(stored.results / "box", [Confirmation(ENV, series, "v1", *ends, *outcome)])


def compared(stored, base, head):
    stored.configure(results_dir="results")
    where = {"config": stored.folder / "asv.conf.json", "machine": None}
    return run_compare(stored.hash(base), stored.hash(head), (), **where).cases[0]


@pytest.mark.parametrize(
    ("proofs", "base", "head", "verdict", "ratio"),
    [
        ([], 0, 5, "inconclusive", 1.08),
        ([(1, 2, 1.04)], 0, 2, "slower", 1.04),
        ([(1, 2, 1.04)], 2, 0, "faster", 1 / 1.04),
        ([(1, 2, 1.04)], 2, 4, "inconclusive", 1.04),  # which that step is not between
        ([(1, 2, 1.04), (3, 4, 1.05)], 0, 5, "slower", 1.08),
        ([(1, 2, 0.9), (0, 5, 1.06)], 0, 5, "slower", 1.06),  # a proof of these two decides
        ([(0, 5, 1.06)], 5, 0, "faster", 1 / 1.06),
        ([(1, 2, 1.04), (3, 4, 0.9)], 0, 5, "inconclusive", 1.08),
        ([(3, 4, 0.9)], 0, 5, "inconclusive", 1.08),  # the results go the other way
    ],
)
def test_compare_counts_the_steps_that_were_proved_between_its_commits(
    in_git, proofs, base, head, verdict, ratio
):
    for number, level in enumerate([1, 1, 1.04, 1.04, 1.08, 1.08]):
        in_git.measure(number, level, on(card=f"GPU-{number}"), noise=1e-4)
    for proof in proofs:
        prove(in_git, *proof)
    case = compared(in_git, base, head)
    assert (case.verdict, case.ratio) == (verdict, pytest.approx(ratio, abs=0.003))


def test_compare_fails_on_host_time_that_only_a_proof_shows(in_git):
    for number, seconds in enumerate([20e-6, 20e-6, 32e-6, 32e-6]):
        in_git.measure(number, 1e-3, costs=[Cost(host_time.KIND, (seconds,) * 8)])
    assert not compared(in_git, 0, 3).is_worse_in("host_time")
    prove(in_git, 1, 2, 1.6, f"{ADD} [host_time]")
    assert compared(in_git, 0, 3).is_worse_in("host_time")
    assert not compared(in_git, 2, 3).is_worse_in("host_time")


@pytest.mark.parametrize(
    ("reason", "expected"), [(Reason.SAME_WORK, "same"), (Reason.WITHIN_MARGIN, "inconclusive")]
)
def test_a_step_in_host_time_is_refuted_by_a_check_that_ends_early(reason, expected):
    claim = SimpleNamespace(cost="host_time")
    costs = {"host_time": CostVerdict("inconclusive", 1e-4, 1.02e-4, "seconds", 1.02)}
    found = _judge(claim, Judgement(Verdict.SAME, reason), SimpleNamespace(costs=costs))
    assert found.verdict == expected
