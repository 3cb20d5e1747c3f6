"""Which results may be compared, and how far unlike ones can differ with no change of code."""

from typing import NamedTuple

from crucible_timer.model.judgement import Reason
from crucible_timer.model.result import Metadata


class Allowance(NamedTuple):
    """The gap that two intervals must leave before a change counts."""

    relative: float
    absolute: float = 0.0


# Three GPUs of one model spanned 4.4% on a steady kernel, and 0.2 µs in the event floor. The
# range of three is 1.7 standard deviations; two GPUs then differ by up to 2.2 times that range.
CARDS_RELATIVE = 0.10
_EVENT_FLOOR_S = 0.5e-6

# Results without rounds say nothing of how processes differ. This is asv's own default factor.
BETWEEN_RUNS = Allowance(0.10)

# The hardware's brakes can cut the clock to a quarter between two readings of it.
_BRAKED_SWING = 4.0


def clock_swing(base: Metadata | None, head: Metadata | None) -> float | None:
    """The largest ratio that the GPU's clocks alone could make. None where they were not read."""
    if not (base and base.telemetry and head and head.telemetry):
        return None
    both = base.telemetry, head.telemetry
    if (slowest_mhz := min(one.sm_clock_min_mhz for one in both)) <= 0:
        return None
    swing = max(one.sm_clock_max_mhz for one in both) / slowest_mhz
    braked = any(reason.startswith("hw_") for one in both for reason in one.throttle_reasons)
    return max(swing, _BRAKED_SWING if braked else 1.0)


def between_cards(facts: Metadata) -> Allowance:
    return Allowance(CARDS_RELATIVE, _EVENT_FLOOR_S if facts.sampling.clock == "cuda" else 0.0)


def differ(one: object, other: object) -> bool:
    """Whether both are known, and differ."""
    return one is not None and other is not None and one != other


def why_incomparable(base: Metadata, head: Metadata) -> Reason | None:
    if base.sampling.clock != head.sampling.clock:
        return Reason.CLOCK_CHANGED
    if differ(base.context.gpu, head.context.gpu):
        return Reason.GPU_CHANGED
    if base.sampling != head.sampling:
        return Reason.SETTINGS_CHANGED
    return None


def is_edited_to_other_inputs(base: Metadata, head: Metadata) -> bool:
    """Whether an edit of the script gave the case other arrays, whatever it calls them."""
    before, after = (sorted(kind for _, kind in one.inputs) or None for one in (base, head))
    return differ(base.script, head.script) and differ(before, after)


def has_reshaped_input(base: Metadata, head: Metadata) -> bool:
    after = dict(head.inputs)
    return any(differ(kind, after.get(place)) for place, kind in base.inputs)


def environment_changes(base: Metadata, head: Metadata) -> list[str]:
    """What changed that can move a reading, such as "torch 2.10.0 → 2.11.0"."""
    before, after = environment(base), environment(head)
    return [
        f"{name} {before[name]} → {after[name]}"
        for name in before
        if differ(before[name], after.get(name))
    ]


def environment(facts: Metadata) -> dict[str, str | None]:
    context = facts.context
    parts = {"driver": context.driver, "CPU": context.cpu, **context.versions}
    if facts.sampling.clock != "host":  # the GPU's clocks leave the host's time out
        del parts["CPU"]
        parts.pop("python", None)
    return parts
