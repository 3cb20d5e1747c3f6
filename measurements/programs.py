"""Trials of `check --command` on a GPU, smallest first.

python -m measurements.programs [PART...] [--liger BUNDLE] [--checks N]

  smoke      reads CUPTI in this process, and holds its times against CUDA events
  graph      a replayed graph with a planted fault
  compile    a torch.compile model with a planted fault
  cudnn      convolutions that cuDNN tunes in each run, against themselves
  tests      Liger-Kernel's own tests of RMSNorm, with a planted fault
  faults     a Llama that trains with Liger-Kernel: five planted faults, and the check's own time
  identical  the same training run against itself

Each check's verdicts and runs go to $OUT.
"""

import argparse
import faulthandler
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from crucible_timer.git import git
from crucible_timer.model.program import ProgramRun, Variant

_OUT = Path(os.environ.get("OUT") or tempfile.mkdtemp()).absolute()
_OPS = "src/liger_kernel/ops"

_KERNELS = """import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 1024)], key=["n"])
@triton.jit
def relax(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at)
    for _ in range(64):
        value = tl.sin(value)
    tl.store(out + at, value)

def step(x, weight):
    out = torch.empty_like(x)
    relax[lambda meta: (x.numel() // meta["BLOCK"],)](x, out, x.numel())
    return (out @ weight).relu().clone()
"""
_GRAPH = """import torch
from kernels import step

x, weight = torch.randn(2, 2048, 2048, device="cuda")
step(x, weight)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    out = step(x, weight)
for _ in range(50):
    graph.replay()
print(out.sum().item())
"""
_LAYER = """import torch

def layer(x, weight):
    return torch.softmax(torch.nn.functional.gelu(x @ weight) + x, -1)
"""
_COMPILED = """import torch
from kernels import layer

x, weight = torch.randn(2, 4096, 4096, device="cuda", dtype=torch.bfloat16)
compiled = torch.compile(layer)
for _ in range(50):
    out = compiled(x, weight)
print(out.sum().item())
"""
_CONVOLUTIONS = """import torch

torch.backends.cudnn.benchmark = True
layers = [torch.nn.Conv2d(64 << n, 128 << n, 3, stride=2, padding=1) for n in range(3)]
model, images = torch.nn.Sequential(*layers).cuda(), torch.randn(64, 64, 128, 128, device="cuda")
for _ in range(20):
    model(images).sum().backward()
print(layers[0].bias.grad.sum().item())
"""
# Without the optional packages, whose imports would be most of the run and flatter the check.
_TRAIN = """import sys
optional = "peft accelerate sklearn scipy pandas torchvision torchaudio PIL cv2"
sys.modules.update(dict.fromkeys(optional.split()))
import torch
from transformers import LlamaConfig, LlamaModel
from liger_kernel.transformers import LigerFusedLinearCrossEntropyLoss, apply_liger_kernel_to_llama

apply_liger_kernel_to_llama(fused_linear_cross_entropy=False)
config = LlamaConfig(vocab_size=32000, hidden_size=2048, intermediate_size=5632,
                     num_hidden_layers=4, num_attention_heads=16, use_cache=False)
with torch.device("cuda"):
    model = LlamaModel(config).bfloat16()
    head = torch.nn.Linear(2048, 32000, bias=False).bfloat16()
    tokens = torch.randint(32000, (4, 2048))
optimizer = torch.optim.AdamW([*model.parameters(), *head.parameters()], lr=1e-4, fused=True)
for _ in range(6):
    hidden = model(tokens).last_hidden_state
    loss = LigerFusedLinearCrossEntropyLoss()(head.weight, hidden.flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
"""
_NORM_GRID = "    grid = (sm_count,)\n"
_SWIGLU = "    with device_context(a.device):\n        _swiglu_forward_kernel[(n_rows,)]("
_CLONE = "q = q.contiguous().clone()"
# The case, the file, the edit, and the text of the line at which it is to be found.
_FAULTS = (
    (
        *("_rms_norm_backward_kernel", "rms_norm.py", _NORM_GRID),
        *(f"{_NORM_GRID}    num_warps = 2\n", " _rms_norm_backward_kernel[grid]("),
    ),
    (
        *("_swiglu_forward_kernel", "swiglu.py", _SWIGLU),
        *(f"    num_warps = 1\n{_SWIGLU}", "_swiglu_forward_kernel[(n_rows,)]("),
    ),
    (
        *("_swiglu_backward_kernel", "swiglu.py", "tl.sigmoid(a_row)"),
        *("tl.sigmoid(a_row.to(tl.float64)).to(tl.float32)", "_swiglu_backward_kernel[(n_rows,)]("),
    ),
    (
        *("liger_cross_entropy_kernel", "fused_linear_cross_entropy.py"),
        *("num_warps=32 if not is_hip() else 16", "num_warps=2", "liger_cross_entropy_kernel["),
    ),
    ("copy on the GPU", "rope.py", "    q = q.contiguous()", f"    {_CLONE}", _CLONE),
)
# The command line, which also keeps every run of the program for a replay.
_KEEPING_RUNS = """import pickle, runpy, sys
from crucible_timer.engine.programs.program_runs import ProgramRuns
kept, take = sys.argv.pop(1), ProgramRuns.take
def take_and_keep(self, *arguments):
    try:
        return take(self, *arguments)
    finally:
        with open(kept, "wb") as file:
            pickle.dump((self._surveys, self._rounds), file)
        print("runs, in seconds:", [[round(r.wall_s, 1) for r in side] for side in self._rounds],
              "surveys:", [(round(r.wall_s, 1), r.gaps) for r in self._surveys.values()])
ProgramRuns.take = take_and_keep
runpy.run_module("crucible_timer", run_name="__main__")
"""


