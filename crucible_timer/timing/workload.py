"""The call to time, and the errors that say why it cannot be timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crucible_timer.timing.lazy import watched_call


class CannotTimeError(Exception):
    """A number for this call would be wrong. The message says why."""


class NoGpuError(NotImplementedError):
    """The clock needs a GPU and there is none, so the case is skipped."""


@dataclass(frozen=True)
class Workload:
    """The call to time: one for each set of buffers, taken in rotation."""

    calls: Sequence[Callable[..., Any]]
    resets: Sequence[Callable[[], object]] = ()  # none, or one for each call
    times_own_loop: bool = False  # each call takes `loops` and returns seconds

    def call_once(self) -> object:
        """Untimed, on the first set of buffers. Refuses a call that leaves its work unstarted."""
        for reset in self.resets[:1]:
            _run(reset)
        return _run(self.calls[0], 1) if self.times_own_loop else _run(self.calls[0])


def _run(call: Callable[..., object], *arguments: object) -> object:
    result, unstarted = watched_call(call, *arguments)
    if unstarted:
        raise CannotTimeError(unstarted[0])
    return result
