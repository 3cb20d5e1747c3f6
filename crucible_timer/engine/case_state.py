"""What one side has gathered of one case, and the result that it amounts to."""

import dataclasses
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.engine.workers.messages import Answered, SetUp, Stopped, Surveyed, Timed
from crucible_timer.model.answer import Answer
from crucible_timer.model.case import VALUE, Case, Thresholds
from crucible_timer.model.environment import Context
from crucible_timer.model.judgement import MIN_ROUNDS
from crucible_timer.model.record import Function, Profile
from crucible_timer.model.result import (
    CaseResult,
    Cost,
    Measured,
    Metadata,
    Sampling,
    Status,
)
from crucible_timer.model.round import Note, Telemetry
from crucible_timer.stats.cases import FEW_ROUNDS
from crucible_timer.stats.history.sketches import input_kinds, sketch_of
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.kernel_time import with_kernel_rounds
from crucible_timer.stats.tails import UNEVEN, summarize_rounds
from crucible_timer.timing.context import with_clock_setting
from crucible_timer.timing.sampling.gpu_case import WARM_L2
from crucible_timer.timing.sampling.plausibility import bandwidth_note
from crucible_timer.timing.sampling.tiers import combine

_OUTLIERS = Note("wild_rounds", "the value discounts rounds that read far from the rest")


@dataclass
class CaseState:
    case: Case
    cache_dir: Path | None = None
    set_up: SetUp | None = None
    answered: Answered | None = None
    surveyed: Surveyed | None = None
    timed: list[Timed] = field(default_factory=list)
    rounds_wanted: int = 0  # in all
    crash: str | None = None  # a failure after other cases, upon which it was measured alone
    notes: tuple[Note, ...] = ()
    stopped: Stopped | None = None
    duration_s: float = 0.0
    output: str = ""
    work: Mapping[str, float] = field(default_factory=dict)  # as in `Case`, at this side
    script: str | None = None  # a digest of the one that makes the case

    @property
    def profile(self) -> Profile | None:
        return self.surveyed.profile if self.surveyed else None

    def add_functions(self, functions: tuple[Function, ...]) -> None:
        if self.surveyed and self.surveyed.profile:
            profile = dataclasses.replace(self.surveyed.profile, functions=functions)
            self.surveyed = dataclasses.replace(self.surveyed, profile=profile)

    def add_round(self, timed: Timed) -> None:
        if self.timed and timed.round.clock != self.timed[0].round.clock:
            self.stopped = Stopped(Status.FAILED, "the GPU came or went between rounds")
        else:
            self.timed.append(timed)

    def measured(self, context: Context) -> Measured:
        rounds = [timed.round for timed in self.timed]
        values, is_uneven = summarize_rounds([taken.samples_s for taken in rounds])
        facts = self._facts((self.surveyed and self.surveyed.context) or context)
        if is_uneven:
            facts = dataclasses.replace(facts, notes=(*facts.notes, UNEVEN))
        if self.stopped or not rounds:
            status = self.stopped.status if self.stopped else Status.SKIPPED
            result = CaseResult(status, rounds=values, version=self.case.version, facts=facts)
        else:
            answer = self.answered.answer if self.answered else Answer({})
            facts = dataclasses.replace(facts, script=self.script, inputs=input_kinds(answer))
            result = _estimated(values, self.case.version, facts, self._costs())
            sketch = sketch_of(answer, self.script)
            profile = self.profile and with_kernel_rounds(self.profile, rounds)
            result = dataclasses.replace(result, profile=profile, answer=sketch)
        return Measured(
            result,
            samples=[taken.samples_s for taken in rounds],
            loops=rounds[0].loops if rounds else 1,
            duration_s=self.duration_s,
            output=self.output,
            timed_out=bool(self.stopped and self.stopped.timed_out),
        )

    def _costs(self) -> tuple[Cost, ...]:
        readings = [found.costs for found in (self.surveyed, *self.timed) if found]
        kinds = dict.fromkeys(kind for some in readings for kind in some)
        return tuple(
            Cost(kind, tuple(some[kind] for some in readings if kind in some)) for kind in kinds
        )

    def _facts(self, context: Context) -> Metadata:
        case, method = self.case, self.case.method
        rounds = [timed.round for timed in self.timed]
        on_gpu = method.clock != "host" and context.card is not None
        expected_clock = method.clock if method.clock != "auto" else "cuda" if on_gpu else "host"
        sampling = Sampling(
            clock=rounds[0].clock if rounds else expected_clock,
            cpu_timing=rounds[0].cpu_timing if rounds else method.clock == "auto" and not on_gpu,
            l2=method.l2,
            copies=case.copies,
            samples=method.samples,
            isolate=case.isolate,
            quick=method.quick,
            loops=method.loops,
        )
        why = self.stopped.why if self.stopped else None
        if not rounds:
            return Metadata(context, sampling, why=why)
        by_arrays = self.surveyed.bytes_moved if self.surveyed else None
        tier, telemetry = combine(rounds)
        # The sampling already says whether L2 was warm.
        notes = [note for taken in rounds for note in taken.notes if note != WARM_L2]
        notes += self.notes
        if self.crash:
            headline = self.crash.partition("\n")[0]
            text = f"measured alone, after failing beside others: {headline:.120}"
            notes.append(Note("failed_in_company", text))
        return Metadata(
            with_clock_setting(context, rounds),
            sampling,
            tier=tier,
            tick_s=max(taken.tick_s for taken in rounds),
            floor_s=statistics.median(taken.floor_s for taken in rounds),
            why=why,
            notes=_one_of_each(notes),
            bytes_moved=self.timed[0].bytes_moved or self.work.get("bytes_moved") or by_arrays,
            flops=self.timed[0].flops or self.work.get("flops"),
            telemetry=telemetry,
        )