def smoke(folder: Path) -> None:
    import torch

    from crucible_timer.timing.cuda.launch_log import LaunchLog

    raw: list[tuple[int, int, Variant]] = []

    class Telling(LaunchLog):
        def _sum_up(self, launches: list[tuple[int, int, Variant]]) -> None:
            raw.extend(launches)
            super()._sum_up(launches)

        def _variants_of(self, call: Any) -> Iterator[Variant]:
            try:
                yield from super()._variants_of(call)
            except Exception:
                traceback.print_exc()

    faulthandler.dump_traceback_later(40, exit=True)
    (folder / "kernels.py").write_text(_KERNELS)
    (folder / "replay.py").write_text(_GRAPH)
    sys.path.insert(0, str(folder))
    log = Telling(run := ProgramRun(), surveys=True)
    x, weight = torch.randn(2, 2048, 2048, device="cuda")
    with log.paused():
        __import__("kernels").step(x, weight)
    __import__("replay")
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
    events[0].record()
    torch.cuda._sleep(20_000_000)
    events[1].record()
    began = time.perf_counter()
    for _ in range(25_000):  # more than one buffer holds
        x[0].neg_()
    took_s = time.perf_counter() - began
    log.close()
    faulthandler.cancel_dump_traceback_later()
    (_OUT / "smoke.pickle").write_bytes(pickle.dumps((raw, run)))
    for variant, count in run.launches.items():
        kernel = run.kernels.get(variant)
        lines = {where: n for (one, where), n in run.lines.items() if one == variant.as_called}
        print(count, f"{run.nanoseconds[variant] / count / 1e3:.1f} µs", *variant, lines, end=" ")
        print(kernel and (kernel.code, kernel.registers, len(kernel.arguments)))
    counts = {one.name: count for one, count in run.launches.items()}
    slept_ms = sum(ns for one, ns in run.nanoseconds.items() if "spin" in one.name) / 1e6
    print(f"relax: {counts.get('relax')} launches of 51; the most of any: {max(counts.values())}")
    print(f"sleep: {slept_ms:.2f} ms, and by events {events[0].elapsed_time(events[1]):.2f} ms")
    print(f"a surveyed launch takes {took_s / 25_000 * 1e6:.0f} µs; gaps: {run.gaps}")


def graph(folder: Path) -> None:
    _commit(folder, {"kernels.py": _KERNELS, "run.py": _GRAPH})
    _commit(folder, {"kernels.py": _KERNELS.replace("range(64)", "range(80)")})
    cases = _check("graph", folder, "HEAD~", "python run.py", 90)
    _report(cases, "relax", "kernels.py:14")


def compiled(folder: Path) -> None:
    _commit(folder, {"kernels.py": _LAYER, "run.py": _COMPILED})
    _commit(folder, {"kernels.py": _LAYER.replace("+ x, -1)", "+ x.double().sin(), -1)")})
    cases = _check("compile", folder, "HEAD~", "python run.py", 180)
    _report(cases, "triton_", "kernels.py")


def cudnn(folder: Path) -> None:
    _commit(folder, {"run.py": _CONVOLUTIONS})
    _commit(folder, {"run.py": f"{_CONVOLUTIONS}# The same code.\n"})
    _list_findings(_check("cudnn", folder, "HEAD~", "python run.py", 120))


