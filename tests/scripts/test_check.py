"""`check --script`, on folders that have no config."""

import pytest

from crucible_timer.git import git
from tests.scripts.folders import FEW_ROUNDS
from tests.workflows.suites import run_json, verdicts

REPORT = """
import pathlib, sys
import triton
from stated import log, spend
from test.helpers import SCALE
from utils import SIZES

def kernel(size):
    spend(size * SCALE * %d)

@triton.testing.perf_report(triton.testing.Benchmark(
    x_names=["size"], x_vals=SIZES + %r, line_arg="provider", line_vals=["ours", "theirs"],
    line_names=["a", "b"], plot_name="the plot", args={}))
def benchmark(size, provider):
    log("set up", size)
    call = (lambda: kernel(size)) if provider == "ours" else (lambda: spend(size))
    ms, low, high = triton.testing.do_bench(call, quantiles=[0.5, 0.2, 0.8])
    return ms, low, high

if __name__ == "__main__":
    assert sys.argv[1:] == ["--fast"]
    pathlib.Path(__file__).with_name("results.csv").write_text("overwritten")
    pathlib.Path("../neighbour").write_text("")
    benchmark.run(save_path="../plots")
"""
NAME = "perf.bench[--fast].the_plot(%d, %r)"


def test_a_script_with_its_kernel_is_judged_and_leaves_no_trace(folder, log):
    helpers = {"perf/utils.py": "SIZES = [2, 99]", "test/helpers.py": "SCALE = 1"}
    helpers |= {"utils.py": "raise ImportError", "perf/results.csv": "kept"}
    folder.commit(files={"perf/bench.py": REPORT % (1, [3]), **helpers})
    folder.write({"perf/bench.py": "# a comment\n" + REPORT % (2, [4])})
    options = "--script", "perf/bench.py --fast", "-b", r"\([234],"
    output, _, cases = run_json(folder, "check", *options, status=1)
    assert {name: (case["verdict"], case["reason"]) for name, case in cases.items()} == {
        NAME % (2, "ours"): ("slower", "intervals_separate"),
        NAME % (2, "theirs"): ("same", "within_margin"),
        **{NAME % (3, line): ("incomparable", "gone") for line in ("ours", "theirs")},
        **{NAME % (4, line): ("incomparable", "new") for line in ("ours", "theirs")},
    }
    assert cases[NAME % (2, "ours")]["ratio"] == pytest.approx(2, rel=0.01)
    assert "the sides differ in perf/bench.py" in output and "CPU timing" in output
    assert set(log()) == {"set up 2", "set up 3", "set up 4"}
    assert git(folder.root, "status", "--porcelain", "--ignored") == " M perf/bench.py"
    assert {path.name for path in folder.root.parent.iterdir()} == {"repo", "log", "verdicts.json"}


PLAIN = """
import numpy, kern
from stated import log
from triton.testing import do_bench

x = numpy.random.rand(3)
def double():
    log("given", x.sum())
    x[:] *= 2
    return kern.run()

first_ms = do_bench(double)
log("went on")
kern.between()
second_ms = do_bench(kern.run)
"""
KERN = "from stated import spend\nrun = lambda: spend(2)\nbetween = lambda: %s"


def test_a_script_that_dies_keeps_the_cases_before_and_fails(folder, log):
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": PLAIN, "kern.py": KERN % "0"})
    folder.write({"kern.py": KERN % "1 / 0"})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert verdicts(cases) == {
        "bench.first": "inconclusive",
        "bench.second": "failed",
        "bench": "failed",
    }
    assert "ZeroDivisionError" in output and "bench.py:14 in <module>: kern.between()" in output


def test_every_call_gets_the_same_input_and_a_run_ends_at_its_last_case(folder, log):
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"kern.py": KERN % "0"})
    folder.write({"bench.py": PLAIN})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", "-b", "first")
    assert cases["bench.first"]["base"]["value"] and "has no bench.py runs the newest" in output
    assert log().count("went on") == 2  # in the listings alone
    given = [line for line in log() if line.startswith("given")]
    # Each of the four workers makes one call more before it knows what is overwritten.
    assert len(given) > 20 and given.count(given[0]) == len(given) - 4


# The first four runs, and the next four, each wait for one another. `b` then dies, once.
MEETING = """
import os, pathlib, sys, time
from stated import log, spend
from triton.testing import do_bench

def runs():
    return len(pathlib.Path(os.environ["SCRIPT_LOG"]).read_text().split())

before = runs()
log(pathlib.Path(__file__).stem)
while runs() < (4 if before < 4 else 10 if 6 <= before < 10 else 0):
    time.sleep(0.01)
if before < 4 and __file__.endswith("b.py"):
    sys.exit("out of memory")
took = do_bench(lambda: spend(1))
"""


