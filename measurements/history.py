"""How long `asv run` takes over a history on a GPU, and whether its marks are right.

python -m measurements.history [PART...] [--commits N] [--timeout S] [--bundle FILE]

  liger      consecutive commits of Liger-Kernel with one of its unedited scripts, against the time
             of running that script once at each. Then each mark, with its proof and its causes
  workloads  the 13 workloads, at commits that change none of them
  profile    torch's profiler on the kernel that Liger-Kernel's b7025a70 rewrote, before and after

In the bundle, the tag x<hash> marks the commit that has that hash in Liger-Kernel. The results of
each part are packed as the browser tests take them, into the folder that OUT names. With
TIME_SPENT set, the log says where the time went.
"""

import argparse
import contextlib
import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path

from crucible_timer.config import CONFIG_NAMES, PLUGIN, load_config
from crucible_timer.git import changed_paths, git
from crucible_timer.report import Change, ReportSetup, State, analyse
from crucible_timer.store.excerpts import Excerpts
from crucible_timer.store.runs import results_files
from measurements.workload_repo import make_repo

_GRACE_S = 10
# For each script, its arguments and the newest commit of its history.
_SCRIPTS = {
    "fused_add_rms_norm": ("", "x6fe46812"),
    "cross_entropy": ("", "xbe1cdc17"),
    "cross_entropy_32k": ("--model llama_2_7b", "xbe1cdc17"),
}
_REWRITE = "xb7025a70"  # of fused_add_rms_norm's backward kernel
_PROFILE = """import torch
from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction as norm

for size in (4096, 8192, 16384, 32768):
    x, residual = (torch.randn(2048, size, device="cuda", requires_grad=True) for _ in "xr")
    outputs = norm.apply(x, residual, torch.ones(size, device="cuda"), 1e-6, 0.0, "llama", False)
    gradients = [torch.randn_like(one) for one in outputs]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            torch.autograd.backward(outputs, gradients, retain_graph=True)
    (kernel,) = (one for one in profile.key_averages() if "backward_kernel" in one.key)
    print(f"  x={size}: {kernel.device_time:.1f} us")
"""


def timed(command: list[str], root: Path, timeout_s: float, environ: dict[str, str]) -> float:
    """Its output goes to a log beside `root`. At the timeout it is interrupted, as by Ctrl-C."""
    began, log = time.monotonic(), root.with_suffix(".log")
    with (
        log.open("a") as file,
        subprocess.Popen(
            command, cwd=root, env=os.environ | environ, stdout=file, stderr=subprocess.STDOUT
        ) as process,
    ):
        try:
            process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            print(f"  STOPPED after {timeout_s:.0f} s, so its figure is too low", flush=True)
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
            process.kill()
    if process.returncode:
        print(f"  exit {process.returncode}:", *log.read_text().splitlines()[-8:], sep="\n  | ")
    return time.monotonic() - began


def caches_in(folder: Path) -> dict[str, str]:
    names = "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH", "CRUCIBLE_HOME"
    return {name: str(folder / name) for name in names}


def asv_run(root: Path, commits: int, timeout_s: float, *arguments: str) -> float:
    """From empty caches."""
    timers = ["measurements.time_spent"] if os.environ.get("TIME_SPENT") else []
    command = [sys.executable, "-u", "-m", *timers, "asv", "run", *arguments]
    seconds = timed(command, root, timeout_s, caches_in(root.with_suffix(".caches")))
    stored = len(results_files(root / ".asv" / "results"))
    each = f"{seconds / max(stored, 1):.1f} s a commit"
    print(f"{root.name}: {stored} of {commits} commits in {seconds:.1f} s, {each}", flush=True)
    keep(root)
    if stored:
        tell_marks(root)
    return seconds


def workloads(scratch: Path, options: argparse.Namespace) -> None:
    make_repo(root := scratch / "workloads", options.commits, cpu=options.cpu)
    asv_run(root, options.commits, options.timeout, "ALL")


def liger(scratch: Path, options: argparse.Namespace) -> None:
    root, (arguments, last) = scratch / "liger", _SCRIPTS[options.script]
    name = options.script.removesuffix("_32k")
    script = f"benchmark/scripts/benchmark_{name}.py {arguments}".strip()
    git(scratch, "clone", "--quiet", str(options.bundle), root.name)
    git(root, "checkout", "--quiet", "-B", "main", last)
    config = {"version": 1, "project": "Liger-Kernel", "repo": ".", "branches": ["main"]}
    config |= {"plugins": [PLUGIN], "environment_type": "overlay"}
    config |= {f"{name}_dir": f".asv/{name}" for name in ("env", "results", "html")}
    (root / CONFIG_NAMES[0]).write_text(json.dumps(config | {"crucible": {"scripts": [script]}}))
    filters = [word for pattern in options.bench for word in ("-b", pattern)]
    if options.go_on_from:
        unpack(options.go_on_from, root / ".asv" / "results")
    commits = f"main~{options.commits}..main"
    seconds = asv_run(root, options.commits, options.timeout, commits, "--skip-existing", *filters)
    seconds += options.spent
    is_whole = len(results_files(root / ".asv" / "results")) == options.commits
    if runs_s := plain_runs_s(root, script, options.plain_runs * is_whole, options.timeout):
        plain_s = runs_s[0] + (options.commits - 1) * runs_s[-1]
        scope = ", though ours took only the cases of -b" if filters else ""
        print(f"liger: the script at each commit {plain_s:.0f} s: {seconds / plain_s:.2f}{scope}")


