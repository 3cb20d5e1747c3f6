"""Checks of public projects' own scripts: their speed, and whether they judge answers rightly.

python -m measurements.public_projects BUNDLES speed [liger fla tutorials ao] [--no-plain]
python -m measurements.public_projects BUNDLES rewrites [COMMIT ...]
python -m measurements.public_projects BUNDLES broken
python -m measurements.public_projects BUNDLES kernel

BUNDLES is a folder of git bundles, one for each name, in which the tag x<hash> marks the commit
that has that hash in Liger-Kernel, flash-linear-attention, torchao or
evintunador/triton_docs_tutorials.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crucible_timer.config import PLUGIN
from crucible_timer.git import git
from measurements.planted_repo import check
from measurements.workload_repo import add_commit

_LIGER, _FLA = "benchmark/scripts/benchmark_{}.py", "benchmarks/modules/benchmark_{}.py"
_AO = "benchmarks/prototype/moe_training/fp8_rowwise/bench_triton_{}.py"
_SPEED = {
    "liger": ("x91ae44ae", _LIGER.format("rms_norm")),
    "fla": ("x31d15f75~", _FLA.format("tokenshift")),
    "tutorials": ("", "04_vector_addition/vector_addition.py --benchmark"),
    "ao": ("", _AO.format("fp8_rowwise_2d_fused_scale_and_cast")),
}
# Commits that rewrite a kernel and keep its behaviour, with the cases that run it.
_REWRITES = {
    "e44a5fe8": ("liger", _LIGER.format("cross_entropy"), r"'liger', x=(1024|2048)\b"),
    "11702da9": ("liger", _LIGER.format("rms_norm"), "'liger'"),
    "b0731743": ("liger", _LIGER.format("rms_norm"), "'liger'"),
    "2ce9bdde": ("liger", _LIGER.format("layer_norm"), "'liger'"),
    "b7025a70": ("liger", _LIGER.format("fused_add_rms_norm"), "'liger_fused"),
    "48fb31fa": ("liger", _LIGER.format("poly_norm"), "'liger'"),
    "dea3a772": ("liger", _LIGER.format("group_norm"), "'liger'"),
    "02e27033": ("fla", _FLA.format("l2norm"), r"(?=.*'fused)(?=.*\b256\D+16\D+128\b)"),
    "31d15f75": ("fla", _FLA.format("tokenshift"), r"(?=.*'fused)(?=.*\b(128|8192)\b)"),
    "f24317a6": ("fla", _FLA.format("activations"), r"\b4\D+512\D+1024\b"),
    "be1cdc17": ("liger", _LIGER.format("cross_entropy"), r"'liger', x=(1024|2048)\b"),
}
_AT_ONCE = 6
_WAITING_CALL = """
import statistics, sys, torch, triton.testing
from liger_kernel.transformers.cross_entropy import LigerCrossEntropyLoss
x = torch.randn(4096, 128256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
target, loss = torch.randint(128256, (4096,), device="cuda"), LigerCrossEntropyLoss()
if sys.argv[1:]:
    logits = x.detach().clone()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            x.data.copy_(logits)  # the kernel leaves the gradient there
            loss(x, target)
    times = [one.device_time for one in profile.events() if "cross_entropy_kernel" in one.name]
    print(statistics.median(times))
else:
    triton.testing.do_bench(lambda: loss(x, target))
"""


def clone(bundles: Path, project: str, root: Path, commit: str) -> Path:
    git(bundles, "clone", "--quiet", f"{project}.bundle", str(root))
    git(root, "checkout", "--quiet", "-B", "main", commit or git(root, "tag").split()[0])
    return root


def caches_in(folder: Path) -> dict[str, str]:
    names = "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"
    return {name: str(folder / name) for name in (*names, "CRUCIBLE_HOME")} | {"USE_CPP": "0"}


def install(root: Path, commit: str, target: Path) -> Path:
    """As the user's own runs have it. It is not counted in their time."""
    git(root, "worktree", "add", "--quiet", "--detach", str(target), commit)
    if not any((target / name).exists() for name in ("setup.py", "pyproject.toml")):
        return target
    pip = "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"
    command = [sys.executable, "-m", *pip, "--target", str(target / "installed"), str(target)]
    subprocess.run(command, check=True, env=os.environ | {"USE_CPP": "0"})
    return target


def plain_s(tree: Path, script: str, caches: dict[str, str]) -> float:
    environ, began = os.environ | caches | {"PYTHONPATH": str(tree / "installed")}, time.monotonic()
    command = [sys.executable, *script.split()]
    subprocess.run(command, cwd=tree, env=environ, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def speed(bundles: Path, project: str, scratch: Path, with_plain: bool) -> None:
    commit, script = _SPEED[project]
    root = clone(bundles, project, scratch / project, commit)
    if not commit:  # the bundle has one commit
        add_commit(root, {"unrelated.py": "EDITED = 1\n"}, "Edit")
    commits = ("HEAD~", "HEAD") if with_plain else ()
    trees = [install(root, one, scratch / f"{project}-{one}") for one in commits]
    ours, theirs = (caches_in(scratch / f"{project}-caches-{n}") for n in range(2))
    for caches in ("empty", "warm"):
        plain = sum(plain_s(tree, script, theirs) for tree in trees)
        print(f"{project}, {caches} caches: the script twice {plain:.1f} s")
        _, printed, check_s = check(root, "HEAD~", "HEAD", "--script", script, environ=ours)
        ratio = f"the script twice {plain:.1f} s: {check_s / plain:.2f}" if plain else ""
        print(printed, f"{project}, {caches} caches: check {check_s:.1f} s {ratio}\n", sep="\n")


def rewrite(bundles: Path, commit: str, scratch: Path) -> Counter[str]:
    """Several run at once, so only their answers mean anything."""
    project, script, pattern = _REWRITES[commit]
    root = clone(bundles, project, scratch / commit, f"x{commit}")
    config = {"version": 1, "repo": ".", "crucible": {"rounds": 1, "max_rounds": 1}}
    config |= {"plugins": [PLUGIN], "environment_type": "overlay", "env_dir": f"{root}.env"}
    (root / "asv.conf.json").write_text(json.dumps(config))
    environ = {"CRUCIBLE_LOCK_DIR": f"{root}.locks"}
    flags = "--script", script, "-b", pattern
    try:
        verdicts, _, seconds = check(root, "HEAD~", "HEAD", *flags, environ=environ)
    except SystemExit as error:
        print(commit, error)
        return Counter()
    answers = Counter(case["answer"] for case in verdicts["cases"])
    remarks = {
        f"  {case['verdict']}, {case['answer']}: {text!s:.400}": case["name"][-100:]
        for case in verdicts["cases"]
        if case["answer"] != "same"
        for text in [case.get("answer_text") or (case["head"] or {}).get("why")]
    }
    lines = [f"{text}, as in {name}" for text, name in list(remarks.items())[:4]]
    print(f"{commit} {script}: {dict(answers)}, {seconds:.0f} s", *lines, sep="\n", flush=True)
    return answers


def broken(bundles: Path, scratch: Path) -> None:
    """Liger's cross-entropy with its gradient loop cut to the first block, and one bad element."""
    root = clone(bundles, "liger", scratch / "cut", "x91ae44ae")
    name, loop = "src/liger_kernel/ops/cross_entropy.py", "for i in range(0, n_cols, BLOCK_SIZE):"
    before, _, after = (root / name).read_text().rpartition(loop)
    add_commit(root, {name: before + loop.replace("n_cols", "BLOCK_SIZE") + after}, "Cut")
    flags = "--script", _LIGER.format("cross_entropy"), "-b", r"'liger', x=1024\b"
    verdicts, printed, seconds = check(root, "HEAD~", "HEAD", *flags)
    print(printed, f"The cut loop: exit {verdicts['exit']}, {seconds:.0f} s\n", sep="\n")

    (root := scratch / "large").mkdir()
    git(root, "init", "--initial-branch=main")
    script = (
        "import torch, op, triton.testing\nx = torch.randn(2**28, device='cuda')\n"
        "triton.testing.do_bench(lambda: op.double(x))\n"
    )
    op = "def double(x):\n    y = 2 * x\n    y[123_456_789].add_(%d)\n    return y\n"
    add_commit(root, {"bench.py": script, "op.py": op % 0}, "Add")
    add_commit(root, {"op.py": op % 1}, "Get one element wrong")
    verdicts, printed, seconds = check(root, "HEAD~", "HEAD", "--script", "bench.py")
    print(printed, f"One element of 1 GiB: exit {verdicts['exit']}, {seconds:.0f} s", sep="\n")


def kernel(bundles: Path, scratch: Path) -> None:
    """A faster kernel in a call that waits for the GPU, against torch's profiler."""
    root = clone(bundles, "liger", scratch / "waits", "xe44a5fe8")
    (script := root / "waits.py").write_text(_WAITING_CALL)
    trees = [install(root, commit, scratch / commit) for commit in ("HEAD~", "HEAD")]
    before, after = (
        float(
            subprocess.check_output(
                [sys.executable, script, "profile"],
                env=os.environ | {"PYTHONPATH": str(tree / "installed")},
            ).split()[-1]
        )
        for tree in trees
    )
    verdicts, printed, seconds = check(root, "HEAD~", "HEAD", "--script", script.name)
    ours = next(one for one in verdicts["cases"][0]["kernels"] if "cross_entropy" in one["name"])
    changes = (
        f"{ours['head'] / ours['base'] - 1:+.1%}, and by the profiler {after / before - 1:+.1%}"
    )
    print(printed, f"{ours['name']}: {changes}, {seconds:.0f} s", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=lambda text: Path(text).resolve())
    parser.add_argument("part", choices=["speed", "rewrites", "broken", "kernel"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--no-plain", action="store_true", help="only time the checks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bundles, scratch = options.bundles, Path(folder)
        if options.part == "speed":
            for project in options.names or _SPEED:
                speed(bundles, project, scratch, not options.no_plain)
        elif options.part != "rewrites":
            {"broken": broken, "kernel": kernel}[options.part](bundles, scratch)
        else:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                found = pool.map(lambda c: rewrite(bundles, c, scratch), options.names or _REWRITES)
                print("In all:", dict(sum(found, Counter())))


if __name__ == "__main__":
    main()
