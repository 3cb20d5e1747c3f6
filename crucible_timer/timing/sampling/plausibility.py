"""Warns of a reading that the hardware cannot have produced."""

from crucible_timer.model.environment import Context
from crucible_timer.model.round import Note


def bandwidth_note(
    seconds: float, bytes_moved: float | None, context: Context, l2: str
) -> Note | None:
    peak = context.peak_bytes_per_s
    if not (peak and bytes_moved and seconds > 0 and bytes_moved / seconds > peak):
        return None
    cause = (
        'with l2 = "warm" the data probably came from the cache, so this is not memory bandwidth'
        if l2 == "warm"
        else "the call may not do all its work, or bytes_moved may count some twice; "
        "up to an L2 of writes can also still be in the cache when the kernel ends"
    )
    return Note(
        "above_peak_bandwidth",
        f"{bytes_moved / seconds / 1e9:,.0f} GB/s is more than the GPU's "
        f"{peak / 1e9:,.0f} GB/s: {cause}",
    )
