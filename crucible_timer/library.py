"""`measure` and `compare`, for scripts and notebooks. Their intervals describe one process."""

import inspect
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Method
from crucible_timer.model.round import Round
from crucible_timer.options import check_option
from crucible_timer.timing.sampler import resolve_clock, take_interleaved
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.summaries import FEWEST_SAMPLES, Comparison, Timing
from crucible_timer.timing.workload import Workload

_WARMUPS = 200
_RESAMPLES = 2000
_CPU_TIMING = "CPU timing: there is no usable GPU, so the host clock was used"
_TOO_FEW = f"fewer than {FEWEST_SAMPLES} samples cannot give a 95% interval"
_LAZY = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)

Call = Callable[[], object]


def measure(
    fn: Call,
    *,
    clock: str = "auto",
    l2: str = "flush",
    samples: int = 30,
    reset: Call | None = None,
) -> Timing:
    """Time `fn()`. `reset()` runs untimed before each call.

    Raises CannotTimeError where the number would be wrong.
    """
    (one,) = _take("measure", [fn], reset, clock, l2, samples)
    return _timing(one, _resampled_medians([one])[0])


def compare(
    candidate: Call,
    baseline: Call,
    *,
    clock: str = "auto",
    l2: str = "flush",
    samples: int = 30,
    reset: Call | None = None,
) -> Comparison:
    """Time both afresh, their samples alternating. The options are those of `measure`."""
    new, old = _take("compare", [candidate, baseline], reset, clock, l2, samples)
    new_medians, old_medians = _resampled_medians([new, old])
    new_timing, old_timing = _timing(new, new_medians), _timing(old, old_medians)
    speedup = old_timing.median_ms / new_timing.median_ms
    tick = speedup * 1e3 * (new.tick_s / new_timing.median_ms + old.tick_s / old_timing.median_ms)
    low, high = _interval(old_medians / new_medians, speedup, tick)
    return Comparison(speedup, low, high, new_timing, old_timing)


def _take(
    caller: str, calls: Sequence[Call], reset: Call | None, clock: str, l2: str, samples: int
) -> list[Round]:
    samples = int(samples) if isinstance(samples, np.integer) else samples
    try:
        for name, value in (("clock", clock), ("l2", l2), ("samples", samples)):
            check_option(name, value, caller)
    except CrucibleError as error:
        raise ValueError(str(error)) from None
    resets = [] if reset is None else [reset]
    for call in (*calls, *resets):
        if not callable(call):
            raise TypeError(
                f"{caller} needs a function, such as `lambda: kernel(x)`, "
                f"but was given a {type(call).__name__}"
            )
        if any(is_lazy(call) for is_lazy in _LAZY):
            raise TypeError(
                f"{caller} needs a plain function: calling a generator or an async function "
                "runs none of its body"
            )
    method = Method(clock, l2, samples, warmups=_WARMUPS, fewest_samples=FEWEST_SAMPLES)
    workloads = [Workload([call], resets) for call in calls]
    resolve_clock(clock)  # a missing GPU is said before the call can trip over it
    for workload in workloads:
        workload.call_once()
    return take_interleaved(workloads, method, [audit_call(one, method) for one in workloads])


def _resampled_medians(rounds: Sequence[Round]) -> NDArray[np.float64]:
    """A row for each round. Samples taken side by side are drawn together, so drift cancels."""
    samples_s = np.array([one.samples_s for one in rounds])
    count = samples_s.shape[1]
    random = np.random.default_rng(0)
    batch = min(max(1_000_000 // count, 1), _RESAMPLES)  # bounds the memory
    return np.hstack(
        [
            np.median(samples_s[:, random.integers(count, size=(batch, count))], axis=-1)
            for _ in range(0, _RESAMPLES, batch)
        ]
    )


def _interval(resampled: NDArray[np.float64], centre: float, tick: float) -> tuple[float, float]:
    """Never narrower than the clock's tick."""
    low, high = np.quantile(resampled, (0.025, 0.975))
    return float(min(low, centre - tick / 2)), float(max(high, centre + tick / 2))


def _timing(one: Round, medians_s: NDArray[np.float64]) -> Timing:
    median_s = float(np.median(one.samples_s))
    low_s, high_s = _interval(medians_s, median_s, one.tick_s)
    notes = [note.text for note in one.notes]
    if one.cpu_timing:
        notes.append(_CPU_TIMING)
    if len(one.samples_s) < FEWEST_SAMPLES:
        notes.append(_TOO_FEW)
    return Timing(
        median_ms=median_s * 1e3,
        ci95_lo_ms=low_s * 1e3,
        ci95_hi_ms=high_s * 1e3,
        tier=one.tier,
        clock=one.clock,
        floor_ms=one.floor_s * 1e3,
        notes=tuple(notes),
        samples_ms=tuple(sample_s * 1e3 for sample_s in one.samples_s),
    )
