"""`crucible-timer report` beside stock `asv publish`, on a generated history.

    python -m measurements.report_speed [--commits 2000] [--keep DIR]

Every run has 200 cases of 8 rounds, and a details file with 30 raw samples a round.
"""

import argparse
import gzip
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crucible_timer.model.case import case_name
from crucible_timer.model.result import Facts, Sampling
from crucible_timer.model.round import Telemetry
from crucible_timer.model.side import Context
from crucible_timer.store.details import CaseDetails, details_path, write_details

BENCHMARKS = [f"suite.Kernel{index:02}.time_kernel" for index in range(20)]
AXES = [[str(2**power) for power in range(16, 26, 2)], ["'triton'", "'torch'"]]
PARAMS = list(itertools.product(*AXES))
NAMES = [case_name(benchmark, params) for benchmark in BENCHMARKS for params in PARAMS]
ROUNDS, SAMPLES = 8, 30
VERSION = "5" * 64
COLUMNS = [
    *("result", "params", "version", "started_at", "duration", "stats_ci_99_a", "stats_ci_99_b"),
    *("stats_q_25", "stats_q_75", "stats_number", "stats_repeat", "samples"),
]
CONTEXT = Context("Generated GPU", "GPU-0", "580.0", {"torch": "2.11"}, 4.8e12, "Generated CPU")
FIRST_DATE_S = 1_700_000_000


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def write_project(folder: Path, commits: int) -> None:
    """Each case steps by 10% once in about 1,000 commits, and varies by 1% between rounds."""
    random = np.random.default_rng(0)
    machine_dir = folder / "results" / "generated"
    machine_dir.mkdir(parents=True)
    _write_suite(folder)
    (machine_dir / "machine.json").write_text('{"machine": "generated", "version": 1}')
    levels = np.array([3e-6 + int(size) * 3e-12 for size, _ in PARAMS] * len(BENCHMARKS))
    samples = _samples_line(levels, random)
    for index, commit in enumerate(_write_repository(folder, commits)):
        levels *= random.choice([1, 1.1, 1 / 1.1], len(NAMES), p=[0.999, 0.0005, 0.0005])
        rounds = levels[:, None] * random.normal(1, 0.01, (len(NAMES), ROUNDS))
        path = machine_dir / f"{commit[:8]}-overlay-py3.11.json"
        path.write_text(json.dumps(_results(commit, index, rounds)))
        _write_details(path, rounds, samples, random)


def _write_suite(folder: Path) -> None:
    config = {"version": 1, "project": "generated", "repo": ".", "branches": ["main"]}
    (folder / "asv.conf.json").write_text(json.dumps(config))
    entry = {"params": AXES, "param_names": ["size", "provider"], "version": VERSION}
    entry |= {"unit": "seconds", "type": "time", "code": "", "clock": "cuda"}
    baseline = {"baseline": {"provider": "'torch'"}}
    catalog = {name: {"name": name, **entry, **baseline} for name in BENCHMARKS}
    (folder / "results" / "benchmarks.json").write_text(json.dumps({**catalog, "version": 2}))


