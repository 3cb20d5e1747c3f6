"""A script that dies only now and then, as one does whose own test has too tight a tolerance."""

from collections.abc import Iterable, Sequence

from crucible_timer.config import Config
from crucible_timer.engine import steps
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.messages import Stopped
from crucible_timer.engine.pool import Assignment, pool_size, run_assignments
from crucible_timer.model.result import Status
from crucible_timer.sides.build_key import differ_only_in_documents
from crucible_timer.sides.side import Side
from crucible_timer.suites.copies import Copies
from crucible_timer.suites.tracebacks import kind_of

# A script that dies in one run of ten gets through all of these once in thirty checks.
RUNS_TO_CLEAR_THE_HEAD = 32


def blame_deaths(sides: Sequence[Measurement]) -> None:
    """The last side's cases fail if its script has died, unless the base's dies in that way too."""
    *bases, head = sides

    def excuses(name: str) -> list[str]:
        """None from a base that has stopped, or the head would pass as one that mends it."""
        return [why for base in bases for tally in base.running([name]) for why in tally.deaths]

    def unexcused() -> dict[str, str]:
        return {
            tally.case.name: own[0]
            for tally in head.running(head.tallies)
            if tally.deaths and (own := deaths_unlike(tally.deaths, excuses(tally.case.name)))
        }

    config = head.engine.config
    if not unexcused() or any(run_the_same_code(config, base.side, head.side) for base in bases):
        return
    for base in bases:
        runs_left = RUNS_TO_CLEAR_THE_HEAD
        while runs_left and (tallies := base.running(unexcused())):
            count = min(pool_size([base], unexcused()), runs_left)
            run_assignments(steps.reach, [Assignment(base, tallies) for _ in range(count)], count)
            runs_left -= count
    for name, why in unexcused().items():
        was_base_tried = any(base.running([name]) for base in bases)
        head.tallies[name].stopped = Stopped(Status.FAILED, blamed(why, was_base_tried))


def deaths_unlike(deaths: Iterable[str], others: Iterable[str]) -> list[str]:
    known = set(map(kind_of, others))
    return [why for why in deaths if kind_of(why) not in known]


def blamed(why: str, was_base_tried: bool) -> str:
    base = f"; the base never died so, in {RUNS_TO_CLEAR_THE_HEAD} more runs either"
    return f"{why}\n  In other runs it got through{base if was_base_tried else ''}"


def run_the_same_code(config: Config, base: Side, head: Side) -> bool:
    if base.environment != head.environment or not (base.commit and head.commit):
        return False
    return differ_only_in_documents(Copies.of(config).repo, base.commit, head.commit)
