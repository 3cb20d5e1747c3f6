"""Records the GPU work of calls with CUPTI, through torch's profiler or our subscription.

An empty kernel on a private stream is launched before and after each call. CUPTI numbers launches
in order, so the call's work is what lies between the two, whatever its name, stream or thread.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from crucible_timer.timing.cuda import cupti
from crucible_timer.timing.device import Activity, NoProfilerError, Trace, split_at_markers

has_run = False  # CUPTI stays attached to the process once it has been used


class _MarkedTrace:
    def __init__(self, marker_stream: Any) -> None:
        self._marker_stream = marker_stream
        self.calls = 0
        self._work: list[list[Activity]] = []

    def mark(self) -> None:
        with torch.cuda.stream(self._marker_stream):
            torch.cuda._sleep(0)

    def run(self, call: Callable[[], object]) -> None:
        self.mark()
        call()
        self.mark()
        self.calls += 1

    def work_of(self, number: int) -> Sequence[Activity]:
        return self._work[number]

    def file(self, launched: Sequence[Activity]) -> None:
        self._work = split_at_markers(launched, self.calls)


def _is_gpu_work(event: Any) -> bool:
    # torch 2.4 cannot be asked. Annotations begin on the CPU, which we do not have it record.
    is_annotation = hasattr(event, "is_user_annotation") and event.is_user_annotation()
    return event.device_type() == torch.autograd.DeviceType.CUDA and not is_annotation


def _activity(event: Any) -> Activity:
    start_ns = event.start_ns()
    return Activity(
        event.name(),
        event.device_index(),
        event.device_resource_id(),
        start_ns,
        start_ns + event.duration_ns(),
    )


@contextmanager
def record_trace(marker_stream: Any) -> Iterator[Trace]:
    global has_run
    if cupti.subscription:
        trace = _MarkedTrace(marker_stream)
        with cupti.subscription.timing() as numbered:
            trace.mark()
            yield trace
        trace.file([activity for _, activity in numbered])
        return
    if torch.autograd._profiler_enabled() or torch.autograd.profiler._is_profiler_enabled:
        raise NoProfilerError("another profiler is running")
    trace = _MarkedTrace(marker_stream)
    torch.cuda.synchronize()
    try:
        # torch.profiler wraps this class, and first spends seconds on importing the compiler.
        profiler = torch.autograd.profiler.profile(
            use_device="cuda", use_cpu=False, use_kineto=True
        )
        profiler.__enter__()
    except (RuntimeError, AssertionError) as error:
        raise NoProfilerError(str(error)) from error
    has_run = True
    try:
        trace.mark()
        yield trace
    finally:
        profiler.__exit__(None, None, None)
    on_card = [event for event in profiler.kineto_results.events() if _is_gpu_work(event)]
    on_card.sort(key=lambda event: (event.correlation_id(), event.start_ns()))
    trace.file([_activity(event) for event in on_card])
