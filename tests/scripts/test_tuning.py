"""Triton's own autotuner, around a kernel that only spends a stated time."""

from crucible_timer.engine.inductor import share_inductor_choices
from crucible_timer.model.environment import Site
from tests.scripts.folders import FEW_ROUNDS
from tests.workflows.suites import run_json

KERN = """
import random, triton
from stated import log, spend

@triton.jit
def _kernel(n, BLOCK):
    pass

def by_chance(call, quantiles):
    log("tuned")
    return [random.SystemRandom().random()] * 3

_kernel.run = lambda n, BLOCK, warmup=False, **options: warmup or spend(BLOCK)
configs = [triton.Config({"BLOCK": block}) for block in %r]
kernel = triton.autotune(configs, key=["n"], do_bench=by_chance)(_kernel)
"""
BENCHMARK = """
def time_it():
    import kern
    kern.kernel[(1,)](5)
time_it.clock = "host"
"""
SCRIPT = """
import kern
from triton.testing import do_bench
kern.kernel[(1,)](5)
tuned_ms = do_bench(lambda: kern.kernel[(1,)](5))
"""


def test_the_same_kernel_is_tuned_once_for_both_sides_and_all_rounds(folder, log):
    folder.configure(crucible=FEW_ROUNDS | {"rounds": 2})
    kern = KERN % list(range(2, 22))
    folder.commit(files={"benchmarks/__init__.py": BENCHMARK, "kern.py": kern})
    folder.write({"kern.py": "# every line has moved\n" + kern})
    _, _, cases = run_json(folder, "check")
    base, head = cases["time_it"]["base"], cases["time_it"]["head"]
    assert base["tuning"] == head["tuning"] and head["tuning"][0].startswith("_kernel: BLOCK=")
    assert log() == ["tuned"] * 20
    assert f"autotuned {head['tuning'][0]}" in folder.crucible("explain")


def test_other_candidates_are_a_cause(folder, log):
    folder.commit(files={"bench.py": SCRIPT, "kern.py": KERN % [2, 3]})
    folder.write({"kern.py": KERN % [8, 9]})
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=1)
    cause = cases["bench.tuned"]["causes"][0]
    assert cause["kind"] == "tuning" and "from other candidates (kern.py:5)" in cause["text"]
    assert log() == ["tuned"] * 4


def test_inductors_choice_for_one_source_is_the_bases(tmp_path):
    def side(name, choices):
        for file, choice in choices.items():
            (tmp_path / name / "ab").mkdir(parents=True, exist_ok=True)
            (tmp_path / name / "ab" / f"{file}.best_config").write_text(choice)
        return Site({"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / name)})

    share_inductor_choices([side("base", {"both": "1"}), side("head", {"both": "2", "own": "3"})])
    found = {path.stem: path.read_text() for path in tmp_path.glob("head/ab/*")}
    assert found == {"both": "1", "own": "3"}
