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
    assert "the head has edited perf/bench.py" in output and "CPU timing" in output
    assert set(log()) == {"set up 2", "set up 3", "set up 4"}
    assert git(folder.root, "status", "--porcelain", "--ignored") == " M perf/bench.py"
    assert {path.name for path in folder.root.parent.iterdir()} == {"repo", "log", "verdicts.json"}


PLAIN = """
import numpy, kern
from stated import log
from crucible_timer import measure

x = numpy.random.rand(3)
def double():
    log("given", x.sum())
    x[:] *= 2
    return kern.run()

first_ms = measure(double)
log("went on")
kern.between()
second_ms = measure(kern.run)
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
    assert "too narrow" not in output  # one round gives no interval


def test_a_script_that_fails_at_its_end_ran_at_the_base_and_its_output_is_shown_once(folder):
    folder.configure(crucible=FEW_ROUNDS)
    script = "import crucible_timer, sys\ncrucible_timer.measure(list)\nprint('the', 'table')\n"
    folder.commit(files={"bench.py": script})
    folder.write({"bench.py": f"{script}sys.exit(1)\n"})
    output = folder.crucible("check", "--script", "bench.py", status=2)
    assert "failed  bench  ran → failed\n  - SystemExit: 1\n" in output
    assert output.count("the table") == 1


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


# Each side's own test fails in the stated runs of that side.
FLAKY = """
import os, pathlib
from stated import log, spend
from crucible_timer import measure

SIDE, DIES_IN, MS = %r, %r, %r
log(SIDE)
assert pathlib.Path(os.environ["SCRIPT_LOG"]).read_text().split().count(SIDE) not in DIES_IN, "off"
took = measure(lambda: spend(MS))
"""


@pytest.mark.parametrize(
    ("base_dies_in", "head_dies_in", "statement", "status"),
    [
        pytest.param([1, 2, 4], [], '"off"', 1, id="the base's deaths hide no slowdown"),
        pytest.param([3], [1], '"off"', 1, id="the head dies as the base does"),
        pytest.param([], [1], '"off"', 2, id="only the head dies, at once"),
        pytest.param([], [4], '"off"', 2, id="only the head dies, in a later run"),
        pytest.param([2], [3], '"another fault"', 2, id="otherwise than the base"),
    ],
)
def test_a_script_that_dies_now_and_then(
    folder, log, monkeypatch, base_dies_in, head_dies_in, statement, status
):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    folder.configure(crucible={"samples": 3})
    folder.commit(files={"bench.py": FLAKY % ("base", base_dies_in, 1)})
    folder.write({"bench.py": FLAKY.replace('"off"', statement) % ("head", head_dies_in, 2)})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=status)
    assert verdicts(cases) == {"bench.took": "slower"} | (
        {"bench": "failed"} if status == 2 else {}
    )
    assert ("In other runs it got through" in output) == (status == 2)
    assert "dies now and then, and was run again: AssertionError" in output


RENAMED = """
from stated import spend
from crucible_timer import measure

def run(block=%d):
    took = measure(lambda: spend(4 / block))
run()
other = measure(lambda: spend(1))
"""


def test_an_edit_that_renames_every_case_of_a_benchmark_does_not_pass(folder):
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"my bench.py": RENAMED % 4})
    folder.write({"my bench.py": RENAMED % 1})
    arguments = "check", "--script", "my bench.py", "--fail-on", "all"
    output, _, cases = run_json(folder, *arguments, status=3)
    assert verdicts(cases)["my_bench.other"] == "inconclusive"
    assert "Not judged: took block=4." in output
    comment = folder.crucible("comment", folder.root.parent / "verdicts.json", "--dry-run")
    assert "--script 'my bench.py'" in comment
    assert "no comparison at the head" in comment.partition("### ")[2].splitlines()[0]
    assert "Not judged: `took block=4`." in comment


def test_a_forgotten_return_is_a_changed_answer_and_a_raise_names_the_user_s_file(folder):
    script = "from crucible_timer import measure\nimport sys\na = measure(lambda: %s)\n"
    script += "b = measure(lambda: None)\nc = measure(lambda: %s)"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script % ("1.5", "0")})
    folder.write({"bench.py": script % ("None", "sys.absent")})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert cases["bench.a"]["answer_text"] == "the call returned result, and now returns nothing"
    assert cases["bench.b"]["answer"] == "unknown"
    assert " bench.py:5 in <lambda>" in output


def test_a_case_that_the_same_script_loses_is_a_failure(folder):
    script = "import kern\nfrom crucible_timer import measure\nif kern.OK: measure(kern.run)"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script, "kern.py": KERN % "0\nOK = True"})
    folder.write(
        {"kern.py": KERN % "0\nOK = False", "bench.py": f"'A docstring.'\n\n{script}  # x"}
    )
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert [case["reason"] for case in cases.values()] == ["stopped_running"]


def test_calls_that_only_their_order_tells_apart_are_not_paired_with_others(folder):
    script = "from stated import spend\nfrom crucible_timer import measure\n"
    script += "other = measure(lambda: spend(1))\n%smeasure(lambda: spend(%d))"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": script % ("", 2)})
    folder.write({"bench.py": script % ("measure(lambda: spend(1))\n", 9)})
    output, _, cases = run_json(folder, "check", "--script", "bench.py", status=2)
    assert verdicts(cases) == {
        "bench.other": "inconclusive",
        "bench.spend": "failed",
        "bench.spend.2": "failed",
    }
    assert "the calls named bench.spend cannot be paired" in output


def test_a_test_that_now_skips_fails_unless_its_own_file_was_edited(folder, one_plugin):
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
    folder.configure(crucible={"timers": ["a.own", "a.typo"], "samples": 3, "max_rounds": 8})
    folder.commit(files={"a.py": "def own(f): f()\nown(lambda: abs(1))", "b.py": ""})
    output = folder.crucible("check", "--script", "a.py", "--script", "b.py", status=3)
    assert "b.py has no case" in output
    assert 'a.typo is listed in "timers"' in output and "a.own" not in output


def test_what_cannot_be_measured_says_why(folder):
    crash = "import os\nfrom crucible_timer import measure\nmeasure(lambda: abs(1))\nos._exit(7)"
    folder.commit(files={"plain.py": "print('no helper')", "crash.py": crash})
    output = folder.crucible("check", "--script", "plain.py", status=3)
    assert "do_bench" in output and "--timer" in output and "| no helper" in output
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


def test_pytest_benchmarks_are_cases_and_their_assertions_count(folder, log, one_plugin):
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


EDITED = """
import numpy, kern
from crucible_timer import measure
from stated import spend
def own_kernel(x):
    spend(%(own)s)
