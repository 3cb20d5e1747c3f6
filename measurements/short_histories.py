"""False and missed marks in short histories of stock asv results, whose intervals are too narrow.

python -m measurements.short_histories
"""

from unittest import mock

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.steps import find_steps_in_columns

HISTORIES = 500
STATED_REACH = 0.02


def share_marked(commits: int, noise: float, step: float) -> float:
    """The step comes after the first quarter of the commits."""
    random, marked = np.random.default_rng(0), 0
    for _ in range(HISTORIES):
        values = np.exp(random.normal(0, noise, commits))
        values[commits // 4 :] *= step
        bounds = values * (1 - STATED_REACH), values * (1 + STATED_REACH)
        columns = Columns(values, *bounds, np.zeros(commits, np.intp))
        marked += bool(find_steps_in_columns(columns, Thresholds()))
    return marked / HISTORIES


def main() -> None:
    print("Histories with a mark, without and with the search for lasting steps")
    print(f"commits  noise  {'identical code':18}a step of 43%")
    for commits in (5, 8, 12):
        for noise in (0.02, 0.05, 0.10, 0.20):
            cells = []
            for step in (1.0, 1.43):
                with mock.patch(
                    "crucible_timer.stats.history.stretches.find_shift", return_value=None
                ):
                    without = share_marked(commits, noise, step)
                cells.append(f"{without:6.1%} {share_marked(commits, noise, step):6.1%}")
            print(f"{commits:7}{noise:7.0%}  " + "     ".join(cells))


if __name__ == "__main__":
    main()
