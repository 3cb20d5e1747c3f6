"""Inside a worker: one case, and the steps that the host orders for it."""

import contextlib
import gc
import resource
import sys
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from crucible_timer.engine.workers.messages import Answered, Footprint, SetUp, Surveyed, Timed
from crucible_timer.model.answer import Answer, AnswerComparison
from crucible_timer.model.case import VALUE, Case
from crucible_timer.model.record import Function, Profile, StepKind
from crucible_timer.model.round import Audit
from crucible_timer.suites.suite import Ready, WrongAnswerError
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing import sampler, tuning
from crucible_timer.timing.answers.answerer import Answerer, Loan
from crucible_timer.timing.answers.inputs import Inputs
from crucible_timer.timing.clocks import fresh_process_for
from crucible_timer.timing.context import describe_context
from crucible_timer.timing.cuda import cupti, driver, runtime
from crucible_timer.timing.device import NoProfilerError
from crucible_timer.timing.generators import seed_generators, seed_on_import
from crucible_timer.timing.host_functions import profile_functions
from crucible_timer.timing.probes import read_costs
from crucible_timer.timing.probes.kernel_time import time_kernels
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.sampling.blocks import RoundInBlocks

if TYPE_CHECKING:
    from crucible_timer.timing.cuda.recorder import Recorded

_CALLS_BEFORE_SECOND_CHECK = 40
_CHECK_BUDGET_S = 0.5
_CONTEXT_BYTES = 2**30  # a CUDA context with its libraries' code, and room to spare


