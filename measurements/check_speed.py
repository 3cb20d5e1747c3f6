"""A check of 60 cases against a plain `do_bench` script run on both commits, with warm caches.

python -m measurements.check_speed [--changed 0 1 9] [--workers N]

It ends with the time from a save to its verdict under `check --watch`.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crucible_timer.engine.capacity import WORKERS_VARIABLE
from crucible_timer.git import git
from measurements.planted_repo import check, make_repo, sources
from measurements.workload_repo import add_commit

# Those that get faults come first.
_NAMES = (
    *("scale", "relax", "gelu", "swish", "shift", "silu", "row_sums", "rms_norm", "matmul"),
    *("square", "halve", "double"),
)
_ROWS = (256, 512, 1024, 2048, 4096)


def do_bench_s(root: Path, commit: str) -> float:
    git(root, "checkout", "--quiet", commit)
    began = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.bench"]
    subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def watch_s(root: Path, base: str) -> list[float]:
    """For two saves that each plant a fault in one operation, whose kernels are compiled."""
    git(root, "checkout", "--quiet", base)
    command = [sys.executable, "-m", "crucible_timer", "check", base, "--watch"]
    with subprocess.Popen(
        command, cwd=root, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as watch:

        def wait_for(words: str) -> str:
            return next(line for line in watch.stdout or () if words in line)

        try:
            seconds = []
            for name in _NAMES[:2]:
                wait_for("Watching")
                began = time.perf_counter()
                for path, text in sources([name], [name]).items():
                    (root / path).write_text(text, encoding="utf-8")
                print(wait_for("of those that run the edit"), end="")
                seconds.append(time.perf_counter() - began)
        finally:
            watch.send_signal(signal.SIGINT)
            watch.communicate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changed", type=int, nargs="+", default=[0, 1, 9], help="operations")
    parser.add_argument("--workers", help="the most at once")
    options = parser.parse_args()
    os.environ.update({WORKERS_VARIABLE: options.workers} if options.workers else {})
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "speed")
        base = make_repo(root, _NAMES, _ROWS)
        heads = {}
        for count in options.changed:
            files = sources(_NAMES, _NAMES[:count]) | {"ops/__init__.py": f"CHANGED = {count}\n"}
            heads[count] = add_commit(root, files, f"Change {count} operations")
        for commit in (base, heads[max(heads)]):  # these compile every kernel
            git(root, "checkout", "--quiet", commit)
            explain = [sys.executable, "-m", "crucible_timer", "explain"]
            subprocess.run(explain, cwd=root, check=True, stdout=subprocess.DEVNULL)
        base_s = do_bench_s(root, base)
        for count, head in heads.items():
            plain_s = base_s + do_bench_s(root, head)
            _, printed, check_s = check(root, base, head)
            times = f"check {check_s:.1f} s, do_bench {plain_s:.1f} s: {check_s / plain_s:.2f}"
            print(f"{count * len(_ROWS)} cases changed: {times}")
            print(*printed.splitlines()[-5:], "", sep="\n", flush=True)
        print("From a save to its verdict:", *(f"{s:.1f} s" for s in watch_s(root, base)))


if __name__ == "__main__":
    main()