def failed_before_running(case: Case, why: str) -> Measured:
    return CaseState(case, stopped=Stopped(Status.FAILED, why)).measured(Context())


def appended(old: Measured, new: Measured) -> Measured | None:
    """Both sets of rounds as one result, or None where they were not measured alike."""
    before, facts = old.result.facts, new.result.facts
    assert facts is not None
    if old.result.version != new.result.version:
        return None
    if before and new.result.rounds:
        # A fact that only one of them recorded, as an earlier release may not have, is no change.
        known = {**facts.context.versions, **before.context.versions}
        old_context, new_context = (
            dataclasses.replace(one, versions=known | dict(one.versions))
            for one in (before.context, facts.context)
        )
        if (old_context, before.sampling) != (new_context, facts.sampling):
            return None
        notes = _one_of_each([*before.notes, *facts.notes])
        tier, telemetry = max(before.tier, facts.tier), _spanning(before.telemetry, facts.telemetry)
        facts = dataclasses.replace(facts, tier=tier, notes=notes, telemetry=telemetry)
    elif before:  # the old rounds outlive a run that took none, and keep their own facts
        facts = dataclasses.replace(before, why=facts.why)
    rounds = (*old.result.rounds, *new.result.rounds)
    if new.result.status is Status.OK:
        earlier = {cost.kind: cost.readings for cost in old.result.costs if cost.kind.sampled}
        costs = [Cost(c.kind, earlier.get(c.kind, ()) + c.readings) for c in new.result.costs]
        result = _estimated(rounds, new.result.version, facts, tuple(costs))
        result = dataclasses.replace(result, profile=new.result.profile, answer=new.result.answer)
    else:
        result = dataclasses.replace(new.result, rounds=rounds, facts=facts)
    old_samples = old.samples or [()] * len(old.result.rounds)
    return dataclasses.replace(new, result=result, samples=[*old_samples, *new.samples])


def _spanning(old: Telemetry | None, new: Telemetry | None) -> Telemetry | None:
    """A verdict at tier C rests on the clock's range over all the rounds."""
    if not (old and new):
        return None
    return Telemetry(
        min(old.sm_clock_min_mhz, new.sm_clock_min_mhz),
        max(old.sm_clock_max_mhz, new.sm_clock_max_mhz),
        max(old.sm_clock_cv_pct, new.sm_clock_cv_pct),
        tuple(sorted({*old.throttle_reasons, *new.throttle_reasons})),
    )


def _estimated(
    rounds: tuple[float, ...], version: str | None, facts: Metadata, costs: Sequence[Cost]
) -> CaseResult:
    found = estimate(rounds, facts.tick_s)
    outdated = FEW_ROUNDS.code, _OUTLIERS.code
    notes: list[Note | None] = [note for note in facts.notes if note.code not in outdated]
    if abs(statistics.fmean(rounds) - found.value) > Thresholds().margin * abs(found.value):
        notes.append(_OUTLIERS)
    if len(rounds) < MIN_ROUNDS and not facts.sampling.quick and facts.sampling.clock != VALUE:
        notes.append(FEW_ROUNDS)
    if facts.bytes_moved and not facts.sampling.cpu_timing:
        notes.append(
            bandwidth_note(found.value, facts.bytes_moved, facts.context, facts.sampling.l2)
        )
    facts = dataclasses.replace(facts, notes=_one_of_each(notes))
    return CaseResult(
        Status.OK, found.value, (found.low, found.high), rounds, version, facts, costs
    )


def _one_of_each(notes: Iterable[Note | None]) -> tuple[Note, ...]:
    return tuple({note.code: note for note in notes if note}.values())
