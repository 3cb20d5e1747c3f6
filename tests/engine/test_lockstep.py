"""The loop, with real workers and scripts that say what they do."""

import contextlib
import itertools

import pytest

from crucible_timer.asv_plugin.opening import open_project
from crucible_timer.engine.case_run import CaseRun, FixedPlan
from crucible_timer.engine.gpu_lock import GpuLock
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.workers.capacity import most_workers, workers_that_fit
from crucible_timer.engine.workers.messages import Footprint, Surveyed, Timed
from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import Context
from crucible_timer.model.round import Audit, Round, Tier
from crucible_timer.sides.side import Side
from tests.engine.test_case_state import CASE
from tests.hangs import HANG, hangs_time_out
from tests.scripts.conftest import folder, log  # noqa: F401
from tests.workflows.suites import run_json, verdicts

# ruff: noqa: F811

OPENING = """
import os, kern
from stated import log, spend
from crucible_timer import measure
"""
SIZES = (
    OPENING
    + """
log("run", kern.SIDE)
def work(size):
    log("call", kern.SIDE, size, os.getpid())
    return kern.run(size)
for size in kern.sizes():
    took = measure(lambda: work(size))
    log("told", size, f"{took.median_ms:.9f}")
log("end", kern.SIDE)
"""
)
KERN = """
import os
from stated import spend
SIDE, sizes = %r, lambda: %r
def run(size):
    %s
    spend(2 * size * %r)
    return size
"""


def commit_both(folder, script, base, head, **settings):
    folder.configure(crucible={"samples": 20} | settings)
    folder.commit(files={"bench.py": script, "kern.py": KERN % ("base", *base)})
    folder.write({"kern.py": KERN % ("head", *head)})


def lines(log, word):
    return [line.split()[1:] for line in log() if line.startswith(word)]


def test_the_sides_meet_at_each_call_and_sample_in_alternating_blocks(folder, log):
    commit_both(folder, SIZES, ([1, 2], "pass", 1), ([1, 2], "pass", 1.1))
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=1)
    assert set(verdicts(cases).values()) == {"slower"}
    assert {case["answer"] for case in cases.values()} == {"same"}
    # A surveyor and eight samplers a side, of which only the first runs to the end.
    assert len(lines(log, "run")) == 18 and sorted(lines(log, "end")) == [["base"], ["head"]]
    passes = [size for size, _ in itertools.groupby(size for _, size, _ in lines(log, "call"))]
    assert passes == ["1", "2", "1", "2"]
    last_calls = [(side, pid) for side, size, pid in lines(log, "call") if size == "2"]
    blocks = [key for key, _ in itertools.groupby(last_calls)][-19:]
    assert blocks == blocks[::-1] and [side for side, _ in blocks[:4]] == [
        *("head", "base", "base", "head")
    ]
    (told,) = {ms for size, ms in lines(log, "told") if size == "1"}
    assert float(told) == pytest.approx(2, rel=0.01)


def test_cases_that_only_one_side_has_or_that_come_in_another_order_stall_nothing(folder, log):
    head = [9, 8, 3, 2, 1], "size += size == 1", 1
    commit_both(folder, SIZES, ([1, 2, 3], "pass", 1), head, samples=3)
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=1)
    found = {name[-2]: (case["reason"], case["answer"]) for name, case in cases.items()}
    assert found == {
        "1": ("intervals_separate", "changed"),
        **dict.fromkeys("23", ("within_margin", "same")),
        **dict.fromkeys("89", ("new", "unknown")),
    }


@pytest.mark.parametrize(
    ("fault", "why"), [("os.abort()", "SIGABRT"), (HANG, "timed out after")], ids=["crash", "hang"]
)
@hangs_time_out
def test_a_crash_or_a_hang_costs_that_case_alone(folder, log, monkeypatch, fault, why):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "2")
    head = [1, 2, 3], f"size == 2 and {fault}", 1
    commit_both(folder, SIZES, ([1, 2, 3], "pass", 1), head, rounds=1, max_rounds=1)
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert why in cases.pop("bench.took(size=2)")["head"]["why"]
    assert [(one["head"]["status"], one["answer"]) for one in cases.values()] == [
        ("ok", "same")
    ] * 2


