"""Each kernel's time on the two sides of a step."""

from typing import NamedTuple

from crucible_timer.model.record import Profile
from crucible_timer.stats.kernel_time import kernel_times

_MOST_KERNELS = 8


class KernelRow(NamedTuple):
    """Summed over its launches in one call. A side that does not launch it has None."""

    name: str
    before: float | None
    after: float | None


def largest_moves(old: Profile | None, new: Profile | None) -> tuple[KernelRow, ...]:
    """The largest move first. Empty unless both sides were timed."""
    times = [
        KernelRow(one.name, one.base or None, one.head or None) for one in kernel_times(old, new)
    ]
    if len(rest := times[_MOST_KERNELS - 1 :]) > 1:
        sums = sum(one.before or 0.0 for one in rest), sum(one.after or 0.0 for one in rest)
        times[_MOST_KERNELS - 1 :] = [KernelRow(f"{len(rest):,} others", *sums)]
    return tuple(times)
