"""Whether the demo marks a harmless commit while load on the CPU comes and goes.

python -m measurements.demos_under_load [--demos 20]
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from crucible_timer.report import State
from crucible_timer.workflows.demo import run_demo

_SPELLS_S = (0.2, 8.0)
# The one case that each commit changes. Any other mark is false.
_CHANGED = {"Record peak": "time_scale_add", "Fuse": "time_add_relu"}


def load(seed: int, parent: int) -> None:
    """Busy and idle spells in turn. With one seed, all processes have the same ones."""
    spells, is_busy = random.Random(seed), False
    while os.getppid() == parent:
        ends, is_busy = time.monotonic() + spells.uniform(*_SPELLS_S), not is_busy
        while time.monotonic() < ends:
            bytes(1 << 22).count(1) if is_busy else time.sleep(0.01)


def one_demo(seed: int) -> Counter[str]:
    loads = [
        multiprocessing.get_context("fork").Process(
            target=load, args=(seed, os.getpid()), daemon=True
        )
        for _ in os.sched_getaffinity(0)
    ]
    for process in loads:
        process.start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            demo = run_demo(Path(folder, "demo"), lambda line: None)
    finally:
        for process in loads:
            process.terminate()
    counts = Counter({"false marks": 0, "real changes marked": 0})
    for change in demo.changes:
        subject = change.after.subject
        is_real = any(
            subject.startswith(s) and change.case.endswith(c) for s, c in _CHANGED.items()
        )
        if change.state is State.UNPROVEN:
            counts["unproven, real" if is_real else "unproven, harmless"] += 1
        elif not is_real:
            counts["false marks"] += 1
            print(f"  {change.state} at {subject!r}: {change.name} {change.judgement}")
        elif not change.series.cost:
            counts["real changes marked"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", type=int, default=20)
    count, total = parser.parse_args().demos, Counter[str]()
    for number in range(count):
        began, counts = time.monotonic(), one_demo(number)
        total.update(counts)
        print(f"demo {number + 1}: {dict(counts)}, {time.monotonic() - began:.0f} s", flush=True)
    print(f"{count} demos, with {len(_CHANGED) * count} real changes: {dict(total)}")


if __name__ == "__main__":
    main()
