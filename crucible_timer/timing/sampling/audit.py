"""Looks at one profiled call for what events cannot see: no work, or work outside the timed part.

The call is queued between two spins on the timed stream: the gate, and a fence that stands where
the end event would. Work that starts before the gate ends, or ends after the fence, is not timed.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Note
from crucible_timer.timing import sampler
from crucible_timer.timing.device import Activity, Device, NoProfilerError, span_s
from crucible_timer.timing.sampling.gate import TRIES, Gate
from crucible_timer.timing.sampling.gpu_case import (
    NO_GPU_WORK,
    GateGaveWayError,
    GpuCase,
    require_work,
)
from crucible_timer.timing.sampling.sample import Sample
from crucible_timer.timing.workload import CannotTimeError, Workload

_TIMESTAMP_SLACK_NS = 500
_PROFILER_DELAY_S = 1e-3
_LOOKS = 3
# Each stream has an offset of its own, of about 0.1 µs a kernel. It matters less to a longer call.
_STREAMS_FOR_CALLS_UP_TO_S = {30: 5e-6, 8: 300e-6}
_MOST_SPREAD_BYTES = 2 << 30  # every stream needs its own temporaries
_LEFTOVER_S = 50e-6
_LONG_CALL_S = 0.5e-3
_JOIN = "Join it before returning, with torch.cuda.current_stream().wait_stream(stream)"


@dataclass(frozen=True)
class _Look:
    gate: Activity
    work: Sequence[Activity]
    fence: Activity
    was_held: bool  # the whole call was queued before the gate opened

    @property
    def elsewhere(self) -> list[Activity]:
        return [one for one in self.work if one.place != self.gate.place]

    @property
    def early(self) -> list[Activity]:
        return [o for o in self.elsewhere if o.start_ns < self.gate.end_ns - _TIMESTAMP_SLACK_NS]

    @property
    def late(self) -> list[Activity]:
        return [o for o in self.elsewhere if o.end_ns > self.fence.start_ns + _TIMESTAMP_SLACK_NS]


def audit_call(workload: Workload, method: Method, waits: bool = False) -> Audit:
    """Work out how the call must be timed.

    Raises CannotTimeError where a reading would be wrong.

    `waits` says that the call is known to synchronize.
    """
    if not sampler.is_on_gpu(workload, method):
        return Audit()
    device = sampler.open_device()
    case = GpuCase(device, workload, replace(method, warmups=3, warmup_s=None), Audit())
    try:
        return _audit_by_profile(device, case, waits)
    except NoProfilerError as error:
        _refuse_leftover_work(device, case)
        is_long = _reading_s(device, case) >= _LONG_CALL_S
        text = f"the audit did not run ({error}), so work on other streams may have been missed"
        return Audit(notes=(Note("not_audited", text),), is_long=is_long)


def _audit_by_profile(device: Device, case: GpuCase, waits: bool) -> Audit:
    look = _look(device, case, Audit(), 2 if waits else TRIES)  # each try's gate is longer
    _refuse_absent_work(look)
    audit = Audit(
        saw_work=len(look.elsewhere) < len(look.work),
        is_long=span_s(look.work) >= _LONG_CALL_S,
        escapes_gate=waits and not look.was_held,  # so that no round tries ever longer gates
    )
    if not look.elsewhere:
        return replace(audit, spare_streams=_streams_to_spread_over(device, case, look))
    if look.early and not audit.escapes_gate and device.can_hold_all_streams:
        audit = replace(audit, hold_all_streams=True)
        look = _look(device, case, audit)
    if look.early and not waits and (own := _audit_on_its_stream(device, case, look)):
        return own
    if look.early:
        audit = replace(audit, hold_all_streams=False, escapes_gate=True)
        look = _look(device, case, audit)
    # A case fails only on repeated evidence.
    if look.late and all(_look(device, case, audit).late for _ in range(_LOOKS - 1)):
        if own := _audit_on_its_stream(device, case, look):
            return own
        stray = max(look.late, key=lambda one: one.end_ns)
        raise CannotTimeError(
            f"{stray.name:.80} runs on stream {stray.stream} of cuda:{stray.device}, which is "
            f"never joined to the timed stream, so its time would be missed. {_JOIN}"
        )
    return audit


def _audit_on_its_stream(device: Device, case: GpuCase, look: _Look) -> Audit | None:
    """Where all the work is on one other stream, the events can stand there."""
    if len({one.place for one in look.work}) > 1:
        return None
    try:
        moved = case.on_its_stream()
    except CannotTimeError:
        return None
    # It may take a new stream for each call, or launch from a thread after it has returned.
    for _ in range(_LOOKS):
        again = _look(device, moved, Audit())
        if again.elsewhere or not again.work or again.fence.name != again.gate.name:
            return None
    return replace(moved.audit, saw_work=True, is_long=span_s(look.work) >= _LONG_CALL_S)


def _look(device: Device, case: GpuCase, audit: Audit, tries: int = TRIES) -> _Look:
    def fenced(gate_s: float, call: Callable[[], object]) -> None:
        device.hold(gate_s)
        device.record_start()  # again, so that the sample says whether this gate held
        if audit.hold_all_streams:
            device.hold_all_streams()
        call()
        device.hold(0)

    with device.tracing() as trace:

        def attempt(gate_s: float) -> Sample:
            return case.attempt(None, lambda call: trace.run(lambda: fenced(gate_s, call)))

        held = None
        if audit.escapes_gate:
            attempt(0)
        else:
            held = Gate(case.gate.seconds + _PROFILER_DELAY_S).pass_through(attempt, tries)
    launched = trace.work_of(trace.calls - 1)
    if len(launched) < 2:
        raise NoProfilerError("CUPTI lost some of its records")
    gate, *work, fence = launched
    return _Look(gate, work, fence, held is not None)


def _refuse_absent_work(look: _Look) -> None:
    if not look.work:
        raise CannotTimeError(NO_GPU_WORK)
    if look.fence.place != look.gate.place:
        raise CannotTimeError(
            f"the call leaves stream {look.fence.stream} of cuda:{look.fence.device} current. "
            "Switch back before returning, as `with torch.cuda.stream(stream)` does"
        )
    if all(one.device != look.gate.device for one in look.work):
        other = look.work[0].device
        raise CannotTimeError(
            f"the call runs on cuda:{other}, but cuda:{look.gate.device} is timed. Choose the GPU "
            f"with CUDA_VISIBLE_DEVICES, or call torch.cuda.set_device({other}) in setup"
        )


def _streams_to_spread_over(device: Device, case: GpuCase, look: _Look) -> int:
    counts = [n for n, most_s in _STREAMS_FOR_CALLS_UP_TO_S.items() if span_s(look.work) <= most_s]
    if not counts:
        return 0
    reserved_before = device.reserved_bytes()
    try:
        with device.on_spare_stream(0):
            case.attempt(None)  # a stream's first use may set up a workspace
            moved = _look(device, case, Audit(escapes_gate=True))  # only the places matter
    except Exception:  # the call works on its own stream, and so it stays there
        device.drain()
        return 0
    if moved.elsewhere or len(moved.work) != len(look.work):
        return 0
    bytes_each = device.reserved_bytes() - reserved_before
    return max((n for n in counts if n * bytes_each <= _MOST_SPREAD_BYTES), default=0)


def _refuse_leftover_work(device: Device, case: GpuCase) -> None:
    """Without a profile, only stray work that outlasts the timed stream by far can be seen."""

    def drain_s() -> float:
        began = perf_counter()
        device.drain()
        return perf_counter() - began

    def leftover_s() -> float:
        case.attempt(None)
        return drain_s() - drain_s()

    if all(leftover_s() > _LEFTOVER_S for _ in range(2 * _LOOKS)):
        raise CannotTimeError(
            f"work on another stream goes on after the timed stream has finished. {_JOIN}"
        )


def _reading_s(device: Device, case: GpuCase) -> float:
    """Refuses a timed stream with nothing on it."""
    try:
        reading_s = statistics.median(case.sample_s(n) for n in range(_LOOKS))
    except GateGaveWayError:
        return case.sample_s(0)
    require_work(device, reading_s)
    return reading_s
