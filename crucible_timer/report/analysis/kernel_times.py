"""Each kernel's time on the two sides of a step."""

from collections import defaultdict
from typing import NamedTuple

from crucible_timer.model.record import Profile, StepKind

_MOST_KERNELS = 8


class KernelTime(NamedTuple):
    """Summed over its launches in one call. A side that does not launch it has None."""

    name: str
    before: float | None
    after: float | None


def kernel_times(old: Profile | None, new: Profile | None) -> tuple[KernelTime, ...]:
    """The largest move first. Empty unless both sides were timed."""
    if not (old and new and any(old.step_seconds) and any(new.step_seconds)):
        return ()
    before, after = _seconds_by_name(old), _seconds_by_name(new)
    times = [KernelTime(name, before.get(name), after.get(name)) for name in before | after]
    times.sort(key=lambda one: -abs((one.after or 0.0) - (one.before or 0.0)))
    if len(rest := times[_MOST_KERNELS - 1 :]) > 1:
        sums = sum(one.before or 0.0 for one in rest), sum(one.after or 0.0 for one in rest)
        times[_MOST_KERNELS - 1 :] = [KernelTime(f"{len(rest):,} others", *sums)]
    return tuple(times)


def _seconds_by_name(profile: Profile) -> dict[str, float]:
    assert profile.record  # it has times
    seconds: dict[str, float] = defaultdict(float)
    for step, spent in zip(profile.record.steps, profile.step_seconds, strict=True):
        if spent:
            seconds[f"copy {step.name}" if step.kind is StepKind.COPY else step.name] += spent
    return dict(seconds)
