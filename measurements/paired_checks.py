"""Whole `check` and `bisect` commands on a real GPU: false alarms, time, and a small slowdown.

python -m measurements.paired_checks --output DIR [--parts docs slowdown bisect] [--checks 10]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measurements.workload_repo import add_commit, make_repo

PARTS = ("docs", "slowdown", "bisect")
_MOST_SECONDS = 60
_SUSPECTS, _CULPRIT = 16, 11
_EXTRA_WORK = {"gpu": 0.033, "cpu": 0.5}  # a CPU's noise would hide 3%
_TIMEOUT_S = 300

# The extra programs add the first blocks again, which have long left the L2 cache.
_TRITON_ADD = """\
import triton
import triton.language as tl

from .tuning import EXTRA_WORK

SIZE, DEVICE, BLOCK = 2**25, "cuda", 1024


@triton.jit
def _add(x, y, out, blocks, BLOCK: tl.constexpr):
    index = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(x + index) + tl.load(y + index))


def add(x, y, *, out):
    blocks = x.numel() // BLOCK
    _add[(blocks + int(blocks * EXTRA_WORK),)](x, y, out, blocks, BLOCK)
"""

_CPU_ADD = """\
import torch

from .tuning import EXTRA_WORK

SIZE, DEVICE = 2**12, "cpu"


def add(x, y, *, out):
    for _ in range(int(100 * (1 + EXTRA_WORK))):
        torch.add(x, y, out=out)
"""

_BENCHMARK = """\
import torch
from sample import kernel


class Add:
    clock = "{clock}"
    params = ["triton", "torch"]
    param_names = ["provider"]
    baseline = {{"provider": "torch"}}

    def setup(self, provider):
        self.x, self.y, self.out = torch.randn(3, kernel.SIZE, device=kernel.DEVICE)
        self.add = kernel.add if provider == "triton" else torch.add

    def time_add(self, provider):
        self.add(self.x, self.y, out=self.out)

    def check(self, provider):
        assert torch.equal(self.out, self.x + self.y)

    def bytes_moved(self, provider):
        return 3 * self.x.nbytes
