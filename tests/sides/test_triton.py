"""Real Triton, compiling for a stated GPU, in the Pythons of two sides that share its cache."""

import json
import textwrap

import pytest

KERNELS = """
import os, pathlib, triton, triton.language as tl
from triton.language.extra import libdevice
from kern import settings

FROM_FILE = tl.constexpr(int(pathlib.Path(__file__).with_name("steps.txt").read_text()))
FROM_SHELL = tl.constexpr(int(os.environ.get("STEPS", 1)))
curve = libdevice.%(curve)s

@tl.core.extern
def extern(x, _semantic=None):
    return tl.core.extern_elementwise(
        "", "", [x], {(tl.float32,): ("__nv_%(curve)sf", tl.float32)}, True, _semantic=_semantic
    )

@triton.jit
def scale(x, by: tl.constexpr = settings.STEPS):
    return x * by

@triton.jit
def through_a_module(x): tl.store(x, tl.load(x) * settings.STEPS)
@triton.jit
def from_a_file(x): tl.store(x, tl.load(x) * FROM_FILE)
@triton.jit
def from_the_shell(x): tl.store(x, tl.load(x) * FROM_SHELL)
@triton.jit
def by_default(x): tl.store(x, scale(tl.load(x)))
@triton.jit
def by_another_name(x): tl.store(x, curve(tl.load(x)))
@triton.jit
def with_an_extern(x): tl.store(x, extern(tl.load(x)))
@triton.jit
def unchanged(x): tl.store(x, tl.sum(tl.load(x + tl.arange(0, 4))) * settings.SAME)
@triton.constexpr_function
def computed(): return len(os.sep)
@triton.jit
def unchanged_with_python(x): tl.store(x, tl.load(x) + computed())

def tuned(function):
    configs = [triton.Config({"BLOCK": block}) for block in (1, 2)]
    return triton.autotune(configs, key=[], do_bench=lambda call, quantiles: [1.0] * 3)(function)

@tuned
@triton.heuristics({"STEPS": lambda given: settings.STEPS.value})
@triton.jit
def heuristic(x, STEPS: tl.constexpr, BLOCK: tl.constexpr): tl.store(x, STEPS * BLOCK)
@tuned
@triton.jit
def outside_key(x, STEPS: tl.constexpr, BLOCK: tl.constexpr): tl.store(x, STEPS * BLOCK)
@tuned
@triton.jit
def default(x, BLOCK: tl.constexpr, STEPS: tl.constexpr = %(steps)d): tl.store(x, STEPS * BLOCK)
@tuned
@triton.jit
def tuned_extern(x, BLOCK: tl.constexpr): tl.store(x, extern(tl.load(x)) * BLOCK)
@tuned
@triton.jit
def tuned_unchanged(x, BLOCK: tl.constexpr): tl.store(x, BLOCK)
@tuned
@triton.jit
def tuned_with_python(x, BLOCK: tl.constexpr): tl.store(x, BLOCK + computed())
"""
CHANGED = ["through_a_module", "from_a_file", "from_the_shell", "by_default", "by_another_name"]
CHANGED += ["with_an_extern"]
UNCHANGED = ["unchanged", "unchanged_with_python"]
RETUNED = ["heuristic", "outside_key", "default", "tuned_extern"]
TUNED_ONCE = ["tuned_unchanged", "tuned_with_python"]
WITHOUT_A_GPU = """
import json, os, types, triton
from crucible_timer.timing import tuning
from crucible_timer.timing.cuda.machine_code import code_in
triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", 80, 32),
))
compiled, tuned, codes = [], [], {}
def listen(src, cache_hit, **_): cache_hit or compiled.append(src.name)
triton.knobs.compilation.listener = listen
tuning.share_choices(lambda: tuned.append(name))
from kern import kernels, settings
print(flush=True); input()
for name in %r:
    given = {"STEPS": settings.STEPS.value} if name == "outside_key" else {}
    kernel = getattr(kernels, name).run(
        triton.MockTensor(triton.language.float32), grid=(1,), warmup=True, **given
    )
    codes[name] = code_in(kernel.asm["cubin"], name).hash
print(json.dumps({"compiled": compiled, "tuned": tuned, "codes": codes}))
"""


@pytest.fixture
def commit(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore")
    monkeypatch.setenv("CRUCIBLE_TUNING_DIR", str(tmp_path / "tuning"))

    def commit(steps, curve):
        settings = f"STEPS, SAME = tl.constexpr({steps}), tl.constexpr(7)"
        files = {
            "kern/settings.py": f"import triton.language as tl\n{settings}",
            "kern/steps.txt": str(steps),
            "kern/kernels.py": "\n" * steps + KERNELS % {"steps": steps, "curve": curve},
        }
        return project.commit(files=files)

    return commit


def run_together(project, commits, names):
    workers = [project.begin(one, WITHOUT_A_GPU % names) for one in commits]
    for worker in workers:
        assert (line := worker.stdout.readline()) == "\n", line + worker.stdout.read()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    outputs = [worker.communicate(timeout=120)[0] for worker in workers]
    assert all(output.startswith("{") for output in outputs), "\n".join(outputs)
    return list(map(json.loads, outputs))


def test_sides_share_a_binary_and_a_choice_only_if_their_kernel_is_one(
    project, commit, monkeypatch
):
    old, new, names = commit(2, "sin"), commit(3, "cos"), CHANGED + UNCHANGED + RETUNED + TUNED_ONCE
    (base,) = run_together(project, [old], names)
    monkeypatch.setenv("STEPS", "3")
    (head,) = run_together(project, [new], names)
    same = [name for name in names if base["codes"][name] == head["codes"][name]]
    assert same == UNCHANGED + TUNED_ONCE
    assert list(dict.fromkeys(head["compiled"])) == CHANGED + RETUNED
    assert base["tuned"] == RETUNED + TUNED_ONCE and head["tuned"] == RETUNED


def test_workers_that_start_together_compile_each_kernel_once(project, commit):
    commits = commit(2, "sin"), commit(3, "cos")
    base, head = run_together(project, commits, ["unchanged", "tuned_unchanged"])
    assert sorted(base["compiled"] + head["compiled"]) == ["tuned_unchanged"] * 2 + ["unchanged"]


def test_an_old_triton_is_refused_by_name(project, commit):
    code = """
        import triton
        triton.__version__ = "3.1.0"
        triton.compile(None)
    """
    printed = project.printed(commit(2, "sin"), textwrap.dedent(code))
    assert printed.endswith("crucible-timer needs Triton 3.2 or later, and this is 3.1.0")
