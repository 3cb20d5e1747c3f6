"""A script that dies only now and then, as one does whose own test has too tight a tolerance."""

from collections.abc import Sequence

from crucible_timer.engine import steps
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.messages import Stopped
from crucible_timer.engine.pool import Assignment, pool_size, run_assignments
from crucible_timer.model.result import Status
from crucible_timer.sides.build_key import differ_only_in_documents
from crucible_timer.suites.copies import Copies

# A script that dies in one run of ten gets through all of these once in thirty checks.
_RUNS_TO_CLEAR_THE_HEAD = 32


def blame_deaths(sides: Sequence[Measurement]) -> None:
    """The last side's cases fail if its script has died, unless the base's is as likely to."""
    *bases, head = sides

    def unexcused() -> list[str]:
        died = [tally.case.name for tally in head.running(head.tallies) if tally.deaths]
        return [name for name in died if not any(base.tallies[name].deaths for base in bases)]

    if not unexcused() or any(_run_the_same_code(base, head) for base in bases):
        return
    for base in bases:
        runs_left = _RUNS_TO_CLEAR_THE_HEAD
        while runs_left and (tallies := base.running(unexcused())):
            count = min(pool_size([base], unexcused()), runs_left)
            run_assignments(steps.reach, [Assignment(base, tallies) for _ in range(count)], count)
            runs_left -= count
    for tally in head.running(unexcused()):
        why = f"{tally.deaths[0]}\n  In other runs it got through"
        if any(base.running([tally.case.name]) for base in bases):
            why += f", and the base did in all of its own and {_RUNS_TO_CLEAR_THE_HEAD} more"
        tally.stopped = Stopped(Status.FAILED, why)


def _run_the_same_code(base: Measurement, head: Measurement) -> bool:
    old, new = base.side, head.side
    if old.environment != new.environment or not (old.commit and new.commit):
        return False
    return differ_only_in_documents(Copies.of(head.engine.config).repo, old.commit, new.commit)