def test_scripts_start_together_and_one_that_dies_in_company_is_run_alone(folder, log, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "4")
    folder.configure(crucible=FEW_ROUNDS, default_benchmark_timeout=60)
    folder.commit(files={"a.py": MEETING, "b.py": MEETING})
    folder.write({"notes.txt": ""})
    _, _, cases = run_json(folder, "check", "--script", "a.py", "--script", "b.py")
    assert verdicts(cases) == {"a.took": "inconclusive", "b.took": "inconclusive"}
    listing, alone, survey, rounds = log()[:4], log()[4:6], log()[6:10], log()[10:]
    assert sorted(listing) == sorted(survey) == sorted(rounds) == ["a", "a", "b", "b"]
    assert alone == ["b", "b"]


# Each side's own test fails in the stated runs of that side.
FLAKY = """
import os, pathlib
from stated import log, spend
from triton.testing import do_bench

SIDE, DIES_IN, MS = %r, %r, %r
log(SIDE)
assert pathlib.Path(os.environ["SCRIPT_LOG"]).read_text().split().count(SIDE) not in DIES_IN, "off"
took = do_bench(lambda: spend(MS))
"""


@pytest.mark.parametrize(
    ("base_dies_in", "head_dies_in", "verdict", "status"),
    [
        pytest.param([2, 5], [], "slower", 1, id="the base's deaths hide no slowdown"),
        pytest.param([7], [4], "slower", 1, id="the head dies no more than the base"),
        pytest.param([2, 3, 4], [], "slower", 1, id="nor do several in a row"),
        pytest.param([3], [1], "slower", 1, id="the base dies as the head's listing did"),
        pytest.param([], [4], "failed", 2, id="only the head dies"),
    ],
)
def test_a_script_that_dies_now_and_then(
    folder, log, monkeypatch, base_dies_in, head_dies_in, verdict, status
):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    folder.commit(files={"bench.py": FLAKY % ("base", base_dies_in, 1)})
    folder.write({"bench.py": FLAKY % ("head", head_dies_in, 2)})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=status)
    assert verdicts(cases) == {"bench.took": verdict}
    assert "AssertionError: off" in output
    assert ("In other runs it got through" in output) == (verdict == "failed")
    assert ("dies now and then" in output) == (verdict != "failed")


@pytest.mark.parametrize(
    ("base_dies_in", "head_dies_in", "statement", "failed"),
    [
        pytest.param([], [1], '"off"', "bench", id="in the listing alone"),
        pytest.param([2], [3], '"another fault"', "bench.took", id="otherwise than the base"),
        pytest.param(range(99), [3], '"off"', "bench.took", id="where the base always does"),
    ],
)
def test_a_head_that_dies_once_fails(
    folder, log, monkeypatch, base_dies_in, head_dies_in, statement, failed
):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": FLAKY % ("base", base_dies_in, 1)})
    folder.write({"bench.py": FLAKY.replace('"off"', statement) % ("head", head_dies_in, 1)})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert [name for name, verdict in verdicts(cases).items() if verdict == "failed"] == [failed]
    assert "In other runs it got through" in output


def test_a_death_that_the_base_shares_hides_no_changed_answer(folder, log, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    folder.configure(crucible=FEW_ROUNDS)
    script = FLAKY.replace("spend(MS)", "[spend(1), MS]")
    folder.commit(files={"bench.py": script % ("base", [4], 1)})
    folder.write({"bench.py": script % ("head", [3], 2)})  # as it answers again
    _, _, cases = run_json(folder, "check", "--script", "bench.py", "--fail-on", "answer", status=1)
    assert cases["bench.took"]["answer"] == "changed"


RENAMED = """
from stated import spend
from triton.testing import do_bench

def run(block=%d):
    took = do_bench(lambda: spend(4 / block))
run()
other = do_bench(lambda: spend(1))
"""


def test_an_edit_that_renames_every_case_of_a_benchmark_does_not_pass(folder):
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"my bench.py": RENAMED % 4})
    folder.write({"my bench.py": RENAMED % 1})
    arguments = "check", "--script", "my bench.py", "--fail-on", "all"
    output, _, cases = run_json(folder, *arguments, status=3)
    assert verdicts(cases)["my_bench.other"] == "inconclusive"
    assert "Not judged: my_bench.run.took(block=4)." in output
    comment = folder.crucible("comment", folder.root.parent / "verdicts.json", "--dry-run")
    assert "--script 'my bench.py'" in comment
    assert "no comparison at the head" in comment.partition("### ")[2].splitlines()[0]
    assert "Not judged: `my_bench.run.took(block=4)`." in comment


def test_a_forgotten_return_is_a_changed_answer_and_a_raise_names_the_user_s_file(folder):
    script = "from triton.testing import do_bench\nimport sys\na = do_bench(lambda: %s)\n"
    script += "b = do_bench(lambda: None)\nc = do_bench(lambda: %s)"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script % ("1.5", "0")})
    folder.write({"bench.py": script % ("None", "sys.absent")})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert cases["bench.a"]["answer_text"] == "the call returned result, and now returns None"
    assert cases["bench.b"]["answer"] == "unknown"
    assert " bench.py:5 in <lambda>" in output


