"""One run of a suite that uses every convention, and misbehaves in every way."""

import re
from collections import Counter
from types import SimpleNamespace

import pytest

from crucible_timer.model.result import Status
from tests.hangs import HANG
from tests.projects import Project

SUITE = """
import ctypes, functools, os, subprocess, sys, time
from asv_runner.benchmarks.mark import SkipNotImplemented, skip_for_params

ON_THE_GPU = "cuda"  # named apart, or the server imports torch, and each fork takes far longer

def note(event):
    with open(os.environ["EVENTS"], "a") as file:
        print(event, os.getpid(), file=file)

class _Base:
    clock = "host"
    number = 1
    def time_it(self, loops):
        return 1e-3

class Good(_Base):
    flops = 5
    def setup(self): note("setup")
    def teardown(self): note("teardown")
    def check(self): note("check")
    def bytes_moved(self): return 64

class Raises(_Base):
    def setup(self):
        note("raises")
        raise ValueError("bad <shape>")

class Crashes(_Base):
    def time_it(self):
        note("crashes")
        ctypes.string_at(0)

class Exits(_Base):
    def time_it(self): os._exit(0)

class Hangs(_Base):
    timeout = 0.3
    def time_it(self):
        note("hangs")
        time.sleep(1000)

class FailsLater(_Base):
    def setup(self):
        note("later")
        if open(os.environ["EVENTS"]).read().count("later") >= 3:
            raise RuntimeError("third time")

class WrongAnswer(_Base):
    def time_it(self): self.answer = 5
    def check(self): assert self.answer == 4, "2 + 2"

class SaysNo(_Base):
    def check(self): return False

class SkipsInSetup(_Base):
    def setup(self): raise NotImplementedError("needs fp8")
    def teardown(self): self.never_set

class SkipsInCall(_Base):
    def time_it(self): raise SkipNotImplemented("not today")

class NotImplementedInCall(_Base):
    def time_it(self): raise NotImplementedError("no such operator")

class SkipsParams(_Base):
    params = [1, 2]
    @skip_for_params([(2,)])
    def time_it(self, n, loops): return 1e-3

class Cached(_Base):
    params = [2, 3]
    def setup_cache(self):
        note("cache")
        open("made", "w").close()
        return 1e-3
    def time_it(self, loops, cache, n):
        assert os.path.exists("made")
        return cache * n

class BrokenCache(_Base):
    def setup_cache(self): raise OSError("no data")

class Isolated(_Base):
    isolate = True
    def setup(self): note("isolated")

class SetsGlobal(_Base):
    params = [1, 2, 3]
    def setup(self, n):
        assert "LEAK" not in os.environ
        os.environ["LEAK"] = "1"
    def time_it(self, n, loops): return 1e-3

class Copies:
    clock = "host"
    copies = 3
    samples = 30
    rounds = 1
    number = 1
    def setup(self): self.calls = 0
    def time_it(self): self.calls += 1
    def teardown(self): note("copy-used" if self.calls >= 10 else "copy-idle")

class NeedsAllTheMemory(_Base):
    def setup(self):
        if getattr(sys, "memory_kept", False):
            raise MemoryError()

class KeepsMemory(_Base):
    params = list(range(6))
    def setup(self, n): sys.memory_kept = True
    def time_it(self, n, loops): return 1e-3

class SharesItsCache(_Base):
    def setup_cache(self): return 1
    def time_a_on_the_gpu(self, cache): pass
    time_a_on_the_gpu.clock = ON_THE_GPU
    def time_it(self, cache): pass

class OddParams(_Base):
    params = [functools.partial(function) for function in (note, lambda: 0, lambda: 1)]
    def time_it(self, function): pass

class Misspelt(_Base):
    sampels = 3
    block = 128
    def chek(self): return False

class Stock:
    clock = 1500
    def track_parent(self): return int("crucible_timer" in sys.modules)
    def time_wall(self): pass
    time_wall.rounds = 1
    time_wall.repeat = 2

class OptsOut(_Base):
    clock = None
    rounds = 1
    def time_it(self): pass
"""
SETS_ON_IMPORT = """
import os
os.environ["FROM_IMPORT"] = "1"
clock = "host"
params = [1, 2]
def time_sees_it(n):
    assert os.environ["FROM_IMPORT"]
"""
SEES_NOTHING = """
import os
clock = "host"
params = [1, 2]
def time_clean(n):
    assert "FROM_IMPORT" not in os.environ
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conventions")
    project = Project(folder / "repo", SUITE, crucible={"rounds": 4, "samples": 3})
    files = {"benchmarks/sets.py": SETS_ON_IMPORT, "benchmarks/clean.py": SEES_NOTHING}
    commit = project.commit(1e-3, files)
    environ = {"EVENTS": str(folder / "events"), "CUDA_VISIBLE_DEVICES": ""}
    output = project.asv("run", environ=environ, status=2)
    events = [line.split() for line in (folder / "events").read_text().splitlines()]
    cases = project.cases(commit)
    return SimpleNamespace(
        output=output,
        cases=cases,
        case=lambda name, params="": cases[f"bench.{name}.time_it{params}"],
        counts=Counter(event for event, _ in events),
        pids=lambda wanted: [pid for event, pid in events if event == wanted],
        events=events,
    )


def test_a_good_case_gets_every_round_in_a_fresh_process(run):
    assert list(run.case("Good").rounds) == pytest.approx([1e-3] * 4)
    assert len(set(run.pids("setup"))) == run.counts["teardown"] == 5  # and one for `check`
    assert run.counts["check"] == 2
    assert (run.case("Good").facts.bytes_moved, run.case("Good").facts.flops) == (64, 5)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("Raises", "ValueError: bad <shape>"),
        ("Crashes", "crashed: SIGSEGV"),
        ("Exits", "crashed: the process exited with status 0"),
        ("Hangs", "timed out after 0.3 s"),
        ("FailsLater", "RuntimeError: third time"),
        ("WrongAnswer", "wrong answer: check raised AssertionError: 2 + 2"),
        ("SaysNo", "wrong answer: check returned False"),
        ("NotImplementedInCall", "NotImplementedError: no such operator"),
        ("BrokenCache", "setup_cache raised OSError: no data"),
    ],
)
def test_a_failure_is_stored_and_shown_with_its_reason(run, name, why):
    assert (run.case(name).status, run.case(name).value) == (Status.FAILED, None)
    assert run.case(name).facts.why.startswith(why)
    assert f"failed: {why}" in run.output


def test_a_failure_is_tried_again_once_at_most(run):
    assert {run.counts[event] for event in ("raises", "crashes")} <= {1, 2}
    assert run.counts["hangs"] <= 2  # on a busy machine it may time out before it hangs
    assert 3 <= run.counts["later"] <= 2 * 5  # a survey and four rounds set up side by side


def test_a_crash_says_where(run):
    assert "in time_it" in run.case("Crashes").facts.why


@pytest.mark.parametrize(
    ("name", "params", "why"),
    [
        ("SkipsInSetup", "", "needs fp8"),
        ("SkipsInCall", "", "not today"),
        ("SkipsParams", "(2)", "these parameters are listed in skip_params"),
    ],
)
def test_asv_s_ways_to_skip(run, name, params, why):
    assert run.case(name, params).status is Status.SKIPPED
    assert run.case(name, params).facts.why == why


def test_setup_cache_runs_once_and_its_value_and_files_reach_the_cases(run):
    assert run.counts["cache"] == 1
    assert run.case("Cached", "(3)").value == pytest.approx(3e-3)


def test_a_skip_for_want_of_a_gpu_does_not_spread_through_a_shared_cache(run):
    assert run.cases["bench.SharesItsCache.time_a_on_the_gpu"].status is Status.SKIPPED
    assert run.case("SharesItsCache").status is Status.OK


def test_params_with_addresses_in_their_reprs_get_stable_names(run):
    odd = {name: case.status for name, case in run.cases.items() if "OddParams" in name}
    assert list(odd.values()) == [Status.OK] * 3
    assert not any("0x" in name for name in odd)


def test_a_near_miss_of_an_attribute_s_name_draws_a_warning(run):
    warned = re.findall(
        r"`(\w+)` has no meaning to crucible-timer; did you mean `(\w+)`", run.output
    )
    assert sorted(warned) == [("chek", "check"), ("sampels", "samples")]


def test_a_module_that_does_not_import_is_named_in_a_few_lines(tmp_path):
    project = Project(tmp_path, "import no_such_module")
    project.commit(1)
    output = project.asv("run", status=1)
    assert "cannot be imported: ModuleNotFoundError: No module named 'no_such_module'" in output
    assert "bench.py:1 in <module>" in output
    assert "Traceback" not in output


def test_each_case_starts_in_an_empty_folder_at_its_workers_one_path(tmp_path):
    suite = """
        import os

        class Litters:
            clock = "host"
            number = 1
            rounds = 3
            params = ["returns", "crashes", "removes its folder"]
            def setup(self, how):
                with open(os.environ["EVENTS"], "a") as file:
                    print(os.getcwd(), os.listdir(), file=file)
                os.mkdir("litter")
                if how == "crashes":
                    os._exit(1)
                if how == "removes its folder":
                    os.removedirs(os.path.abspath("litter"))
            def time_it(self, how, loops):
                return 1e-3
    """
    project = Project(tmp_path / "repo", suite)
    project.commit(1.0)
    project.asv("run", "HEAD^!", status=2, environ={"EVENTS": str(tmp_path / "events")})
    starts = (tmp_path / "events").read_text().splitlines()
    assert len(starts) > len(set(starts)) == 4  # the workers of a pass
    assert all(start.endswith(" []") for start in starts)


def test_find_takes_a_hang_for_the_slowest_result(tmp_path):
    suite = f"""
        clock, number = "host", 1
        def time_it(loops):
            import kern
            return kern.SECONDS or {HANG}
    """
    plugins = [".crucible_timer.asv_plugin", ".impatient"]
    project = Project(tmp_path, suite, plugins=plugins, crucible={"rounds": 1})
    project.write({"impatient.py": "import tests.hangs; tests.hangs.hangs_time_out.start()"})
    commits = [project.commit(seconds) for seconds in (1e-3, 1e-3, 0)]
    assert f"found: {commits[2][:8]}" in project.asv("find", "main", "time_it")


def test_an_isolated_case_shares_its_process_with_nobody(run):
    assert len(set(run.pids("isolated"))) == 5  # with the survey
    assert {event for event, pid in run.events if pid in run.pids("isolated")} == {"isolated"}


def test_settings_do_not_reach_other_cases(run):
    leaky = ("bench.SetsGlobal", "sets.", "clean.", "bench.NeedsAllTheMemory")
    cases = [case for name, case in run.cases.items() if name.startswith(leaky)]
    assert [len(case.rounds) for case in cases] == [4] * 8


def test_calls_rotate_through_the_copies(run):
    # The surveyor, which may tear down last, calls only the first copy.
    (timing_worker,) = set(run.pids("copy-used")) - set(run.pids("copy-idle"))
    assert run.pids("copy-used").count(timing_worker) == 3


def test_benchmarks_without_a_clock_are_left_to_asv(run):
    assert run.cases["bench.Stock.track_parent"].value == 0
    for case in (run.cases["bench.Stock.time_wall"], run.case("OptsOut")):
        assert (case.status, case.facts, list(case.rounds)) == (Status.OK, None, [])


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        (
            "clock = 'cdua'",
            "clock is 'cdua', but must be one of 'cuda', 'cupti', 'first_call', 'host', 'auto'",
        ),
        ("clock = 'host'; copies = 2", "copies needs a class"),
        ("clock = 'host'; baseline = {'n': 3}", "baseline's n is 3, but must be one of 1, 2"),
    ],
)
def test_a_misspelt_attribute_is_an_error_that_lists_the_choices(tmp_path, attribute, message):
    project = Project(
        tmp_path, f"{attribute}\nparams = [1, 2]\nparam_names = ['n']\ndef time_it(n): pass"
    )
    project.commit(1)
    output = project.asv("run", status=1)
    assert f"bench.time_it: {message}" in output
    assert "Traceback" not in output


def test_without_a_gpu_auto_is_cpu_timing_and_cuda_is_skipped(tmp_path):
    suite = """
        def time_default(): pass
        def time_cuda(): pass
        time_cuda.clock = "cuda"
    """
    project = Project(tmp_path, suite, crucible={"clock": "auto", "rounds": 2})
    commit = project.commit(1)
    assert "CPU timing" in project.asv("run", environ={"CUDA_VISIBLE_DEVICES": ""})
    assert "CPU timing" in project.asv("show", commit)
    cases = project.cases(commit)
    assert cases["bench.time_default"].facts.sampling.cpu_timing
    assert cases["bench.time_cuda"].status is Status.SKIPPED
    assert "needs a GPU" in cases["bench.time_cuda"].facts.why
