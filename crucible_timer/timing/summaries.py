"""What the library's `measure` and `compare` return."""

from dataclasses import dataclass, field

from crucible_timer.model.round import Tier
from crucible_timer.phrases import format_seconds

FEWEST_SAMPLES = 6  # the range of fewer holds the median less than 95% of the time


@dataclass(frozen=True)
class Timing:
    """The median time of one call, with its 95% bootstrap interval."""

    median_ms: float
    ci95_lo_ms: float
    ci95_hi_ms: float
    tier: Tier
    clock: str
    floor_ms: float  # what the clock reads for an empty call; it is included in the times
    notes: tuple[str, ...]
    samples_ms: tuple[float, ...] = field(repr=False)

    @property
    def n(self) -> int:
        return len(self.samples_ms)

    @property
    def is_performance_valid(self) -> bool:
        return self.tier is not Tier.C and self.n >= FEWEST_SAMPLES

    def __str__(self) -> str:
        median, low, high = (
            format_seconds(ms / 1e3) for ms in (self.median_ms, self.ci95_lo_ms, self.ci95_hi_ms)
        )
        summary = f"{median} ({low} to {high}), n = {self.n}, {self.clock} clock, tier {self.tier}"
        return "; ".join((summary, *self.notes))


@dataclass(frozen=True)
class Comparison:
    """The baseline's median over the candidate's: above 1, the candidate is faster."""

    speedup: float
    speedup_ci_lo: float
    speedup_ci_hi: float
    candidate: Timing
    baseline: Timing

    @property
    def tier(self) -> Tier:
        return max(self.candidate.tier, self.baseline.tier)

    @property
    def is_performance_valid(self) -> bool:
        return self.candidate.is_performance_valid and self.baseline.is_performance_valid

    def __str__(self) -> str:
        return (
            f"speedup {self.speedup:.3f}× ({self.speedup_ci_lo:.3f} to {self.speedup_ci_hi:.3f})\n"
            f"  candidate: {self.candidate}\n  baseline:  {self.baseline}"
        )