def _write_repository(folder: Path, commits: int) -> list[str]:
    stream = "".join(
        f"commit refs/heads/main\ncommitter a <a@example.invalid> {FIRST_DATE_S + 3600 * index} "
        f"+0000\ndata <<END\nChange number {index}\nEND\n"
        for index in range(commits)
    )
    subprocess.run(["git", "init", "-qb", "main"], cwd=folder, check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    listing = ["git", "rev-list", "--reverse", "main"]
    return subprocess.check_output(listing, cwd=folder, text=True).split()


def _results(commit: str, index: int, rounds: Any) -> dict[str, Any]:
    date = (FIRST_DATE_S + 3600 * index) * 1000
    rows = {}
    for name, block in zip(BENCHMARKS, np.split(rounds, len(BENCHMARKS)), strict=True):
        values = block.mean(axis=1)
        reach = 3.5 * block.std(axis=1, ddof=1) / ROUNDS**0.5
        bounds = [values - reach, values + reach, *np.quantile(block, [0.25, 0.75], axis=1)]
        rows[name] = [
            *(values.tolist(), AXES, VERSION, date, 1.0),
            *([float(f"{bound:.5g}") for bound in column] for column in bounds),
            *([1] * len(PARAMS), [ROUNDS] * len(PARAMS), block.tolist()),
        ]
    return {
        **{"version": 2, "commit_hash": commit, "date": date, "env_name": "overlay-py3.11"},
        **{"params": {"machine": "generated"}, "python": "3.11", "requirements": {}},
        **{"result_columns": COLUMNS, "results": rows},
    }


def _samples_line(levels: Any, random: np.random.Generator) -> bytes:
    """Compressed once and shared by every run, or generating would take many minutes."""
    samples = levels[:, None, None] * random.normal(1, 0.02, (len(NAMES), ROUNDS, SAMPLES))
    on_ticks = (np.round(samples / 32e-9) * 32e-9).round(9).tolist()
    text = json.dumps(dict(zip(NAMES, on_ticks, strict=True)), separators=(",", ":"))
    return gzip.compress(f'"samples":{text}}}\n'.encode())


def _write_details(path: Path, rounds: Any, samples: bytes, random: np.random.Generator) -> None:
    cases = {}
    for name, value, (size, _) in zip(NAMES, rounds.mean(axis=1).tolist(), itertools.cycle(PARAMS)):
        facts = Facts(
            CONTEXT,
            Sampling("cuda"),
            tick_s=32e-9,
            floor_s=2.4e-6 + random.random() * 1e-7,
            bytes_moved=12.0 * int(size),
            telemetry=Telemetry(1965, 1980, random.random()),
        )
        cases[name] = CaseDetails(VERSION, value, facts)
    write_details(path, cases)
    with gzip.open(details_path(path)) as file:
        summary = file.readline()
    details_path(path).write_bytes(gzip.compress(summary, 6) + samples)


def cost_of(module: str, command: str, folder: Path) -> Cost:
    shutil.rmtree(folder / "html", ignore_errors=True)
    started = time.perf_counter()
    arguments = [sys.executable, "-m", module, command]
    cpu_before, peak_mb = sum(os.times()[2:4]), 0.0
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, _memory_mb(process.pid))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{module} {command} failed")
    return Cost(time.perf_counter() - started, sum(os.times()[2:4]) - cpu_before, peak_mb)


def _memory_mb(pid: int) -> float:
    """Of a process and its descendants together, counting what they share once."""
    try:
        usage = Path(f"/proc/{pid}/smaps_rollup").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = int(usage.split("Pss:")[1].split()[0]) * 1024 / 1e6
    except (OSError, IndexError):  # it has just ended
        return 0.0
    return own + sum(_memory_mb(int(child)) for child in children)


def overview_seconds(index: Path, chromium: str) -> float:
    """From opening the page until a search has narrowed the list: the median of five."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for _ in range(5):
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(index.as_uri())
            page.fill("#search", "Kernel07")
            page.wait_for_function("location.search.includes('Kernel07')")
            times.append(time.perf_counter() - started)
            page.close()
    return statistics.median(times)


def measure(folder: Path, commits: int) -> Cost:
    if not folder.exists():
        write_project(folder, commits)
    stock = cost_of("asv", "publish", folder)
    ours = cost_of("crucible_timer", "report", folder)
    print(f"{len(NAMES)} cases by {commits:,} commits")
    for name, cost in (("asv publish", stock), ("crucible-timer report", ours)):
        print(f"  {name:22}{cost.wall_s:6.1f} s{cost.cpu_s:7.1f} s of CPU{cost.peak_mb:6.0f} MB")
    print(f"  {stock.wall_s / ours.wall_s:.1f} times faster")
    sizes = [path.stat().st_size for path in (folder / "html").rglob("*") if path.is_file()]
    print(f"  {len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB")
    if chromium := shutil.which("chromium"):
        seconds = overview_seconds(folder / "html" / "crucible" / "index.html", chromium)
        print(f"  overview searched {seconds:.2f} s after opening")
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="keep the histories here, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (arguments.keep or Path(scratch)).absolute()
        tenth, whole = (
            measure(root / str(commits), commits)
            for commits in (arguments.commits // 10, arguments.commits)
        )
    print(f"ten times the commits take {whole.wall_s / tenth.wall_s:.1f} times as long")


if __name__ == "__main__":
    main()
