"""What a worker does with a case that is set up. Each step says when it needs the card."""

import resource
import sys
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

from crucible_timer.engine.messages import Answered, Footprint, Outcome, Surveyed, Task, Timed
from crucible_timer.model.case import VALUE, Method
from crucible_timer.model.record import Profile, StepKind
from crucible_timer.model.round import Audit
from crucible_timer.suites.suite import Ready, WrongAnswerError
from crucible_timer.timing import cupti, driver, sampler, tuning
from crucible_timer.timing.audit import audit_call
from crucible_timer.timing.card import describe_context
from crucible_timer.timing.device import NoProfilerError
from crucible_timer.timing.probes import read_costs
from crucible_timer.timing.probes.answer import take_answer, take_answer_with_inputs
from crucible_timer.timing.probes.functions import profile_functions
from crucible_timer.timing.workload import Workload

if TYPE_CHECKING:
    from crucible_timer.timing.probes.record import Recorded

Step = Callable[[Ready, Task, Callable[[], None]], Outcome]

_CALLS_BEFORE_SECOND_CHECK = 40
_CHECK_BUDGET_S = 0.5
_CALLS_BEFORE_RECORD = 2  # a fixed number, so that a call with state is at one point on every side
_CONTEXT_BYTES = 2**30  # a CUDA context with its libraries' code, and room to spare


def survey(ready: Ready, task: Task, take_card: Callable[[], None]) -> Surveyed:
    workload, case = ready.workload, task.case
    workload.call_once()
    sampler.drain()
    if case.method.clock == VALUE:
        return Surveyed(Audit(), footprint=_footprint())
    ready.check()
    answer = take_answer(workload) if case.compare_answer and not workload.times_own_loop else None
    if case.has_check:
        _check_again(ready)
    recorded, why_no_record = _record(workload, case.method)
    take_card()
    waits = bool(recorded and recorded.record.count(StepKind.SYNC))
    audit = audit_call(workload, case.method, waits)
    profile = Profile(functions=profile_functions(workload), why_no_record=why_no_record)
    if recorded:
        recorded = recorded.again(workload)
        profile = replace(profile, record=recorded.record, step_seconds=recorded.step_seconds)
    profile = replace(profile, tunings=tuning.choices_made())
    if cupti.subscription and cupti.subscription.saw_tuning:
        audit = replace(audit, notes=(*audit.notes, tuning.UNPINNED))
    machine_code = recorded.machine_code if recorded else {}
    costs = read_costs(workload, case.method, profile.record, sampled=False)
    index = sampler.timed_device_index()
    context = describe_context(index) if index else None
    return Surveyed(
        audit, costs, profile, machine_code, answer, footprint=_footprint(), context=context
    )


def answer_again(ready: Ready, task: Task, take_card: Callable[[], None]) -> Answered:
    return Answered(take_answer_with_inputs(ready.workload, ready.inputs))


def reach(ready: Ready, task: Task, take_card: Callable[[], None]) -> Answered:
    return Answered(None)


def time_round(ready: Ready, task: Task, take_card: Callable[[], None]) -> Timed:
    workload, method = ready.workload, task.case.method
    if sampler.is_on_gpu(workload, method):
        sampler.open_device()
        workload.call_once()  # it loads code, which other workers can do meanwhile
        sampler.drain()
    take_card()
    taken = sampler.take_round(workload, method, task.audit)
    taken = replace(taken, notes=taken.notes + ready.notes)
    costs = read_costs(workload, method, sampled=True)
    return Timed(taken, ready.work("bytes_moved"), ready.work("flops"), costs)


def _check_again(ready: Ready) -> None:
    """A kernel that keeps state between calls may be right only the first time."""
    deadline = perf_counter() + _CHECK_BUDGET_S
    for _ in range(_CALLS_BEFORE_SECOND_CHECK):
        ready.workload.call_once()
        sampler.drain()
        if perf_counter() > deadline:
            break
    try:
        ready.check()
    except WrongAnswerError as error:
        error.add_note(
            "It passed after the first call, and fails after later ones. If the call is meant to "
            "change its inputs, restore them in `reset`"
        )
        raise


def _record(workload: Workload, method: Method) -> tuple["Recorded | None", str | None]:
    """The record, or why there is none. Other workers may be using the card."""
    if cupti.subscription:
        cupti.subscription.stop_watching()  # what follows times kernels too
    if not sampler.is_on_gpu(workload, method):
        return None, None
    if not cupti.subscription:
        return None, cupti.why_not_subscribed
    from crucible_timer.timing.probes.record import take_record

    for _ in range(_CALLS_BEFORE_RECORD):
        workload.call_once()
    try:
        return take_record(cupti.subscription, workload), None
    except NoProfilerError as error:
        return None, str(error)


def _footprint() -> Footprint:
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if not sampler.torch_uses_cuda():
        # Another library may hold any share of the card.
        return Footprint(host_bytes, _CONTEXT_BYTES if driver.is_in_use() else 0)
    cuda = sys.modules["torch"].cuda
    held = sampler.memory_stats().get("reserved_bytes.all.current", 0) + _CONTEXT_BYTES
    is_shared = driver.attribute(cuda.current_device(), driver.Attribute.COMPUTE_MODE) == 0
    return Footprint(host_bytes, held, cuda.mem_get_info()[0] + held if is_shared else 0)
