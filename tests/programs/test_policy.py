"""From runs to verdicts, with made-up launches."""

import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from crucible_timer.engine.programs.program_runs import ProgramRuns
from crucible_timer.engine.workers.messages import Stopped
from crucible_timer.model.case import Case, Method
from crucible_timer.model.environment import Context, Site
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.program import ProgramRun, Variant
from crucible_timer.model.record import Kernel
from crucible_timer.model.result import Status
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.paired.check_plan import AgainstBase


def run_of(launches, rng, noise=0.005, steps=10):
    """A launch is a name, microseconds, and optionally its blocks and a word for its code."""
    run, speeds = ProgramRun(wall_s=rng.gauss(10, 0.1)), {}
    for name, us, blocks, code in ((*one, *(1, "code")[len(one) - 2 :]) for one in launches):
        variant = Variant(name, (blocks, 1, 1, 128, 1, 1))
        run.launches[variant] += steps
        run.nanoseconds[variant] += steps * us * 1e3 * speeds.setdefault(name, rng.gauss(1, noise))
        run.kernels[variant] = Kernel((blocks, 1, 1), (128, 1, 1), 0, 32, 0, 1, 1.0, code)
    run.successions.update(itertools.pairwise([one[0] for one in launches] * steps))
    return run


def check(*makers, seed=0):
    """Each side is a list of launches, or a function that makes a run. Gives pairs by kernel."""
    rng, environment = random.Random(seed), SimpleNamespace(keeps_sides_apart=lambda: True)
    side = SimpleNamespace(environment=environment, commit="")
    sides = [SimpleNamespace(side=side, site=Site(), build_error=None, context=Context("GPU"))] * 2
    own = Case("programs", "p", (), "1", Method("host"), source="p", calls_matching=())
    program = ProgramRuns(sides, [own])
    program._run_together = lambda indexes, _: [
        makers[n](rng) if callable(makers[n]) else run_of(makers[n], rng) for n in indexes
    ]
    try:
        runs = program.take(lambda case: AgainstBase(case, [True], early=True), lambda *_: None)
    except KeyboardInterrupt:
        runs = program.so_far()
    return {run.case.name.partition("::")[2]: run.plan.judged(1, run.results()) for run in runs}


def changes(pairs):
    return {n: p.judgement.verdict for n, p in pairs.items() if p.judgement.verdict.is_change}


MANY = [(f"kernel{number}", 100) for number in range(100)]


def test_a_small_kernel_with_a_cause_is_found_in_three_runs():
    pairs = check([*MANY, ("norm", 100)], [*MANY, ("norm", 111, 1, "other code")])
    assert changes(pairs) == {"norm": Verdict.SLOWER}
    assert len(pairs["norm"].head.rounds) == 3


def test_a_slowdown_with_no_cause_takes_every_round():
    pairs = check([*MANY[:9], ("norm", 100)], [*MANY[:9], ("norm", 110)])
    assert changes(pairs) == {"norm": Verdict.SLOWER}
    assert len(pairs["norm"].head.rounds) == 8


@pytest.mark.parametrize(("slow_runs", "expected"), [(4, "same"), (99, "worse")])
def test_idle_time_is_worse_only_after_every_round(slow_runs, expected):
    def idling(seconds):
        return lambda rng: replace(run_of(MANY[:3], rng), idle_s=next(seconds))

    busy_host = itertools.chain([4.0] * slow_runs, itertools.repeat(1.0))
    base, head, _ = check(idling(itertools.repeat(1.0)), idling(busy_host))[""]
    assert judge_costs(base, head)["idle_time"].verdict == expected
    assert len(head.rounds) >= 8


@pytest.mark.parametrize("seed", range(5))
def test_many_noisy_kernels_raise_no_alarm(seed):
    def noisy(rng):
        return run_of(MANY, rng, noise=0.023)

    assert not changes(check(noisy, noisy, seed=seed))


def test_a_fusion_does_not_hide_a_launch_that_came_elsewhere():
    a, b, c = MANY[:3]
    base = [a, ("mul", 50), ("add", 50), b, c]
    pairs = check(base, [a, ("fused", 30), b, ("cast", 5), ("pad", 5), c])
    slower = dict.fromkeys(["cast", "pad"], Verdict.SLOWER)
    assert changes(pairs) == {"fused": Verdict.FASTER, **slower}
    assert pairs["cast"].judgement.reason is Reason.LAUNCHES_CAME


def test_a_replacement_that_costs_more_is_slower():
    pairs = check([MANY[0], ("gemm_a", 50), MANY[1]], [MANY[0], ("gemm_b", 60), MANY[1]])
    assert pairs["gemm_b"].judgement.ratio == pytest.approx(1.2, rel=0.02)
    assert changes(pairs) == {"gemm_b": Verdict.SLOWER}


def test_a_size_that_moved_alone_is_a_case_of_its_own():
    pairs = check(
        [("norm", 20, 8), ("norm", 2000, 64)], [("norm", 30, 8, "new"), ("norm", 2000, 64)]
    )
    assert changes(pairs) == {"norm(blocks=8)": Verdict.SLOWER}


def test_a_server_is_compared_by_time_per_launch():
    def serving(us, fewest):
        return lambda rng: run_of([("decode", us)], rng, steps=rng.randint(fewest, fewest + 500))

    pairs = check(serving(100, 2000), serving(130, 1000))
    assert changes(pairs) == {"decode": Verdict.SLOWER}
    assert pairs["decode"].base.value == pytest.approx(100e-6, rel=0.02)
    assert any("one launch" in label for label in pairs["decode"].head.facts.labels)


def test_a_head_whose_launches_are_not_seen_has_not_gained():
    pairs = check(MANY[:2], lambda _: ProgramRun(wall_s=10.0, gaps={"all launches"}))
    assert {name: pair.judgement.verdict for name, pair in pairs.items()} == {"": Verdict.FAILED}


def test_a_head_that_fails_now_and_then_fails(monkeypatch):
    monkeypatch.setattr(ProgramRuns, "_company", lambda self, surveys: min(self._most, 6))
    crashes = iter([False, False, True])

    def head(rng):
        crash = Stopped(Status.FAILED, "it exits with status 1")
        return crash if next(crashes, False) else run_of(MANY[:2], rng)

    assert check(MANY[:2], head)[""].judgement.verdict is Verdict.FAILED


def test_an_interrupt_leaves_provisional_numbers():
    runs = itertools.count()

    def head(rng):
        if next(runs) == 3:
            raise KeyboardInterrupt
        return run_of([("norm", 150, 1, "other code")], rng)

    judgement = check([("norm", 100)], head)["norm"].judgement
    assert (judgement.reason, judgement.ratio) == (Reason.PROVISIONAL, pytest.approx(1.5, rel=0.03))


def test_a_total_that_its_kernels_explain_takes_no_more_runs():
    pairs = check([*MANY[:9], ("norm", 100)], [*MANY[:9], ("norm", 160, 1, "other code")])
    base, head, _ = pairs[""]
    assert judge_costs(base, head)["kernel_time"].verdict == "worse"
    assert len(head.rounds) == 3


@pytest.mark.parametrize(("wall_s", "runs"), [(20, 3), (12, 8), (10, 8)])
def test_without_a_gpu_only_a_large_slowdown_ends_after_three_runs(wall_s, runs):
    def taking(seconds):
        return lambda rng: ProgramRun(wall_s=rng.gauss(seconds, 0.01))

    _, head, judgement = check(taking(10), taking(wall_s))[""]
    assert (len(head.rounds), judgement.verdict) == (runs, "slower" if wall_s > 10 else "same")
