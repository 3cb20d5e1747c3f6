"""What a commit costs under `asv run`: this product against stock asv, on one GPU.

python -m measurements.pipeline [--commits N] [--stock-commits N] [--cpu] [--keep DIR]
    [--record FILE.json.xz]

It also holds the stored results against CUPTI, and counts the marks on commits that change nothing.
"""

import argparse
import importlib.util
import json
import lzma
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from crucible_timer.config import Settings, load_config
from crucible_timer.git import git
from crucible_timer.report import ReportSetup, analyse
from crucible_timer.store.details import read_details
from crucible_timer.store.runs import Run, find_runs
from crucible_timer.timing.context import describe_context
from measurements.workload_repo import CPU_WORKLOADS, make_repo

# Each line of the log names the phase that has just ended.
_LOGGING_SUITE = """\
import os
import time

import sample
import torch

from .workloads import CASES


def ended(phase):
    with open(os.environ["PHASE_LOG"], "a") as log:
        print(time.time(), phase, file=log)


def wait():
    if torch.cuda.is_available():
        torch.cuda.synchronize()


wait()
ended("process start")


class Workloads:
    clock = "auto"
    params = {names}
    param_names = ["name"]
    phase = "sampling"

    def setup(self, name):
        ended("between cases")
        self.call = CASES[name]()
        wait()
        ended("set-up")
        self.call()
        wait()
        ended("compile and load")

    def time_call(self, name):
        self.call()

    def check(self, name):
        self.phase = "audit"  # only the audit's process calls this

    def teardown(self, name):
        ended(self.phase)
"""
_CUPTI_READINGS = """\
import json
import random
import statistics

from measurements.timers import CASES, in_fresh_process, read_all, triton_key

triton_key()
orders = [random.sample(list(CASES), len(CASES)) for _ in range(8)]
found = [in_fresh_process(read_all, "CUPTI", order, dict.fromkeys(CASES)) for order in orders]
print(json.dumps({n: statistics.median(one[n].seconds for one in found) for n in CASES}))
"""


def asv(root: Path, *arguments: str, **environ: str) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "asv", *arguments],
        cwd=root,
        env=os.environ | {"HOME": str(root.parent)} | environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        sys.exit(f"asv {arguments[0]} failed:\n{done.stdout[-6000:]}")
    return time.perf_counter() - began


def stored_runs(root: Path, commits: list[str]) -> list[Run]:
    return [run for commit in commits for run in find_runs(root / ".asv/results", commit)]


def torch_has_bytecode() -> bool:
    """Without it an import of torch takes seconds longer, which stock asv pays for every case."""
    spec = importlib.util.find_spec("torch")
    return bool(spec and spec.cached and Path(spec.cached).exists())


def run_ours(root: Path, count: int, cpu: bool) -> tuple[list[Run], float]:
    suite = _LOGGING_SUITE.format(names=list(CPU_WORKLOADS) if cpu else "list(CASES)")
    commits = make_repo(root, count, cpu=cpu, files={"benchmarks/suite.py": suite})
    log = root.parent / "phases.log"
    began = time.time()
    total_s = asv(root, "run", "--show-stderr", "ALL", PHASE_LOG=str(log))
    spent: dict[str, float] = Counter()  # type: ignore[assignment]
    for line in log.read_text().splitlines():
        at, _, phase = line.partition(" ")
        spent[phase if spent else "import, first build and discovery"] += float(at) - began
        began = float(at)
    runs = stored_runs(root, commits)
    # Builds happen in the gaps before a commit's first worker.
    spent["build"] = sum(
        json.loads(run.path.read_text())["durations"].get("<build>", 0) for run in runs
    )
    spent["process start"] -= spent["build"]
    spent["other"] = total_s - sum(spent.values())
    print(f"\n| Phase | Seconds a commit, over {count} |\n|---|---:|")
    for phase, seconds in (*spent.items(), ("total", total_s)):
        print(f"| {phase} | {seconds / count:.2f} |", flush=True)
    print_sweep_costs(spent, count, len(runs[0].cases))
    marks = analyse(ReportSetup.from_config(load_config(root / "asv.conf.json"))).changes
    print(f"\nMarks on {count} commits that change no kernel: {len(marks)}")
    for mark in marks:
        print(f"  {mark.name}: {mark.judgement}")
    return runs, total_s / count


