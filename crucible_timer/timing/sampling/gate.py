"""Sizes the gate: the spin that keeps the GPU waiting while the host queues a call.

The spin ends by itself, so a call that waits for the GPU cannot deadlock on it.
"""

from collections.abc import Callable

from crucible_timer.timing.sampling.sample import Sample

LONGEST_GATE_S = 0.25
_HEADROOM = 1.3
_MARGIN_S = 60e-6
TRIES = 5


class Gate:
    def __init__(self, queueing_s: float = 0.0) -> None:
        self.lost_calls = 0  # that outran the gate after it had begun to hold
        self._has_held = False
        self._least_s = self._slowest_s = 0.0
        self._misses_at_longest = 0
        self._fit(queueing_s)

    def _fit(self, queueing_s: float) -> None:
        self.seconds = min(max(_HEADROOM * queueing_s + _MARGIN_S, self._least_s), LONGEST_GATE_S)

    def pass_through(self, attempt: Callable[[float], Sample], tries: int = TRIES) -> Sample | None:
        """The first attempt that the gate held, or None if calls keep outlasting it."""
        for _ in range(tries):
            sample = attempt(self.seconds)
            if sample.gate_held:
                self._has_held = True
                # To the slowest so far, since each miss costs a round the samples that it has.
                self._slowest_s = max(self._slowest_s, sample.queueing_s)
                self._fit(self._slowest_s)
                return sample
            self._misses_at_longest += self.seconds == LONGEST_GATE_S
            self._fit(2 * max(sample.queueing_s, self.seconds))
            if self._has_held:
                # This may be the heavy one of every few calls. A gate that shrank again would
                # lose each of those, and keep only the light ones.
                self._least_s = self.seconds
                self.lost_calls += 1
            if self._misses_at_longest == 2 or self.lost_calls == TRIES:
                break
        return None