x = numpy.ones(%(rows)s)
took = measure(lambda: [own_kernel(x), spend(%(extra)s), kern.run(x)])
"""
USUAL = {"own": 1, "rows": 8, "extra": 1}
PER_ROW = "from stated import spend\nrun = lambda x: spend(len(x) * %s) or x + %s"


@pytest.mark.parametrize(
    ("edit", "kernel", "reason", "ratio", "status"),
    [
        pytest.param({"rows": 1}, (3, 0), "intervals_separate", 2.6, 1, id="shrunk, and slower"),
        pytest.param({"rows": 1}, (1.001, 1), "within_margin", 1, 1, id="shrunk, and wrong"),
        pytest.param({"rows": 1}, (0.5, 0), "intervals_separate", 0.6, 0, id="shrunk, and faster"),
        pytest.param({"rows": 1}, (1, 0), "only_benchmark_edited", None, 0, id="only shrunk"),
        pytest.param({"extra": 0}, (1, 0), "only_benchmark_edited", None, 0, id="times less"),
        pytest.param({"own": 0}, (1, 0), "intervals_separate", 0.9, 0, id="its own kernel gains"),
        pytest.param({"own": 2, "rows": 1}, (1, 0), "inputs_changed", None, 3, id="cannot tell"),
    ],
)
def test_an_edited_script_gains_only_what_the_bases_would(
    folder, edit, kernel, reason, ratio, status
):
    folder.configure(crucible={"samples": 3})
    folder.commit(files={"bench.py": EDITED % USUAL, "kern.py": PER_ROW % (1, 0)})
    folder.write({"bench.py": EDITED % (USUAL | edit), "kern.py": PER_ROW % kernel})
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=status)
    (case,) = cases.values()
    assert (case["reason"], case["ratio"]) == (reason, ratio and pytest.approx(ratio, rel=0.01))


def test_a_script_may_be_a_module_with_relative_imports(folder):
    script = "from crucible_timer import measure\nfrom .sizes import MS\nfrom stated import spend\n"
    script += "import sys\nassert (__name__, sys.argv[1:]) == ('__main__', ['-x'])\n"
    script += "took = measure(lambda: spend(MS))"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"perf/__init__.py": "", "perf/sizes.py": "MS = 1", "perf/run.py": script})
    folder.write({"perf/sizes.py": "MS = 2"})
    _, _, cases = run_json(folder, "check", "--script", "-m perf.run -x")
    assert cases["perf.run[-x].took"]["ratio"] == pytest.approx(2, rel=0.01)
    assert "module's name" in folder.crucible("check", "--script", "-m perf/run", status=2)


def test_pytest_runs_in_our_worker_and_is_not_timed_out(folder, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio -n 2")
    test = "import pytest, time\n@pytest.mark.timeout(0.01)\ndef test_it(benchmark):\n"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"test_a.py": test + "    benchmark(time.sleep, 0.02)\n"})
    _, _, cases = run_json(folder, "check", "--pytest", "test_a.py")
    assert cases["test_a.test_it"]["head"]["status"] == "ok"


def test_a_script_that_the_head_takes_out_of_the_config_is_not_passed_over(folder):
    script = "import stated, crucible_timer\ncrucible_timer.measure(lambda: stated.spend(1))"
    folder.configure(crucible=FEW_ROUNDS | {"scripts": ["a.py", "b.py"], "fail_on": ["all"]})
    folder.commit(files={"a.py": script, "b.py": script})
    folder.configure(crucible={"samples": 3, "scripts": ["a.py"]})
    output, _, cases = run_json(folder, "check", status=3)
    assert cases["b.py"]["reason"] == "gone" and "the base's config lists it" in output
