"""`crucible-timer report` beside stock `asv publish`, on a generated history.

    python -m measurements.report_speed [--commits 2000] [--costs] [--against CHECKOUT] [--keep DIR]

Every run has 200 cases of 8 rounds, and a details file with 30 raw samples a round. With `--costs`
each case also has the four other costs and the answer that a GPU case has.
"""

import argparse
import gzip
import hashlib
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
from crucible_timer.model.environment import Context
from crucible_timer.model.result import Cost, Metadata, Sampling
from crucible_timer.model.round import Telemetry
from crucible_timer.store.details import CaseDetails, details_path, write_details
from crucible_timer.timing.probes import host_time, launches, peak_memory, syncs

CHECKOUT = Path(__file__).parents[1]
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
SKETCH = json.dumps([["", [1024], "float32", [0.123] * 16, [0.798] * 8]], separators=(",", ":"))


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    files: int
    size_mb: float

    def __str__(self) -> str:
        return (
            f"{self.wall_s:6.1f} s{self.cpu_s:7.1f} s of CPU{self.peak_mb:6.0f} MB of memory"
            f"{self.files:7,} files{self.size_mb:5.0f} MB"
        )


def write_project(folder: Path, commits: int, with_costs: bool) -> None:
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
        _write_details(path, rounds, samples, random, with_costs)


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


def _costs(size: int, random: np.random.Generator) -> list[Cost]:
    host_seconds = 20e-6 * random.normal(1, 0.05, ROUNDS)
    exact = ((peak_memory, 4.0 * size), (launches, 1.0), (syncs, 0.0))
    return [
        Cost(host_time.KIND, tuple(host_seconds.tolist())),
        *(Cost(probe.KIND, (reading,)) for probe, reading in exact),
    ]


def _write_details(
    path: Path, rounds: Any, samples: bytes, random: np.random.Generator, with_costs: bool
) -> None:
    cases = {}
    for name, value, (size, _) in zip(NAMES, rounds.mean(axis=1).tolist(), itertools.cycle(PARAMS)):
        facts = Metadata(
            CONTEXT,
            Sampling("cuda"),
            tick_s=32e-9,
            floor_s=2.4e-6 + random.random() * 1e-7,
            bytes_moved=12.0 * int(size),
            telemetry=Telemetry(1965, 1980, random.random()),
        )
        costs, answer = (_costs(int(size), random), SKETCH) if with_costs else ([], "")
        cases[name] = CaseDetails(VERSION, value, facts, costs=costs, answer=answer)
    write_details(path, cases)
    with gzip.open(details_path(path)) as file:
        summary = file.readline()
    details_path(path).write_bytes(gzip.compress(summary, 6) + samples)


def usage_of(module: str, command: str, folder: Path, checkout: Path = CHECKOUT) -> Usage:
    shutil.rmtree(folder / "html", ignore_errors=True)
    started = time.perf_counter()
    arguments = [sys.executable, "-m", module, command]
    cpu_before, peak_mb = sum(os.times()[2:4]), 0.0
    environ = {**os.environ, "PYTHONPATH": str(checkout)}
    with subprocess.Popen(arguments, cwd=folder, env=environ, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, _memory_mb(process.pid))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{module} {command} failed")
    wall_s, cpu_s = time.perf_counter() - started, sum(os.times()[2:4]) - cpu_before
    sizes = [path.stat().st_size for path in _site_files(folder)]
    return Usage(wall_s, cpu_s, peak_mb, len(sizes), sum(sizes) / 1e6)


def _site_files(folder: Path) -> list[Path]:
    return [path for path in (folder / "html").rglob("*") if path.is_file()]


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


def changed_by_newest_commit(folder: Path, checkout: Path) -> str:
    """Compares the site that is there with one written without the newest commit's results."""

    def digests() -> dict[Path, bytes]:
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in _site_files(folder)}

    after, sizes = digests(), {path: path.stat().st_size for path in _site_files(folder)}
    newest = subprocess.check_output(["git", "rev-parse", "main"], cwd=folder, text=True)
    (path,) = folder.glob(f"results/*/{newest[:8]}-*.json")
    hidden = path.rename(folder / path.name)
    try:
        usage_of("crucible_timer", "report", folder, checkout)
    finally:
        hidden.rename(path)
    before = digests()
    changed = [sizes[path] for path, digest in after.items() if before.get(path) != digest]
    return f"the newest commit adds or changes {len(changed):,} files, {sum(changed) / 1e6:.1f} MB"


def measure(folder: Path, commits: int, with_costs: bool, other: Path | None) -> Usage:
    if not folder.exists():
        write_project(folder, commits, with_costs)
    print(f"{len(NAMES)} cases by {commits:,} commits")
    print(f"  {'asv publish':22}{usage_of('asv', 'publish', folder)}")
    for checkout in filter(None, (other, CHECKOUT)):
        usage = usage_of("crucible_timer", "report", folder, checkout)
        print(f"  {'crucible-timer report' if checkout is CHECKOUT else checkout.name:22}{usage}")
        print(f"    {changed_by_newest_commit(folder, checkout)}")
    if chromium := shutil.which("chromium"):
        seconds = overview_seconds(folder / "html" / "crucible" / "index.html", chromium)
        print(f"  overview searched {seconds:.2f} s after opening")
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--costs", action="store_true", help="store a GPU case's other costs too")
    parser.add_argument("--against", type=Path, help="also measure this checkout's report")
    parser.add_argument("--keep", type=Path, help="keep the histories here, and reuse them")
    arguments = parser.parse_args()
    other = arguments.against and arguments.against.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        root, ending = (arguments.keep or Path(scratch)).absolute(), "-costs" * arguments.costs
        tenth, whole = (
            measure(root / f"{commits}{ending}", commits, arguments.costs, other)
            for commits in (arguments.commits // 10, arguments.commits)
        )
    print(f"ten times the commits take {whole.wall_s / tenth.wall_s:.1f} times as long")


if __name__ == "__main__":
    main()