def plain_runs_s(root: Path, script: str, count: int, timeout_s: float) -> list[float]:
    """The script by itself at the newest commit. The first run has empty caches."""
    if not count:
        return []
    tree = root.with_name("plain")
    git(root, "worktree", "add", "--quiet", "--detach", str(tree), "main")
    pip = "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"
    timed([sys.executable, "-m", *pip, "--target", "installed", "."], tree, timeout_s, {})
    environ = caches_in(tree.with_suffix(".caches")) | {"PYTHONPATH": str(tree / "installed")}
    seconds = []
    for _ in range(count):
        seconds.append(timed([sys.executable, *script.split()], tree, timeout_s, environ))
        print(f"liger: the script by itself {seconds[-1]:.1f} s", flush=True)
    return seconds


def profile(scratch: Path, options: argparse.Namespace) -> None:
    git(scratch, "clone", "--quiet", "--branch=main", str(options.bundle), "profile")
    root = scratch / "profile"
    for commit in (f"{_REWRITE}~", _REWRITE):
        git(root, "checkout", "--quiet", commit)
        timed([sys.executable, "-c", _PROFILE], root, options.timeout, {"PYTHONPATH": "src"})
    print(root.with_suffix(".log").read_text())


def tell_marks(root: Path) -> None:
    analysis = analyse(ReportSetup.from_config(load_config(root / CONFIG_NAMES[0])))
    points, own = analysis.history.points, [s for s in analysis.history.series if not s.cost]
    counts = Counter(
        count for one in own for count in points.table["round_count"][one.rows].tolist()
    )
    print(f"  {len(own)} cases. Results by their rounds: {dict(sorted(counts.items()))}")
    print(f"  Steps: {dict(Counter(change.state.value for change in analysis.changes))}")
    for finding in analysis.findings:
        if (lead := finding.lead).state is not State.REFUTED:
            paths = changed_paths(root, lead.before.hash, lead.after.hash)
            tag = git(root, "tag", "--points-at", lead.after.hash) or lead.after.short
            rows = lead.series.rows[[lead.step.before, lead.step.after]]
            files = [points.run(row).path for row in rows]
            print(f"  {lead.state} at {tag} {lead.after.subject:.60}: {lead.name[-70:]}")
            print(f"    ratio {lead.judgement.ratio}, {_proof(lead)}, {_kernels(lead, files)}")
            print(f"    causes: {lead.reasons[:2]}\n    files: {sorted(paths)[:4]}", flush=True)


def _proof(change: Change) -> str:
    return f"paired: {change.confirmation.verdict}" if change.confirmation else "not paired"


def _kernels(change: Change, files: list[Path]) -> str:
    old, new = (p and p.record for p in (Excerpts(file).profile(change.case) for file in files))
    if not (old and new):
        return "no records"
    return "THE SAME KERNELS" if old.shows_same_kernels(new) else "other kernels"


def keep(root: Path) -> None:
    if out := os.environ.get("OUT"):
        shutil.copy(root.with_suffix(".log"), out)
        with tarfile.open(f"{out}/{root.name}.tar.xz", "w:xz") as archive:
            for file in sorted((results := root / ".asv" / "results").rglob("[!.]*.json*")):
                # Unzipped, as the files have most of their text in common.
                data = (
                    gzip.decompress(file.read_bytes())
                    if file.suffix == ".gz"
                    else file.read_bytes()
                )
                member = tarfile.TarInfo(str(file.relative_to(results)))
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def unpack(packed: Path, results: Path) -> None:
    with tarfile.open(packed) as archive:
        archive.extractall(results, filter="data")
    for file in results.rglob("*.gz"):
        file.write_bytes(gzip.compress(file.read_bytes(), 1))


_PARTS = {"workloads": workloads, "liger": liger, "profile": profile}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--commits", type=int, default=30)
    parser.add_argument("--timeout", type=float, default=500, help="seconds, for each command")
    parser.add_argument("--bundle", type=lambda name: Path(name).absolute(), default="liger.bundle")
    parser.add_argument("--script", choices=_SCRIPTS, default="fused_add_rms_norm")
    parser.add_argument("-b", "--bench", action="append", default=[], help="as for `asv run`")
    parser.add_argument("--plain-runs", type=int, default=2, help="of the script by itself")
    parser.add_argument("--go-on-from", type=Path, help="the packed results of a stopped run")
    parser.add_argument("--spent", type=float, default=0, help="seconds that the stopped run took")
    parser.add_argument("--cpu", action="store_true", help="try the workloads out with no GPU")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(_PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or _PARTS:
            _PARTS[part](Path(folder), options)


if __name__ == "__main__":
    main()