HOGS = """
import fcntl
def take_all_the_memory():
    take_all_the_memory.held = open(os.environ["SCRIPT_LOG"])
    try:
        fcntl.flock(take_all_the_memory.held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        raise MemoryError from None
take_all_the_memory()
"""


def test_sides_that_do_not_fit_together_lock_gpus_and_get_the_same_verdicts(folder, log):
    script = SIZES.replace("def work", HOGS + "def work")
    commit_both(folder, script, ([1, 2], "pass", 1), ([1, 2], "size += size == 1", 1.1), samples=3)
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=1)
    assert [(one["verdict"], one["answer"]) for _, one in sorted(cases.items())] == [
        ("slower", "changed"),
        ("slower", "same"),
    ]


def test_one_loop_takes_any_number_of_sides(folder, log):
    folder.configure(crucible={"scripts": ["bench.py"], "samples": 3})
    commits = [
        folder.commit(files={"bench.py": SIZES, "kern.py": KERN % (str(ms), [1], "pass", ms)})
        for ms in (1, 2, 3)
    ]
    with open_project(folder.root / "asv.conf.json") as opened:
        cases = opened.select(commits).cases(opened.config)
        sides = [Side(opened.environments[0], commit) for commit in commits]
        with contextlib.closing(Measurement(opened.engine, sides, cases)) as measurement:
            measurement.take(lambda case: FixedPlan(2), GpuLock(print))
    (run,) = measurement.runs.values()
    assert [one.result.value for one in run.results()] == pytest.approx(
        [2e-3, 4e-3, 6e-3], rel=0.01
    )
    assert len(lines(log, "run")) == 9


def case_run():
    side = type(
        "Side", (), {"build_error": None, "has_base": True, "context": Context(card="GPU-0")}
    )
    run = CaseRun(CASE, [side, side])
    run.answers[1] = None
    for state, streams in zip(run.states, (30, 8), strict=True):
        state.surveyed = Surveyed(Audit(spare_streams=streams))
    return run


@pytest.mark.parametrize(("unsteady", "taken", "tier"), [({3}, 9, "B"), (range(99), 12, "C")])
def test_unsteady_rounds_are_replaced_while_that_may_help(unsteady, taken, tier):
    run = case_run()
    run.follow(FixedPlan(8))
    for number in itertools.count(1):
        for state, is_head in zip(run.states, (False, True), strict=True):
            grade = Tier.C if is_head and number in unsteady else Tier.B
            state.add_round(Timed(Round((1e-3,), "cuda", tier=grade), None, None))
        if run.look():
            break
    assert (number, run.results()[1].result.facts.tier) == (taken, tier)
    assert [len(state.timed) for state in run.states] == [8, 8]


def test_both_sides_get_the_same_streams():
    assert case_run().audit_for(0) == Audit(spare_streams=8)


def test_the_workers_follow_the_memory_of_the_gpu_and_the_host():
    def fit(host, gpu, gpu_has):
        return workers_that_fit([Footprint(host, gpu, gpu_has)], free_host_bytes=100)

    assert [fit(1, 10, 80), fit(1, 60, 80), fit(1, 1, 0), fit(20, 0, 0)] == [5, 1, 1, 3]


@pytest.mark.parametrize("stated", ["0", "many"])
def test_a_bad_number_of_workers_is_named(stated, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", stated)
    with pytest.raises(CrucibleError, match="CRUCIBLE_WORKERS"):
        most_workers([])


def test_each_round_has_a_heap_layout_of_its_own(folder, log):
    """Or what a layout costs would be in all of one side's rounds, and pass for a change."""
    script = (
        OPENING
        + """
first, second = bytearray(5000), bytearray(70000)
log("apart", kern.SIDE, id(first) - id(second), id(bytes(9000)) - id(bytes(3000)))
measure(lambda: spend(1))
"""
    )
    commit_both(folder, script, ([], "pass", 1), ([], "pass", 1), samples=3)
    folder.crucible("check", "--script", "bench.py")
    layouts = [tuple(apart) for side, *apart in lines(log, "apart") if side == "base"]
    assert len(set(layouts)) > len(layouts) / 2 > 4
