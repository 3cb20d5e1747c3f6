"""Causes that are steps which came or went."""

from collections import Counter
from collections.abc import Iterator, Sequence

from crucible_timer.causes.differences import Differences, TimedStep
from crucible_timer.model.record import Step, StepKind
from crucible_timer.model.verdicts import Cause
from crucible_timer.phrases import counted, format_bytes, format_seconds, some_of


def cause_at(kind: str, text: str, step: Step, seconds: float, by_kernel: bool = True) -> Cause:
    place = f" ({step.where})" if step.where else ""
    return Cause(kind, text + place, step.name if by_kernel else "", step.where, seconds)


def _is_copy(step: Step) -> bool:
    return step.kind is StepKind.COPY or (step.kind is StepKind.LAUNCH and step.bytes > 0)


def copies(differences: Differences) -> Iterator[Cause]:
    for sign, steps in ((1, differences.added), (-1, differences.dropped)):
        for step, seconds in steps:
            if _is_copy(step):
                how = f"by {step.name}" if step.kind is StepKind.LAUNCH else step.name
                copy = f"copy of {format_bytes(step.bytes)} {how}"
                text = f"there is a new {copy}" if sign > 0 else f"a {copy} is gone"
                yield cause_at("copy", text, step, sign * seconds, by_kernel=False)
    for old, new in differences.shared:
        if new.step.kind is StepKind.COPY and old.step.bytes != new.step.bytes:
            text = f"a copy {new.step.name} went from {format_bytes(old.step.bytes)}"
            text += f" to {format_bytes(new.step.bytes)}"
            yield cause_at("copy", text, new.step, new.seconds - old.seconds, by_kernel=False)


def kernels(differences: Differences) -> Iterator[Cause]:
    def listed(steps: Sequence[TimedStep]) -> str:
        totals, counts = Counter[str](), Counter(step.name for step, _ in steps)
        for step, seconds in steps:
            totals[step.name] += seconds  # type: ignore[assignment]
        return some_of(
            [
                f"{name} ({format_seconds(seconds)})"
                if counts[name] == 1
                else f"{name} ({counts[name]:,} times, {format_seconds(seconds)})"
                for name, seconds in totals.most_common()
            ]
        )

    added, dropped = (
        [
            one
            for one in steps
            if one.step.kind in (StepKind.LAUNCH, StepKind.MEMSET) and not _is_copy(one.step)
        ]
        for steps in (differences.added, differences.dropped)
    )
    if not added and not dropped:
        return
    costliest = max(added or dropped, key=lambda one: one.seconds).step
    added_s = sum(one.seconds for one in added) - sum(one.seconds for one in dropped)
    if not added:
        text = f"it no longer runs {listed(dropped)}"
    elif not dropped:
        text = f"it now also runs {listed(added)}"
    else:
        text = f"it now runs {listed(added)} in place of {listed(dropped)}"
    if len(added) == len(dropped) == 1 and (
        lost := _lost_alignment(dropped[0].step, added[0].step)
    ):
        yield cause_at("argument", f"{lost}, so {text}", costliest, added_s, by_kernel=False)
    else:
        yield cause_at("kernels", text, costliest, added_s, by_kernel=False)


def streams(differences: Differences) -> Iterator[Cause]:
    """A change in the number of streams, by which the same steps overlap more or less."""
    sides = [[one.step for one in side] for side in zip(*differences.shared, strict=True)]
    before, after = ({s.stream for s in side if s.kernel} for side in sides or ([], []))
    if len(before) != len(after):
        moved = next(new for old, new in zip(*sides, strict=True) if old.stream != new.stream)
        text = f"its kernels run on {counted(len(after), 'stream')}, not {len(before)}"
        yield cause_at("kernels", text, moved, differences.unexplained_s, by_kernel=False)


def _lost_alignment(old: Step, new: Step) -> str | None:
    """For which libraries choose another kernel."""
    before, after = (
        min((one.alignment for one in step.kernel.arguments if one.alignment), default=0)
        if step.kernel
        else 0
        for step in (old, new)
    )
    return (
        f"a pointer is aligned to {after} bytes, not {before}" if 0 < after < 16 <= before else None
    )


def waits(differences: Differences) -> Iterator[Cause]:
    """New or dropped waits, allocations and module loads.

    These cost the GPU no time of their own, so they answer for what its steps leave open.
    """
    for step_kind, kind, action in (
        (StepKind.MODULE_LOAD, "recompile", "compiles or loads a module"),
        (StepKind.ALLOCATION, "sync", "asks the driver for memory"),
        (StepKind.SYNC, "sync", "makes the host wait for the GPU"),
    ):
        added, dropped = (
            [step for step, _ in steps if step.kind is step_kind]
            for steps in (differences.added, differences.dropped)
        )
        if len(added) != len(dropped):
            after = len(added) + sum(new.step.kind is step_kind for _, new in differences.shared)
            before = after - len(added) + len(dropped)
            text = f"a warm call {action} {counted(after, 'time')}, not {before:,}"
            if after + before == 1:
                text = f"a warm call {'now' if after else 'no longer'} {action}"
            step = (added if after > before else dropped)[0]
            yield cause_at(kind, text, step, differences.unexplained_s, by_kernel=False)
