"""The names that helpers' calls get, and what the script gets back."""

import torch
import torch.utils.benchmark  # noqa: F401  (once, and not in each fork)
import triton.testing  # noqa: F401

from crucible_timer.suites.scripts.stand_ins.helpers import _as_function
from tests.scripts.folders import Calling, listed

SHARED_SITE = """
import dataclasses, os, time, torch
from triton.testing import do_bench as timed

@dataclasses.dataclass
class Config:
    shape: tuple
    dtype: torch.dtype

def in_us(f, *args, warmup=5):
    return timed(lambda: f(*args)) * 1e3

def run(config, scratch, started):
    %s
    eager_time_us = in_us(torch.add)
    times = {"fused": in_us(torch.mul)}

def each(name, fn):
    ms = timed(fn)

for number, config in enumerate([%sConfig((1, 2), torch.float16), Config((3, 4), torch.bfloat16)]):
    run(config, os.getcwd(), time.time())
each("first", lambda: 1)
for f in (torch.exp, torch.log):
    print(in_us(f))
print(timed(lambda: torch.sin(1)), timed(lambda: torch.sin(2)))
"""


def test_names_are_readable_unique_and_outlast_an_unrelated_edit(tmp_path):
    names, _, why = listed(tmp_path, SHARED_SITE % ("", ""))
    assert not why and sorted(names) == [
        "bench.call(f=exp)",
        "bench.call(f=log)",
        "bench.call(name='first')",
        "bench.run.eager(shape=(1, 2), dtype=float16)",
        "bench.run.eager(shape=(3, 4), dtype=bfloat16)",
        "bench.run.fused(shape=(1, 2), dtype=float16)",
        "bench.run.fused(shape=(3, 4), dtype=bfloat16)",
        "bench.sin",
        "bench.sin.2",
    ]
    edited = SHARED_SITE % ("new_us = in_us(torch.sub)", "Config((9,), torch.int8), ")
    assert set(names) < set(listed(tmp_path, edited)[0])


SHAPES = """
import crucible_timer, triton
from torch.utils.benchmark import Compare, Timer

def never():
    raise SystemExit("a listing calls nothing")

low, high = triton.testing.do_bench(never, quantiles=[0.2, 0.8])
one = triton.testing.do_bench(never, 25, 100, None, [0.5]) + 1
every = triton.testing.do_bench_cudagraph(never, return_mode="all")[3]
timer = Timer("f()", globals={"f": never}, label="the label", description="eager")
print(Compare([timer.blocked_autorange()]), 1 / timer.timeit(10).mean)
warm = crucible_timer.measure(never, l2="warm").median_ms
print(crucible_timer.compare(never, never).speedup)

def _autotune():
    return crucible_timer.measure(lambda: 1, samples=1)
assert "stand-in" not in str(_autotune())
"""


def test_each_helper_gives_back_its_own_shape_and_a_tuners_call_is_no_case(tmp_path):
    names, entries, why = listed(tmp_path, SHAPES)
    assert not why and names == [
        *("bench.baseline", "bench.candidate", "bench.every", "bench.low", "bench.one"),
        *("bench.the_label(description='eager')", "bench.the_label.2(description='eager')"),
        "bench.warm.warm",
    ]
    assert [entry["name"] for entry in entries if entry.get("l2") == "warm"] == ["bench.warm.warm"]


def test_tensors_of_a_loop_name_its_cases_and_those_of_a_setup_are_restored(tmp_path):
    script = """
        import os, pickle, torch
        from torch.utils.benchmark import Timer
        assert os.environ["PWD"] == os.getcwd() and __name__ == "__main__"
        def own(): pass
        assert pickle.loads(pickle.dumps(own)) is own
        for like in (torch.ones(2, 3), torch.ones(4, 3)):
            Timer("x.mul_(2)", "x = torch.kept = torch.ones(1)", label="double").timeit(1)
            assert torch.kept == 1
    """
    names = ["bench.double(like=(2, 3))", "bench.double(like=(4, 3))"]
    assert listed(tmp_path, script, listener=Calling)[::2] == (names, None)


REPORTS = """
from triton.testing import Benchmark, do_bench, perf_report

def plot(x_names, x_vals, name, **args):
    return Benchmark(x_names, x_vals, "line", ["a", "b"], ["A", "B"], name, args)

@perf_report([
    plot(["B", "H", "D"], [(b, h, 8 // h) for b in (1, 2) for h in (2, 4)], "linked"),
    plot(["M", "N"], [16], "square", mode="fwd", eps=1),
    plot(["M", "N"], [16], "square", mode="bwd", eps=1),
])
def benchmark(line, mode=None, **sizes):
    if mode == "bwd" and line == "b":
        do_bench(print)
    return do_bench(print)

def show(report, visualize):
    report.run()

show(benchmark, True)
"""


def test_a_reports_axes_become_parameters_with_no_case_that_it_lacks(tmp_path):
    names, entries, why = listed(tmp_path, REPORTS)
    assert not why and entries[0] == {
        "name": "bench.linked",
        "clock": "host",
        "param_names": ["B", "H, D", "line"],
        "params": [["1", "2"], ["2, 4", "4, 2"], ["'a'", "'b'"]],
    }
    assert set(names[8:]) == {
        "bench.square(16, 'a', mode='fwd')",
        "bench.square(16, 'b', mode='fwd')",
        "bench.square(16, 'a', mode='bwd')",
        "bench.square.call1(16, 'b', mode='bwd')",
        "bench.square.call2(16, 'b', mode='bwd')",
    }


def test_a_timer_returns_what_its_statements_leave_unread():
    timed = _as_function("y = f(x)\nz = f(y)\nw = x + 1\nx * 5", {"f": lambda x: 2 * x, "x": 1})
    assert (timed(), _as_function("y = -x", {"x": 1})()) == ((4, 2, 5), -1)
    assert _as_function("for i in range(2): y = i", {})() is None


def test_a_timers_statements_run_in_order_and_keep_their_cases_name(tmp_path):
    script = """
        from torch.utils.benchmark import Timer
        class Loud:
            def __neg__(self): heard.append("negated")
        heard = []
        Timer("f(x)\\n-x", globals={"f": heard.append, "x": Loud()}).timeit(1)
        assert heard[1::2] == ["negated"] * 2
        Timer("f(1)  # a comment", globals={"f": abs}).timeit(1)
    """
    assert listed(tmp_path, script, listener=Calling)[::2] == (["bench.exec", "bench.f"], None)
