"""Grades how steady the GPU's clocks were, for one round and for a result made of many."""

import math
import statistics
from collections.abc import Sequence

from crucible_timer.model.round import Round, Telemetry, Tier
from crucible_timer.timing.cuda.telemetry import PINNED_RANGE_MHZ, Reading

_UNSTEADY_CV_PCT = 3.0
_HARDWARE_SLOWDOWNS = frozenset({"hw_thermal_slowdown", "hw_power_brake_slowdown"})
_ROUNDS_PER_OUTLIER = 8  # a result pulls in an outlier, which works for one in eight


def grade(readings: Sequence[Reading], pinned: bool = False) -> tuple[Tier, Telemetry | None]:
    if not readings:
        return Tier.B, None
    clocks_mhz = [reading.sm_clock_mhz for reading in readings]
    telemetry = Telemetry(
        min(clocks_mhz),
        max(clocks_mhz),
        round(_variation_pct(clocks_mhz), 3),
        tuple(sorted({reason for reading in readings for reason in reading.reasons})),
    )
    return _tier(telemetry, pinned), telemetry


def mean_clock_mhz(readings: Sequence[Reading]) -> float | None:
    return statistics.fmean(reading.sm_clock_mhz for reading in readings) if readings else None


def _variation_pct(clocks_mhz: Sequence[float]) -> float:
    return 100 * statistics.pstdev(clocks_mhz) / statistics.fmean(clocks_mhz)


def _tier(telemetry: Telemetry, pinned: bool) -> Tier:
    slowed = _HARDWARE_SLOWDOWNS.intersection(telemetry.throttle_reasons)
    if slowed or telemetry.sm_clock_cv_pct > _UNSTEADY_CV_PCT:
        return Tier.C
    held = telemetry.sm_clock_max_mhz - telemetry.sm_clock_min_mhz <= PINNED_RANGE_MHZ
    return Tier.A if pinned and held else Tier.B


def combine(rounds: Sequence[Round], pinned: bool = False) -> tuple[Tier, Telemetry | None]:
    """The tier and telemetry of several rounds together.

    Rounds that were each steady, but at different clocks, make an unsteady result.

    `pinned` says that the caller itself had locked the clocks.
    """
    tiers = [one.tier for one in rounds]
    telemetry = _pooled(rounds)
    if tiers.count(Tier.C) > len(tiers) // _ROUNDS_PER_OUTLIER:
        return Tier.C, telemetry
    if telemetry is None:
        return Tier.B, None
    return _tier(telemetry, pinned or set(tiers) == {Tier.A}), telemetry


def _pooled(rounds: Sequence[Round]) -> Telemetry | None:
    seen = [one.telemetry for one in rounds if one.telemetry]
    if not seen:
        return None
    means_mhz = [
        one.sm_clock_mean_mhz or one.telemetry.sm_clock_max_mhz for one in rounds if one.telemetry
    ]
    between_pct = _variation_pct(means_mhz)
    within_pct = math.sqrt(statistics.fmean(one.sm_clock_cv_pct**2 for one in seen))
    return Telemetry(
        min(one.sm_clock_min_mhz for one in seen),
        max(one.sm_clock_max_mhz for one in seen),
        round(math.hypot(between_pct, within_pct), 3),
        tuple(sorted({reason for one in seen for reason in one.throttle_reasons})),
    )