class Visit:
    """One worker's stay at one case, with a method for each order that it can be given.

    A surveyor is told to set up, answer, perhaps lend or compare, audit, profile and leave.

    A sampler is told to set up, take its blocks and leave.
    """

    def __init__(self, case: Case, set_up: AbstractContextManager[Ready]) -> None:
        self._case, self._method, self._set_up = case, case.method, set_up
        self.held = contextlib.ExitStack()
        self.tunes = False
        self._recorded: Recorded | None = None
        self._why_no_record: str | None = None
        self._answerer: Answerer | None = None
        self._bytes_moved: int | None = None
        self._round: RoundInBlocks | None = None

    def set_up_to_survey(self) -> SetUp:
        """Set the case up, with first calls that compile, tune and show what they overwrite."""
        self._enter(is_seeded=True)
        for number in range(2):  # the first call makes gradients, to which the second adds
            if self._answers or self._ready.restores_inputs:
                self._inputs.keep()
            self._workload.call_once()
            runtime.drain()
            if number or self._method.clock == VALUE:
                break
            self._ready.check()
        self._inputs.find_overwritten()
        self._restore_before_each_call()
        self.tunes = bool(cupti.subscription and cupti.subscription.stop_watching())
        is_unwatched = self._is_on_gpu and not cupti.subscription
        return SetUp(self._inputs.overwritten, self.tunes, self.tunes or is_unwatched)

    def set_up_to_sample(self, seen: SetUp) -> None:
        self._enter(is_seeded=False)
        self.tunes, overwritten = seen.tunes, seen.overwritten
        if fresh_process_for(self._method.clock):
            return
        self._inputs.overwritten = overwritten if self._ready.restores_inputs else frozenset()
        self._inputs.keep(self._inputs.overwritten)
        if self._is_on_gpu or self._inputs.overwritten:
            self._workload.call_once()
            self._inputs.keep(self._inputs.overwritten)
        self._restore_before_each_call()
        if self._is_on_gpu:
            sampler.open_device()
            runtime.drain()

    def answer_and_record(self, with_samples: bool) -> Answered:
        """Take the answer and the record."""
        answer = Answer({}, why_none="the benchmark turns that off")
        if self._answers:
            try:
                self._answerer = Answerer(self._plain_workload, self._inputs)
                answer = self._answerer.take(with_samples)
            except Exception as error:
                answer = Answer({}, why_none=self._unless_the_call_fails(error))
            self._inputs.restore()
        elif self._case.compare_answer:
            answer = Answer({}, why_none="the call returns its own reading")
        if self._is_on_gpu:
            self._record()
        codes = self._recorded.machine_code if self._recorded else {}
        return Answered(answer, codes, self._inputs.function_name)

    def lend(
        self, limits: Mapping[str, float], inputs: Collection[str], folder: Path, in_place: bool
    ) -> Loan | str:
        """The loan, or why there is none."""
        assert self._answerer
        try:
            return self._answerer.lend(limits, inputs, folder, in_place)
        except Exception as error:
            return self._unless_the_call_fails(error)

    def put_loan_in_files(self, folder: Path) -> Loan | None:
        assert self._answerer
        with contextlib.suppress(OSError):  # a full disk
            return self._answerer.lend_again(folder, in_place=False)
        return None

    def compare(
        self, limits: Mapping[str, float], loan: Loan, borrows_inputs: bool
    ) -> AnswerComparison | str:
        assert self._answerer
        try:
            return self._answerer.compare(limits, loan, borrows_inputs)
        except Exception as error:
            return self._unless_the_call_fails(error)

    def finish_answering(self) -> None:
        """The last steps that may share the GPU."""
        if self._method.clock == VALUE:
            return
        if self._answerer and self._case.source:  # a benchmark states its own
            with contextlib.suppress(Exception):  # the call may check its inputs
                self._bytes_moved = self._answerer.bytes_moved()
        self._answerer = None
        self._inputs.restore()
        self._inputs.forget_the_unchanged()
        if self._case.has_check:
            self._check_again()
        runtime.drain()

    def finish_survey(self) -> Surveyed:
        """The rest of the survey, for which the GPU must be quiet."""
        workload, method, recorded = self._workload, self._method, self._recorded
        if method.clock == VALUE:
            return Surveyed(Audit(), footprint=_footprint())
        audit = audit_call(
            workload, method, bool(recorded and recorded.record.count(StepKind.SYNC))
        )
        notes = (*audit.notes, *[tuning.UNPINNED] * self.tunes)
        profile = Profile(why_no_record=self._why_no_record)
        if recorded:
            recorded = recorded.again(workload)
            profile = replace(profile, record=recorded.record, step_seconds=recorded.step_seconds)
        profile = replace(profile, tunings=tuning.choices_made())
        footprint, index = _footprint(), runtime.timed_device_index()
        costs = read_costs(workload, method, profile.record)
        context = describe_context(index) if index else None
        audit = replace(audit, notes=notes)
        return Surveyed(audit, costs, profile, footprint, context, self._bytes_moved)

    def profile_functions(self, sides: int) -> tuple[Function, ...]:
        return () if self._method.clock == VALUE else profile_functions(self._workload, sides)

    def take_block(self, audit: Audit) -> Timed | None:
        """The round, once this block has completed it."""
        self._round = self._round or RoundInBlocks(self._workload, self._method, audit)
        if self._round.take_block():
            return None
        taken, ready = self._round.round(), self._ready
        taken = replace(taken, notes=(*taken.notes, *ready.notes, *self._inputs.notes()))
        if audit.times_kernels:
            kernel_s = time_kernels(self._workload, self._method, max(taken.samples_s))
            taken = replace(taken, kernel_s=kernel_s)
        costs = read_costs(self._workload, self._method, taken)
        return Timed(taken, ready.work("bytes_moved"), ready.work("flops"), costs)

    def leave(self) -> None:
        self._inputs.restore()  # as the script finds them where this case is passed over
        self.held.close()
        runtime.drain()  # so that a late CUDA error is blamed on the right case
        del self._ready, self._inputs, self._workload, self._plain_workload
        self._answerer = self._round = None
        # A script frees its own memory, and a full collection would go through all its imports.
        gc.collect(1 if self._case.source else 2)
        runtime.release_memory()

    def _enter(self, is_seeded: bool) -> None:
        sampler.resolve_clock(self._method.clock)
        if is_seeded and not self._case.source:  # a script has made its inputs already
            seed_generators()
            seed_on_import()
        self._ready = ready = self.held.enter_context(self._set_up)
        self._workload = self._plain_workload = ready.workload
        self._inputs = Inputs(ready.workload.calls[0], ready.inputs)
        self._is_on_gpu = sampler.is_on_gpu(ready.workload, self._method)
        is_a_reading = ready.workload.times_own_loop or self._method.clock == VALUE
        self._answers = self._case.compare_answer and not is_a_reading

    def _restore_before_each_call(self) -> None:
        if not (self._ready.restores_inputs and self._inputs.overwritten):
            return
        resets = self._inputs.restore_overwritten, *self._workload.resets
        self._workload = replace(self._workload, resets=[lambda: [one() for one in resets]])

    def _unless_the_call_fails(self, error: Exception) -> str:
        """Why there is no answer. It raises if the fault is the call's and not ours."""
        self._inputs.restore()
        self._workload.call_once()
        runtime.drain()
        return explain(error).partition("\n")[0]

    def _record(self) -> None:
        if not cupti.subscription:
            self._why_no_record = cupti.why_not_subscribed
            return
        from crucible_timer.timing.cuda.recorder import take_record

        self._workload.call_once()
        try:
            self._recorded = take_record(cupti.subscription, self._workload)
        except NoProfilerError as error:
            self._why_no_record = str(error)

    def _check_again(self) -> None:
        """A kernel that keeps state between calls may be right only the first time."""
        deadline = perf_counter() + _CHECK_BUDGET_S
        for _ in range(_CALLS_BEFORE_SECOND_CHECK):
            self._workload.call_once()
            runtime.drain()
            if perf_counter() > deadline:
                break
        try:
            self._ready.check()
        except WrongAnswerError as error:
            error.add_note(
                "It passed after the first call, and fails after later ones. If the call is meant "
                "to change its inputs, restore them in `reset`"
            )
            raise


def _footprint() -> Footprint:
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if not runtime.torch_uses_cuda():
        # Another library may hold any share of the GPU.
        return Footprint(host_bytes, _CONTEXT_BYTES if driver.is_in_use() else 0)
    cuda = sys.modules["torch"].cuda
    held = runtime.memory_stats().get("reserved_bytes.all.peak", 0) + _CONTEXT_BYTES
    is_shared = driver.attribute(cuda.current_device(), driver.Attribute.COMPUTE_MODE) == 0
    total = cuda.get_device_properties(cuda.current_device()).total_memory
    return Footprint(host_bytes, held, total if is_shared else 0)