"""
_SLOWED = "add.Add.time_add('triton')"


def docs_only(root: Path, output: Path, checks: int, cpu: bool) -> bool:
    base, head = make_repo(root, 2, docs_only=True, cpu=cpu)
    alarms = unjudged = total = 0
    durations_s = []
    for number in range(1, checks + 1):
        cases, seconds = _check(root, base, head, output / f"docs-{number}.json")
        raised = list(filter(_is_marked, cases))
        rounds = [case["head"]["rounds"] for case in cases]
        print(
            f"docs-only check {number}: {len(raised)} alarms in {len(cases)} cases, rounds "
            f"{statistics.mean(rounds):.1f} on average and {max(rounds)} at most, {seconds:.1f} s",
            flush=True,
        )
        others = [case for case in cases if case["verdict"] != "same" or case in raised]
        for case in others:
            print(f"  {_describe(case)}", flush=True)
        if any(case["ratio"] is None for case in cases):
            print("docs: stopped, as a case was not measured")
            return False
        alarms += len(raised)
        unjudged += len(others) - len(raised)
        total += len(cases)
        durations_s.append(seconds)
    print(
        f"docs: {alarms} alarms and {unjudged} inconclusive in {total} cases; a check took "
        f"{statistics.median(durations_s):.1f} s (median), {max(durations_s):.1f} s at most"
    )
    return not alarms and max(durations_s) <= _MOST_SECONDS


def _is_marked(case: dict[str, Any]) -> bool:
    verdicts = {
        case["verdict"],
        case["answer"],
        *(one["verdict"] for one in case["costs"].values()),
    }
    return bool(verdicts & {"slower", "faster", "worse", "better", "changed"})


def slowing_history(root: Path, cpu: bool) -> list[str]:
    files = {
        "sample/kernel.py": _CPU_ADD if cpu else _TRITON_ADD,
        "sample/tuning.py": "EXTRA_WORK = 0\n",
        "benchmarks/add.py": _BENCHMARK.format(clock="auto" if cpu else "cuda"),
    }
    unchanged = ["chain_40"] if cpu else ["softmax", "layer_norm", "attention"]
    commits = make_repo(root, _CULPRIT, cpu=cpu, names=unchanged, files=files)
    slower = {"sample/tuning.py": f"EXTRA_WORK = {_EXTRA_WORK['cpu' if cpu else 'gpu']}\n"}
    commits.append(add_commit(root, slower, "Launch a larger grid"))
    for number in range(len(commits), _SUSPECTS + 1):
        commits.append(add_commit(root, {"sample/__init__.py": f"REVISION = {number}\n"}, "Revise"))
    return commits


def slowdown(root: Path, output: Path, commits: list[str]) -> bool:
    path = output / "slowdown.json"
    cases, seconds = _check(root, commits[_CULPRIT - 1], commits[_CULPRIT], path)
    print(*map(_describe, cases), f"slowdown: the check took {seconds:.1f} s", sep="\n")
    changed = {case["name"]: case["verdict"] for case in cases}
    return changed.pop(_SLOWED) == "slower" and set(changed.values()) <= {"same", "inconclusive"}


def bisect(root: Path, output: Path, commits: list[str]) -> bool:
    arguments = ["bisect", commits[0], commits[-1], "-b", "time_add.*triton"]
    printed, seconds = _run(root, arguments, output / "bisect.log")
    print(f"{printed}bisect: {_SUSPECTS} commits in {seconds:.1f} s; it was {commits[_CULPRIT]}")
    return f"First slow commit: {commits[_CULPRIT]}" in printed


def _check(root: Path, base: str, head: str, path: Path) -> tuple[list[Any], float]:
    path.unlink(missing_ok=True)
    _, seconds = _run(root, ["check", base, head, "--json", str(path)], path.with_suffix(".log"))
    if not path.exists():
        sys.exit(path.with_suffix(".log").read_text()[-3000:])
    return json.loads(path.read_text())["cases"], seconds


def _run(root: Path, arguments: list[str], log: Path) -> tuple[str, float]:
    began = time.perf_counter()
    with log.open("w") as file:
        command = [sys.executable, "-m", "crucible_timer", *arguments]
        done = subprocess.run(
            command, cwd=root, stdout=subprocess.PIPE, stderr=file, text=True, timeout=_TIMEOUT_S
        )
    seconds = time.perf_counter() - began
    with log.open("a") as file:
        file.write(done.stdout)
    return done.stdout, seconds


def _describe(case: dict[str, Any]) -> str:
    base, head = case["base"], case["head"]
    if case["ratio"] is None:
        return f"{case['verdict']} {case['name']}: {head['why'] or base['why']}"
    interval = " to ".join(f"{end:.4f}" for end in case["ratio_ci"] or ())
    return (
        f"{case['verdict']} ({case['reason']}) {case['name']}: {base['value'] * 1e6:.2f} us, "
        f"ratio {case['ratio']:.4f} ({interval}), {head['rounds']} rounds, tier {head['tier']}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="for the JSON files and logs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="in this order")
    parser.add_argument("--checks", type=int, default=10, help="of the docs-only commit")
    parser.add_argument("--cpu", action="store_true", help="a reduced form, to try the script")
    options = parser.parse_args()
    output = options.output.absolute()
    output.mkdir(parents=True, exist_ok=True)
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        slowing = Path(folder, "slowing")
        commits = slowing_history(slowing, options.cpu)
        for part in dict.fromkeys(options.parts):
            if part == "docs":
                met = docs_only(Path(folder, "docs"), output, options.checks, options.cpu)
            else:
                met = (slowdown if part == "slowdown" else bisect)(slowing, output, commits)
            print(f"{part}: target {'met' if met else 'MISSED'}", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