def tests(folder: Path) -> None:
    _clone_liger(folder)
    _plant(folder, "rms_norm.py", _NORM_GRID, f"{_NORM_GRID}    num_warps = 32\n")
    chosen = "test_correctness and not functional and 512 and Llama"
    command = f"python -m pytest -q -o addopts= test/transformers/test_rms_norm.py -k '{chosen}'"
    _report(_check("tests", folder, "HEAD~", command, 240), "_rms_norm_backward", "rms_norm.py")


def faults(folder: Path) -> None:
    _clone_liger(folder)
    base = git(folder, "rev-parse", "HEAD")
    plain_s = _plain_run_s(folder)
    for _, file, old, new, _ in _FAULTS:
        _plant(folder, file, old, new)
    plain_s += _plain_run_s(folder)
    print(f"the program, once on each commit: {plain_s:.1f} s", flush=True)
    began = time.perf_counter()
    cases = _check("faults", folder, base, "python train.py", 300)
    print(f"the check takes {(time.perf_counter() - began) / plain_s:.1f} times as long")
    for kernel, file, _, _, text in _FAULTS:
        lines = (folder / _OPS / file).read_text().splitlines()
        number = next(n for n, line in enumerate(lines, start=1) if text in line)
        _report(cases, kernel, f"{file}:{number}")


def identical(folder: Path) -> None:
    _clone_liger(folder)
    _commit(folder, {"train.py": f"{_TRAIN}# The same code.\n"})
    for number in range(_options.checks):
        _list_findings(_check(f"identical-{number}", folder, "HEAD~", "python train.py", 200))


def _list_findings(cases: list[dict[str, Any]]) -> None:
    changed = [one["name"] for one in cases if one["verdict"] in ("slower", "faster")]
    changed += [
        name
        for one in cases
        for name, cost in one.get("costs", {}).items()
        if cost["verdict"] in ("worse", "better")
    ]
    print(f"{len(cases)} cases, findings: {changed}", flush=True)


def _clone_liger(folder: Path) -> None:
    git(folder, "clone", "--quiet", "--branch=main", str(_options.liger.absolute()), ".")
    _commit(folder, {"train.py": _TRAIN})


def _commit(folder: Path, files: Mapping[str, str]) -> None:
    git(folder, "init", "--quiet")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", *files)
    git(folder, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "A step")


def _plant(folder: Path, file: str, old: str, new: str) -> None:
    text = (folder / _OPS / file).read_text()
    assert old in text, f"{file} has no {old!r}"
    _commit(folder, {f"{_OPS}/{file}": text.replace(old, new, 1)})


def _plain_run_s(folder: Path) -> float:
    """With warm caches."""
    for _ in range(2):
        began, environ = time.perf_counter(), os.environ | {"PYTHONPATH": str(folder / "src")}
        command = [sys.executable, "train.py"]
        subprocess.run(
            command, cwd=folder, env=environ, check=True, stdout=subprocess.DEVNULL, timeout=90
        )
    return time.perf_counter() - began


def _check(
    name: str, folder: Path, base: str, command: str, timeout_s: float
) -> list[dict[str, Any]]:
    file, began = _OUT / f"{name}.json", time.perf_counter()
    words = [sys.executable, "-uPc", _KEEPING_RUNS, str(file.with_suffix(".pickle"))]
    words += ["check", base, "HEAD", "--command", command, "--json", str(file)]
    done = subprocess.run(words, cwd=folder, timeout=timeout_s)
    print(f"{name}: exit {done.returncode} after {time.perf_counter() - began:.1f} s", flush=True)
    return json.loads(file.read_text())["cases"]


def _report(cases: list[dict[str, Any]], kernel: str, where: str) -> None:
    slower = [one for one in cases if f"::{kernel}" in one["name"] and one["verdict"] == "slower"]
    places = [cause["where"] for one in slower for cause in one["causes"][:1]]
    verdict = "found" if any(where in place for place in places) else "MISSED"
    print(f"{verdict}: {kernel} at {where}: ratios {[one['ratio'] for one in slower]}, {places}")


_PARTS: dict[str, Callable[[Path], None]] = {
    **{"smoke": smoke, "graph": graph, "compile": compiled, "cudnn": cudnn},
    **{"tests": tests, "faults": faults, "identical": identical},
}
_options = argparse.Namespace()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(_PARTS))
    parser.add_argument("--liger", type=Path, default=Path(".kit/liger.bundle"))
    parser.add_argument("--checks", type=int, default=10)
    parser.parse_args(namespace=_options)
    for part in _options.parts:
        print(f"\n== {part}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _PARTS[part](Path(scratch).resolve())
            except Exception:
                traceback.print_exc()
        sys.stdout.flush()
