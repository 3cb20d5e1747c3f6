"""Replays recorded host times of identical code through the thresholds of `host_time`.

python -m measurements.host_time FILE

The file holds `{"checks": [{case: {"base": [µs, ...], "head": [µs, ...]}}]}`, one number a round.
"""

import argparse
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from crucible_timer.files import read_json
from crucible_timer.model.result import Cost
from crucible_timer.stats.costs import judge_cost
from crucible_timer.timing.probes.host_time import KIND

_BASE_US = 20
_PLANTED_US = (30, 35, 40, 170)


def verdict(base: Sequence[float], head: Sequence[float], factor: float, gain_us: float) -> str:
    """`factor` scales both sides, and the head's noise grows with its time."""
    old, new = (
        Cost(KIND, tuple(1e-6 * factor * growth * us for us in rounds))
        for rounds, growth in ((base, 1), (head, 1 + gain_us / _BASE_US))
    )
    return judge_cost(old, new).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    checks = read_json(parser.parse_args().file)["checks"]
    pairs = [(case["base"], case["head"]) for check in checks for case in check.values()]
    pairs += [(head, base) for base, head in pairs]
    identical = Counter(verdict(base, head, 1, 0) for base, head in pairs)
    print(f"Identical code, {len(pairs)} comparisons: {dict(identical)}")
    for planted_us in _PLANTED_US:
        found = Counter(
            verdict(base, head, _BASE_US / statistics.median([*base, *head]), planted_us - _BASE_US)
            for base, head in pairs
        )
        print(f"{_BASE_US} µs to {planted_us} µs: {found['worse'] / len(pairs):.1%} found")
    sys.exit(bool(identical["worse"] or identical["better"]))


if __name__ == "__main__":
    main()
