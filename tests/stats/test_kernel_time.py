"""Calls that wait for the GPU, from their rounds to the words and the exit code."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from crucible_timer.engine.case_state import CaseState
from crucible_timer.engine.workers.messages import Surveyed, Timed
from crucible_timer.model.case import Case, Method
from crucible_timer.model.environment import Context
from crucible_timer.model.record import Function
from crucible_timer.model.result import KERNEL_TIME
from crucible_timer.model.round import Audit, Round
from crucible_timer.model.verdicts import AnswerVerdict, Verdicts
from crucible_timer.present.terminal import describe
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.stats.exit_codes import exit_of
from crucible_timer.stats.paired.check_plan import AgainstBase
from crucible_timer.timing.sampling.gpu_case import HOST_TIME
from tests.present.records import SYNC, launch, measured, profile, verdict

CASE = Case("benchmarks", "loss", (), "1", Method("cuda"))


def check(base, head, host_noise=0.1, seed=0, early=True):
    """Each side is the µs of its main kernel, and those of the host."""
    random, states = np.random.default_rng(seed), []
    for kernel_us, host_us in (base, head):
        functions = (Function("forward", "ops/a.py:3", (kernel_us + host_us) * 1e-6),)
        steps = launch(800, "_loss", code=str(kernel_us)), launch(20, "_sum"), SYNC
        surveyed = Surveyed(Audit(), profile=profile(*steps, functions=functions))
        states.append(CaseState(CASE, surveyed=surveyed))
    plan, results = AgainstBase(CASE, [True], early), []
    wanted = [plan.first_rounds] * 2
    while wanted != [len(state.timed) for state in states]:
        for state, count, (kernel_us, host_us) in zip(states, wanted, (base, head), strict=True):
            while len(state.timed) < count:
                kernel_s = {"_loss": kernel_us * random.normal(1e-6, 2e-9), "_sum": 20e-6}
                summed_s = sum(kernel_s.values())
                whole_s = summed_s + host_us * 1e-6 * random.lognormal(0, host_noise)
                taken = Round((whole_s,), "cuda", notes=(HOST_TIME,), kernel_s=kernel_s)
                state.timed.append(Timed(taken, None, None, {KERNEL_TIME: summed_s}))
        results = [state.measured(Context()) for state in states]
        wanted = plan.rounds_wanted(results)
    case = case_verdict(CASE.titled("loss"), plan.judged(1, results), answer=AnswerVerdict("same"))
    verdicts = Verdicts("a" * 40, "b" * 40, (case,))
    return case, exit_of(verdicts, ["time", "unjudged"]), "\n".join(describe(verdicts))


def test_a_slower_kernel_fails_though_the_host_hides_it():
    case, status, printed = check((200, 8000), (260, 8000))
    assert (case.verdict, status) == ("slower", 1)
    assert (case.base.value, case.head.value) == approx((220e-6, 280e-6), rel=0.01)
    assert case.costs["kernel_time"].verdict == "worse" != case.costs["call_time"].verdict
    assert printed.startswith("1 slower. ") and "since the call waits for the GPU" in printed
    assert "the whole call, with the host's time: 8." in printed


def test_a_faster_kernel_has_its_own_figure_and_its_cause_comes_first():
    case, status, printed = check((833, 700), (758, 700), host_noise=0.01, early=False)
    kernel = case.kernels[0]
    assert (case.verdict, status, kernel.name, kernel.launches) == ("faster", 0, "_loss", 1)
    assert kernel.ratio_ci[0] < 758 / 833 < kernel.ratio_ci[1] < kernel.ratio_ci[0] + 0.01
    assert [(cause.kind, cause.subject) for cause in case.causes] == [("code", "_loss")]
    assert "of its 2 kernels, _loss took 83" in printed


@pytest.mark.parametrize(
    ("head", "expected", "status"),
    [
        ((800, 700), "same", 0),
        ((800, 1400), "slower", 1),
        ((700, 1400), "slower", 1),
        ((900, 100), "faster", 0),
    ],
)
def test_the_whole_call_decides_unless_its_kernels_went_its_way(head, expected, status):
    case, exit_code, printed = check((800, 700), head, host_noise=0.01)
    assert (case.verdict, exit_code, case.head.value) == (
        *(expected, status),
        approx((sum(head) + 20) * 1e-6, rel=0.01),
    )
    assert "call_time" not in case.costs
    assert ("its kernels' time is unchanged" in printed) == (head == (800, 1400))


@pytest.mark.parametrize(
    ("base", "head", "expected", "rounds"),
    [
        ((4000, 400), (4000, 400), "same", 2),
        ((4000, 4000), (4000, 4000), "same", 8),  # the host's part could hide a change
        ((4000, 400), (4000, 700), "slower", 8),
        ((4000, 400), (5000, 400), "slower", 2),
        ((4000, 400), (4200, 400), "slower", 5),
        ((4000, 400), (3000, 400), "faster", 2),
        ((400, 4000), (300, 4000), "faster", 8),  # and so it could here
    ],
)
def test_a_few_rounds_settle_a_call_whose_kernels_outweigh_the_host(base, head, expected, rounds):
    case = check(base, head, host_noise=0.005)[0]
    assert (case.verdict, case.head.rounds) == (expected, rounds)


def test_identical_calls_raise_no_finding():
    outcomes = [check((800, 700), (800, 700), 0.02, seed)[:2] for seed in range(20)]
    assert {(case.verdict.is_change, status) for case, status in outcomes} == {(False, 0)}


@pytest.mark.parametrize(
    ("head_us", "kernel_us", "expected"),
    [(10, 10.2, "same"), (10, 12, "inconclusive"), (15, 15, "worse"), (15, 10, "inconclusive")],
)
def test_a_gated_calls_kernel_time_changes_only_with_its_time(head_us, kernel_us, expected):
    sides = measured(10, profile(launch(10))), measured(head_us, profile(launch(kernel_us)))
    cost = verdict(*sides).costs["kernel_time"]
    assert (cost.verdict, cost.head) == (expected, approx(kernel_us * 1e-6))


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"block": (32, 1, 1)}, "_rms is launched with 32 threads a block, not 512"),
        ({"code": "bb"}, "the machine code of _rms changed"),
        ({}, "_rms takes 20.00 µs, not 10.00 µs"),
    ],
)
def test_a_kernel_inside_a_graph_has_a_cause(changes, text):
    def graph(micros, **changes):
        steps = launch(5, "_add"), launch(micros, **changes)
        bare = [(replace(s, kernel=replace(s.kernel, blocks_per_sm=0)), us) for s, us in steps]
        return measured(5 + micros, profile(*bare, gaps=("the arguments in a CUDA graph",)))

    (cause,) = verdict(graph(10), graph(20, **changes)).causes
    assert cause.text.startswith(text)