def record(runs: Sequence[Run], path: Path) -> None:
    cases: dict[str, list[list[float]]] = defaultdict(list)
    for run in runs:
        for name, details in read_details(run.path).items():
            rounds = [[round(s * 1e6, 3) for s in one] for one in details.samples]
            cases[name.split("'")[1]] += rounds
    document = {"gpu": describe_context().gpu, "unit": "us", "cases": cases}
    path.write_bytes(lzma.compress(json.dumps(document).encode()))


def print_sweep_costs(spent_s: Mapping[str, float], commits: int, cases: int) -> None:
    """Loading libraries is mostly paid once a process, however few cases share it."""
    rounds = Settings().rounds
    processes = commits * (1 + rounds)
    around_case_s = (spent_s["between cases"] + spent_s["set-up"]) / (processes * cases)
    costs_s = {
        "build": spent_s["build"] / max(commits - 1, 1),  # the first is not recorded
        "start": (spent_s["process start"] + spent_s["compile and load"]) / processes,
        "round": around_case_s + spent_s["sampling"] / (commits * rounds * cases),
        "audit": around_case_s + spent_s["audit"] / (commits * cases),
    }
    options = " ".join(f"--{name}-s {seconds:.3g}" for name, seconds in costs_s.items())
    print(f"\npython -m measurements.sweep_scaling {options}")


def print_accuracy(ours: Sequence[Run], stock: Sequence[Run]) -> None:
    output = subprocess.check_output([sys.executable, "-c", _CUPTI_READINGS], text=True)
    print("\n| Workload, in µs | CUPTI | Ours | Worst error | Allowed | Stock asv | Tiers |")
    print("|---|---:|---:|---:|---:|---:|---|")
    for name, truth_s in json.loads(output.splitlines()[-1]).items():
        case = f"suite.Workloads.time_call({name!r})"
        results = [run.cases[case] for run in ours]
        values = [result.value or 0.0 for result in results]
        worst_s = max(abs(value - truth_s) for value in values)
        stock_s = statistics.median(
            [run.cases[case].value or math.nan for run in stock] or [math.nan]
        )
        row = (truth_s, statistics.median(values), worst_s, max(3e-6, 0.05 * truth_s), stock_s)
        tiers = "".join(sorted({result.facts.tier for result in results if result.facts}))
        print(f"| {name} | {' | '.join(f'{s * 1e6:.2f}' for s in row)} | {tiers} |", flush=True)


def run_stock(root: Path, count: int, cpu: bool, ours_s: float) -> list[Run]:
    """In this Python, since asv's own environments would download torch: so it builds nothing."""
    commits = make_repo(root, count, stock=True, cpu=cpu)
    asv(root, "machine", "--yes")
    print(
        f"\n| Stock asv, 2 rounds | Seconds a commit, over {count} | Times ours |\n|---|---:|---:|"
    )
    for method in ("auto", "forkserver"):
        total_s = 0.0
        for commit in commits:
            git(root, "checkout", "--quiet", commit)
            arguments = ("run", "--python=same", f"--launch-method={method}")
            stored = (f"--set-commit-hash={commit}",) if method == "auto" else ()
            # asv_runner may itself be found only through PYTHONPATH, which asv drops.
            paths = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
            total_s += asv(root, *arguments, *stored, ASV_PYTHONPATH=paths)
        name = "default" if method == "auto" else method
        print(f"| {name} | {total_s / count:.1f} | {total_s / count / ours_s:.1f} |", flush=True)
    return stored_runs(root, commits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=10)
    parser.add_argument("--stock-commits", type=int, default=1, help="each takes minutes")
    parser.add_argument("--cpu", action="store_true", help="a reduced form, with no GPU")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the repositories")
    parser.add_argument("--record", type=Path, help="write our rounds here, for the replay")
    options = parser.parse_args()
    print(describe_context())
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        ours, ours_s = run_ours(folder / "ours", options.commits, options.cpu)
        if options.record:
            record(ours, options.record)
        stock: list[Run] = []
        if options.stock_commits:
            stock = run_stock(folder / "stock", options.stock_commits, options.cpu, ours_s)
        print(f"\ntorch has {'a' if torch_has_bytecode() else 'no'} bytecode cache")
        if not options.cpu:
            print_accuracy(ours, stock)


if __name__ == "__main__":
    main()
