"""Whether `asv run` keeps its memory flat over many commits, and time is linear in the cases.

python -m measurements.growth [--script]

It needs no GPU: the cases report a fixed time, so that what is left is the pipeline's own cost.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from crucible_timer.config import PLUGIN
from crucible_timer.git import git
from measurements.pipeline import asv
from measurements.planted_repo import check
from measurements.workload_repo import add_commit, make_repo

_COMMITS = 200
_CASE_COUNTS = (20, 200, 2000)

# Once a worker: the commit, and the resident memory of the server and of asv, in KiB.
_SUITE = """\
import os
import re

import sample


def status(pid, key):
    return re.search(key + r":\\s+(\\d+)", open(f"/proc/{{pid}}/status").read())[1]


server, asv = os.getppid(), os.getpid()
while b"\\0asv\\0run" not in open(f"/proc/{{asv}}/cmdline", "rb").read():
    asv = status(asv, "PPid")
with open(os.environ["MEMORY_LOG"], "a") as log:
    print(sample.REVISION, status(server, "VmRSS"), status(asv, "VmRSS"), file=log)

clock = "host"
number = 1
params = list(range({cases}))


def time_case(n, loops):
    return 1e-3
"""


def run(folder: Path, commits: int, cases: int) -> tuple[float, list[list[int]]]:
    files = {"benchmarks/suite.py": _SUITE.format(cases=cases), "benchmarks/workloads.py": ""}
    make_repo(folder / "repo", commits, files=files)
    log = folder / "memory.log"
    seconds = asv(folder / "repo", "run", "ALL", MEMORY_LOG=str(log))
    return seconds, [list(map(int, line.split())) for line in log.read_text().splitlines()]


def check_of_a_script_s(root: Path, cases: int) -> float:
    root.mkdir()
    git(root, "init", "--initial-branch=main")
    script = (
        "import numpy, triton.testing\nx = numpy.ones(99)\n"
        f"for n in range({cases}):\n    triton.testing.do_bench(lambda: x + n)\n"
    )
    config = {"version": 1, "repo": ".", "plugins": [PLUGIN], "environment_type": "overlay"}
    config["crucible"] = {"rounds": 2, "max_rounds": 2, "samples": 1, "clock": "host"}
    add_commit(root, {"bench.py": script, "asv.conf.json": json.dumps(config)}, "Add")
    return check(root, "HEAD", "HEAD", "--script", "bench.py")[2]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if "--script" in sys.argv:
            few, many = (check_of_a_script_s(Path(scratch, str(n)), n) for n in _CASE_COUNTS[1:])
            print(
                f"A check of 200 cases {few:.1f} s, of 2,000 {many:.1f} s: {many / few:.1f} times"
            )
            return
        print("| Cases | Seconds a commit | Milliseconds for each further case |\n|---:|---:|---:|")
        before = None
        for cases in _CASE_COUNTS:
            seconds = run(Path(scratch, str(cases)), 5, cases)[0] / 5
            slope = f"{1e3 * (seconds - before[1]) / (cases - before[0]):.1f}" if before else ""
            print(f"| {cases} | {seconds:.2f} | {slope} |", flush=True)
            before = cases, seconds

        _, lines = run(Path(scratch, "long"), _COMMITS, _CASE_COUNTS[0])
        print("\n| Commits measured | Server, MiB | asv, MiB |\n|---:|---:|---:|")
        for done in (10, 50, 100, _COMMITS):  # asv goes from the newest commit to the oldest
            columns = zip(
                *(kib for commit, *kib in lines if commit == _COMMITS - done), strict=True
            )
            print(
                f"| {done} | {' | '.join(f'{statistics.median(c) / 1024:.1f}' for c in columns)} |"
            )


if __name__ == "__main__":
    main()
