"""What two results say about a change, and why."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

MIN_ROUNDS = 8  # on each side, for a verdict by the rounds alone


def are_too_few(rounds: Any) -> Any:
    """Of a count of rounds, or an array of them. A result with none has asv's own interval."""
    return (rounds > 0) & (rounds < MIN_ROUNDS)


class Verdict(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    INCOMPARABLE = "incomparable"
    FAILED = "failed"
    SKIPPED = "skipped"

    @property
    def is_change(self) -> bool:
        return self in (Verdict.SLOWER, Verdict.FASTER)

    @property
    def is_compared(self) -> bool:
        """Whether both sides have readings, which were held against each other."""
        return self.is_change or self in (Verdict.SAME, Verdict.INCONCLUSIVE)


class Reason(StrEnum):
    """Why a verdict was given. The codes are stored in files, so none may change."""

    INTERVALS_SEPARATE = "intervals_separate"
    WITHIN_MARGIN = "within_margin"
    SAME_WORK = "same_work"
    SAME_LAUNCHES = "same_launches"
    NEGLIGIBLE = "negligible_share"
    LAUNCHES_CAME = "launches_came"
    LAUNCHES_WENT = "launches_went"
    ONLY_THE_BENCHMARK = "only_benchmark_edited"
    EXACTLY_BEYOND = "exact_change"
    EXACTLY_WITHIN = "exact_same"

    TOO_FEW_ROUNDS = "too_few_rounds"
    PROVISIONAL = "provisional"
    TOO_NOISY = "too_noisy"
    INTERVALS_OVERLAP = "intervals_overlap"
    NOT_REPRODUCED = "not_reproduced"
    OUTLIERS = "wild_rounds"
    BELOW_MIN_EFFECT = "below_min_effect"
    UNUSABLE_VALUES = "unusable_values"
    UNSTEADY_CLOCKS = "unsteady_clocks"
    QUICK_RUN = "quick_run"
    UNPROVEN = "unproven_across_cards"
    NOT_PAIRED = "not_proved_paired"
    ENVIRONMENT_CHANGED = "environment_changed"
    NO_ROUNDS = "no_rounds"

    BENCHMARK_CHANGED = "benchmark_changed"
    INPUTS_CHANGED = "inputs_changed"
    SETTINGS_CHANGED = "settings_changed"
    CLOCK_CHANGED = "clock_changed"
    GPU_CHANGED = "gpu_changed"
    BASE_MISSING = "base_missing"
    BASE_FAILED = "base_failed"
    BASE_SKIPPED = "base_skipped"
    BASE_INVALID = "base_invalid"
    HEAD_MISSING = "head_missing"
    ANSWER_CHANGED = "answer_changed"
    NEW = "new"
    GONE = "gone"

    HEAD_FAILED = "head_failed"
    HEAD_INVALID = "head_invalid"
    HEAD_SKIPPED = "head_skipped"
    STOPPED_RUNNING = "stopped_running"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Reason.INTERVALS_SEPARATE: "the 99% intervals separate",
    Reason.WITHIN_MARGIN: "a change as large as the margin is ruled out",
    Reason.EXACTLY_BEYOND: "the value is exact, and moved by at least min_effect",
    Reason.EXACTLY_WITHIN: "the value is exact, and moved too little to count, if at all",
    Reason.TOO_FEW_ROUNDS: f"too few rounds; a verdict needs {MIN_ROUNDS} on each side",
    Reason.TOO_NOISY: "too noisy to rule a change out; more rounds would narrow it",
    Reason.INTERVALS_OVERLAP: "a change is likely, but the intervals overlap; measure more rounds",
    Reason.NOT_REPRODUCED: "the change did not hold up in further rounds; measure it again",
    Reason.OUTLIERS: "some rounds read far from the rest; look for an autotuner or other load",
    Reason.BELOW_MIN_EFFECT: "past the margin but short of min_effect; raise margin to allow it",
    Reason.UNUSABLE_VALUES: "a reading is zero, negative or not finite, so there is no ratio",
    Reason.UNSTEADY_CLOCKS: "the GPU's clocks were unsteady (tier C); measure it again",
    Reason.QUICK_RUN: "a quick run is no evidence; measure it without --quick",
    Reason.UNPROVEN: "unproven: two GPUs can differ by this much; measure both commits on one",
    Reason.NOT_PAIRED: "unproven: the step has not been shown with both commits side by side",
    Reason.ENVIRONMENT_CHANGED: "the environment changed too, so the commit is not blamed",
    Reason.NO_ROUNDS: "two runs can differ by this much; it needs rounds, from `check` or a clock",
    Reason.BENCHMARK_CHANGED: "the benchmark's code changed",
    Reason.INPUTS_CHANGED: "its inputs have another shape or dtype, so the work is not the same",
    Reason.ONLY_THE_BENCHMARK: "the code under test is the same; only the edited benchmark gains",
    Reason.PROVISIONAL: "provisional: the check was interrupted before this case was settled",
    Reason.SETTINGS_CHANGED: "the sampling settings changed",
    Reason.CLOCK_CHANGED: "timed with different clocks",
    Reason.GPU_CHANGED: "measured on different GPU models",
    Reason.BASE_MISSING: "the base has no result",
    Reason.BASE_FAILED: "not compared: it failed at the base, and works at the head",
    Reason.BASE_SKIPPED: "not compared: it was skipped at the base",
    Reason.BASE_INVALID: "the base's stored value is not a measurement",
    Reason.ANSWER_CHANGED: "it takes less time, but its answer changed",
    Reason.SAME_WORK: "it launches the same kernels on the same inputs, and a few rounds agree",
    Reason.SAME_LAUNCHES: "the same code is launched in the same way, and its times agree",
    Reason.NEGLIGIBLE: "its share of the program's GPU time is negligible",
    Reason.LAUNCHES_CAME: "only the head makes these launches",
    Reason.LAUNCHES_WENT: "only the base makes these launches",
    Reason.HEAD_MISSING: "the head has no result",
    Reason.NEW: "it is new: only the head has this case",
    Reason.GONE: "it is gone: only the base has this case",
    Reason.HEAD_FAILED: "it failed at the head",
    Reason.HEAD_INVALID: "the head's stored value is not a measurement",
    Reason.HEAD_SKIPPED: "the benchmark declined to run",
    Reason.STOPPED_RUNNING: "it ran at the base, and declines to run at the head",
}


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    reason: Reason
    ratio: float | None = None  # head over base
    ratio_ci: tuple[float, float] | None = None  # 99%

    @property
    def could_hide(self) -> float | None:
        """The largest change, either way, that the interval allows: 0.07 for 7%."""
        if self.ratio_ci is None:
            return None
        return max(self.ratio_ci[1] - 1, 1 - self.ratio_ci[0])

    @property
    def shows_a_move(self) -> bool:
        """Whether the readings differ, proven or likely, whatever the cause."""
        return self.verdict.is_change or self.reason is Reason.INTERVALS_OVERLAP

    def withheld(self, reason: Reason) -> "Judgement":
        """The same figures, with no verdict drawn from them."""
        return replace(self, verdict=Verdict.INCONCLUSIVE, reason=reason)


class Mover(StrEnum):
    """Which of a case and its baseline changed."""

    KERNEL = "kernel"
    BASELINE = "baseline"
    BOTH = "both"
    NEITHER = "neither"
    UNKNOWN = "unknown"

    @property
    def words(self) -> str:
        return {
            Mover.KERNEL: "the kernel moved and its baseline did not",
            Mover.BASELINE: "the baseline moved and the kernel did not",
            Mover.BOTH: "the kernel and its baseline both moved",
            Mover.NEITHER: "neither the kernel nor its baseline moved",
            Mover.UNKNOWN: "the results do not show whether the kernel or its baseline moved",
        }[self]
