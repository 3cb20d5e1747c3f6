"""A check of 60 cases against a plain `do_bench` script run on both commits, with warm caches.

python -m measurements.check_speed [--changed 0 1 9] [--repeats N] [--workers N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crucible_timer.engine.workers.capacity import WORKERS_VARIABLE
from crucible_timer.git import git
from measurements.planted_repo import check, make_repo, sources
from measurements.workload_repo import add_commit

# Those that get faults come first.
_NAMES = (
    *("nudge", "scale", "relax", "gelu", "swish", "shift", "silu", "row_sums", "rms_norm"),
    *("matmul", "square", "halve"),
)
_SCRIPT = "--script", "-m benchmarks.bench"
_ROWS = (256, 512, 1024, 2048, 4096)


def do_bench_s(root: Path, commit: str) -> float:
    git(root, "checkout", "--quiet", commit)
    began = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.bench"]
    subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changed", type=int, nargs="+", default=[0, 1, 9], help="operations")
    parser.add_argument("--repeats", type=int, default=0, help="checks of 24 cases, first head")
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
        with ThreadPoolExecutor() as pool:  # these fill the caches
            for commit in (base, heads[max(heads)]):
                git(root, "worktree", "add", "--quiet", "--detach", f"{folder}/{commit}", commit)
                pool.submit(do_bench_s, Path(folder, commit), commit)
            check(root, base, heads[max(heads)], *_SCRIPT, "-b", "rows=256")
        base_s = do_bench_s(root, base)
        for count, head in heads.items():
            plain_s = base_s + do_bench_s(root, head)
            _, printed, check_s = check(root, base, head, *_SCRIPT)
            times = f"check {check_s:.1f} s, do_bench {plain_s:.1f} s: {check_s / plain_s:.2f}"
            print(printed, f"{count * len(_ROWS)} cases changed: {times}\n", sep="\n", flush=True)
        config = json.loads((root / "asv.conf.json").read_text())
        config["crucible"] = {"compare_answer": False}
        (root / "quiet.json").write_text(json.dumps(config))
        first = base, heads[options.changed[0]], *_SCRIPT
        print(f"Without answers: {check(root, *first, '--config', 'quiet.json')[2]:.1f} s")
        for _ in range(options.repeats):
            verdicts, _, check_s = check(root, *first, "-b", "rows=(256|4096)")
            print(f"{len(verdicts['findings'])} findings in {check_s:.1f} s: {verdicts['summary']}")


if __name__ == "__main__":
    main()
