"""Simulate a sweep on more GPUs than are at hand, with the sweep's own plan and measured costs.

Every GPU builds every commit, and starts one process for the audit and one for each round. The
cluster's start, the network and the client's writing of results are left out.
"""

import argparse
import heapq
import math
from dataclasses import dataclass, fields

from crucible_timer.config import Settings
from crucible_timer.sweep.plan import CaseGroup, Schedule


@dataclass(frozen=True)
class Costs:
    build_s: float  # of one commit
    start_s: float  # of one forked process, CUDA's start included
    round_s: float  # of one case
    audit_s: float  # of one case


def simulate(
    costs: Costs, workers: int, *, commits: int, cases: int, together: int, rounds: int
) -> float:
    """Seconds until the last result. `together` cases share a baseline, and so a GPU."""
    names, every_commit = [str(case) for case in range(cases)], (1 << commits) - 1
    plan = Schedule[None](
        CaseGroup(dict.fromkeys(names[first : first + together], every_commit))
        for first in range(0, cases, together)
    )
    case_s = costs.audit_s + rounds * costs.round_s
    overhead_s = costs.build_s + (1 + rounds) * costs.start_s
    cards = [f"card {number}" for number in range(workers)]
    idle, now_s = set(cards), 0.0
    running: list[tuple[float, str, int, list[str]]] = []
    while plan.unstored:
        plan.use(cards)
        for card in sorted(idle):
            if work := plan.next_for(card):
                idle.remove(card)
                heapq.heappush(running, (now_s + overhead_s + len(work[1]) * case_s, card, *work))
        now_s, card, slot, measured = heapq.heappop(running)
        idle.add(card)
        results = dict.fromkeys(measured, (None, case_s))
        plan.finish(card, slot, results, overhead_s + len(measured) * case_s)
    return now_s


def main() -> None:
    parser = argparse.ArgumentParser("python -m measurements.sweep_scaling", description=__doc__)
    for name, what in {
        "build": "one commit's build",
        "start": "a process's start",
        "round": "one round of one case",
        "audit": "one case's audit",
    }.items():
        parser.add_argument(f"--{name}-s", type=float, required=True, help=f"seconds for {what}")
    sizes = {"commits": 500, "cases": 200, "together": 2, "rounds": Settings().rounds}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8, 64])
    arguments = vars(parser.parse_args())
    sizes = {name: arguments[name] for name in sizes}
    seconds = {field.name: arguments[field.name] for field in fields(Costs)}
    if not all(0 < cost < math.inf for cost in seconds.values()):
        parser.error("every cost must be above 0")
    if min(*sizes.values(), *arguments["workers"]) < 1:
        parser.error("every count must be at least 1")
    counts = sorted({1, *arguments["workers"]})
    totals_s = {workers: simulate(Costs(**seconds), workers, **sizes) for workers in counts}
    print("Simulated:", ", ".join(f"{name} {value}" for name, value in (sizes | seconds).items()))
    print("\n| Workers | Simulated minutes | Seconds a commit | Speed-up |\n|---|---|---|---|")
    for workers, total_s in totals_s.items():
        commit_s, speedup = total_s / sizes["commits"], totals_s[1] / total_s
        print(f"| {workers} | {total_s / 60:.0f} | {commit_s:.1f} | {speedup:.1f} |")


if __name__ == "__main__":
    main()
