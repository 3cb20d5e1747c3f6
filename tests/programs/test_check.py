"""`check --command`, through real shells and Pythons, with a CUPTI that is told each time."""

import sys

import pytest

from tests.workflows.suites import run_json

MODEL = """from gpu import copy, launch, synchronize

def step():
    launch("matmul", 1000)
    launch("norm", {norm}, threads={threads})
    launch("attention", 500)
    {activation}
    launch("project", 500)
    copy(1024, 2000)
    {extra}
    launch("tiny", {tiny})
"""
BASE = {"norm": 20, "threads": 256, "extra": "pass", "tiny": 1}
BASE |= {"activation": 'launch("silu", 30); launch("mul", 30)'}
TRAIN = "import model\nfor _ in range(5):\n    model.step()\n"
BRIEF = {"max_rounds": 8}  # the whole time is real and noisy, so its verdict is not waited for


def by_kernel(cases):
    return {name.partition("::")[2]: case for name, case in cases.items()}


def test_each_kernel_is_judged_and_traced_to_its_line(folder, on_fake_gpu):
    folder.commit(files={"model.py": MODEL.format(**BASE), "train.py": TRAIN})
    head = {"norm": 23, "threads": 64, "activation": 'launch("swiglu", 35)', "tiny": 2}
    head |= {"extra": "copy(2**25, 16000); synchronize()"}
    folder.write({"model.py": MODEL.format(**head)})
    command = f"true && {on_fake_gpu} {sys.executable} {folder.root}/train.py | cat"
    output, _, cases = run_json(folder, "check", "--command", command, status=1)
    cases = by_kernel(cases)
    whole = cases.pop("")
    assert {name: case["verdict"] for name, case in cases.items()} == {
        **dict.fromkeys(["matmul", "attention", "project", "tiny", "copy on the GPU"], "same"),
        **{"norm": "slower", "swiglu": "faster"},
        "copy on the GPU([launches that came or went])": "slower",
    }
    assert cases["norm"]["ratio"] == pytest.approx(1.15, rel=0.01)
    assert cases["swiglu"]["ratio"] == pytest.approx(35 / 60, rel=0.01)
    assert "norm is launched with 64 threads a block, not 256 (model.py:5)" in output
    assert "new copy of 32 MiB on the GPU (model.py:10)" in output
    assert "1.10% of the program's GPU time" in output and "in place" in output
    assert whole["costs"]["kernel_time"]["base"] == pytest.approx(5 * 2083e-6, rel=0.01)
    assert (whole["costs"]["syncs"]["base"], whole["costs"]["syncs"]["head"]) == (0, 5)


def test_a_head_that_fails_shows_its_output(folder):
    folder.commit(files={"run.sh": "true"})
    folder.write({"run.sh": "echo no such file; exit 7"})
    command = "sh run.sh | cat; true"
    output, _, cases = run_json(folder, "check", "--command", command, status=2)
    assert list(cases) == [command]
    assert "exits with status 7" in output and "no such file" in output


def test_a_native_program_has_only_its_whole_time(folder):
    folder.commit(files={"run.sh": "true"})
    folder.write({"run.sh": "sleep 0.3"})
    output, _, cases = run_json(folder, "check", "--command", "sh run.sh", status=1)
    assert cases["sh run.sh"]["verdict"] == "slower" and "only its whole time" in output


def test_another_python_may_not_import_the_working_tree(folder):
    folder.commit(files={"model.py": "", "train.py": "import model"})
    folder.write({"model.py": "# edited"})
    program = f"import sys; sys.path.insert(0, bytes({list(bytes(folder.root))}).decode())"
    command = f"$(echo {sys._base_executable}) -c '{program}; import model'"
    output, _, _ = run_json(folder, "check", "--command", command, status=2)
    assert "which is not this commit's" in output


def test_a_script_with_its_own_timer_is_compared_as_a_program(folder):
    # Had NumPy been imported for it, what a script sets for NumPy's threads would come too late.
    script = "import os, sys, time\n"
    script += "assert 'CRUCIBLE_RUN' not in os.environ or 'numpy' not in sys.modules\n"
    script += "began = time.perf_counter()\ntime.sleep(%s)\ntime.perf_counter() - began"
    folder.commit(
        files={"bench.py": "import kernel\n" + script % "kernel.S", "kernel.py": "S = 0.002"}
    )
    folder.configure(crucible=BRIEF)
    folder.write({"kernel.py": "S = 0.15"})
    _, _, cases = run_json(folder, "check", "--script", "bench.py", status=1)
    assert cases["bench.py::timer 1 in module"]["verdict"] == "slower"


def test_bisect_follows_a_launch_that_came(folder, on_fake_gpu):
    folder.configure(crucible=BRIEF)
    good = folder.commit(files={"model.py": MODEL.format(**BASE), "train.py": TRAIN})
    folder.commit(files={"notes.txt": ""})
    bad = folder.commit(files={"model.py": MODEL.format(**BASE | {"extra": 'launch("cast", 9)'})})
    command = f"{on_fake_gpu} python train.py"
    output = folder.crucible("bisect", good, bad, "--command", command, "-b", "::cast")
    assert "it now also runs cast" in output and "stepped over" not in output


def test_explain_lists_the_kernels(folder, on_fake_gpu):
    folder.commit(files={"model.py": MODEL.format(**BASE), "train.py": TRAIN})
    output = folder.crucible("explain", "--command", f"{on_fake_gpu} python train.py")
    assert "attention (model.py:6)" in output