def test_a_commit_of_documents_is_not_blamed_for_a_death(folder, log, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": FLAKY % ("both", [6], 1)})  # in the head's round
    folder.write({"NOTES.md": "A note."})
    _, _, cases = run_json(folder, "check", "--script", "bench.py")
    died = [side for side in ("base", "head") if "dies" in str(cases["bench.took"][side]["labels"])]
    assert died == ["head"] and len(log()) == 7


def test_a_case_that_the_same_script_loses_is_a_failure(folder):
    script = "import kern\nfrom triton.testing import do_bench\nif kern.OK: do_bench(kern.run)"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script, "kern.py": KERN % "0\nOK = True"})
    folder.write({"kern.py": KERN % "0\nOK = False"})
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert [case["reason"] for case in cases.values()] == ["stopped_running"]


def test_calls_that_only_their_order_tells_apart_are_not_paired_with_others(folder):
    script = "from stated import spend\nfrom triton.testing import do_bench\n"
    script += "other = do_bench(lambda: spend(1))\n%sdo_bench(lambda: spend(%d))"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script % ("", 2)})
    folder.write({"bench.py": script % ("do_bench(lambda: spend(1))\n", 9)})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert verdicts(cases) == {"bench.other": "inconclusive", "bench": "failed"}
    assert "the calls named bench.spend cannot be paired" in output


def test_a_test_that_now_skips_fails_unless_its_own_file_was_edited(folder, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio")
    test = "import kern, pytest\ndef test_it(benchmark):\n"
    test += "    benchmark(kern.run) if kern.OK else pytest.skip()\n"
    folder.configure(crucible=FEW_ROUNDS)
    files = {"tests/test_a.py": test, "tests/test_b.py": test, "kern.py": KERN % "0\nOK = True"}
    folder.commit(files=files)
    folder.write({"tests/test_b.py": "", "kern.py": KERN % "0\nOK = False"})
    _, _, cases = run_json(folder, "check", "--pytest", "tests", status=2)
    assert {name: case["reason"] for name, case in cases.items()} == {
        "tests.test_a.test_it": "stopped_running",
        "tests.test_b.test_it": "gone",
    }


def test_a_script_or_a_timer_that_comes_to_nothing_is_not_lost_among_others(folder):
    folder.configure(crucible={"timers": ["a.own", "a.typo"]})
    folder.commit(files={"a.py": "def own(f): f()\nown(lambda: abs(1))", "b.py": ""})
    output = folder.crucible("check", "--script", "a.py", "--script", "b.py", status=3)
    assert "b.py has no case" in output
    assert 'a.typo is listed in "timers"' in output and "a.own" not in output


def test_what_cannot_be_measured_says_why(folder):
    crash = "import os\nfrom triton.testing import do_bench\ndo_bench(lambda: abs(1))\nos._exit(7)"
    folder.commit(files={"plain.py": "print('no helper')", "crash.py": crash})
    output = folder.crucible("check", "--script", "plain.py", status=3)
    assert "do_bench" in output and '"timers"' in output
    assert "no script absent.py" in folder.crucible("check", "--script", "absent.py", status=2)
    assert "cannot be split" in folder.crucible("check", "--script", "a 'b", status=2)
    output = folder.crucible("explain", "--script", "crash.py", status=2)
    assert "crash.abs\n" in output and "exited with status 7" in output


TESTS = """
import pytest, kern
from stated import log

@pytest.mark.parametrize("size", [1, 99])
def test_scale(benchmark, size):
    log("set up", size)
    assert benchmark(kern.scale, size) == size

def test_fresh(benchmark):
    benchmark.pedantic(lambda items: kern.scale(items.pop()), setup=lambda: (([1],), {}))

def test_unrelated():
    assert False
"""
SCALE = "from stated import spend\ndef scale(size):\n    spend(2)\n    return %s"


def test_pytest_benchmarks_are_cases_and_their_assertions_count(folder, log, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio")
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"tests/test_k.py": TESTS, "kern.py": SCALE % "size"})
    folder.write({"kern.py": SCALE % "-size"})
    options = "--pytest", "tests", "-b", r"\(1\)|fresh|unrelated"
    output, _, cases = run_json(folder, "check", *options, status=2)
    assert verdicts(cases) == {
        "tests.test_k.test_scale(1)": "inconclusive",
        "tests.test_k.test_fresh": "inconclusive",
        "pytest[tests]": "failed",
    }
    assert cases["tests.test_k.test_scale(1)"]["answer"] == "changed"
    assert "assert -1 == 1" in output and set(log()) == {"set up 1"}
