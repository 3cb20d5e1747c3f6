"""A program's runs, as the rounds of its cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from crucible_timer.causes.parts import (
    Sides,
    busier_line,
    count_of,
    lines_by_variant,
    parts_of,
    profiles_of,
    seconds_of,
)
from crucible_timer.engine.workers.messages import Surveyed, Timed
from crucible_timer.model.case import Case, Thresholds
from crucible_timer.model.program import SYNC, Part, ProgramRun
from crucible_timer.model.record import Profile, Record, StepKind
from crucible_timer.model.result import KERNEL_TIME, CostKind
from crucible_timer.model.round import Audit, Note, Round
from crucible_timer.phrases import some_of
from crucible_timer.timing.probes import peak_memory, syncs

_IDLE_TIME = CostKind("idle_time", "seconds", True, False, Thresholds(0.25, 0.25), 1e-3)
_HOST_MEMORY = CostKind("peak_memory", "bytes", True, False, Thresholds(0.05, 0.1), 2**24)
_JITTER_S = 0.2e-6  # of one launch
_IN_PLACE = Note("in_place", "timed in place in the program, with no flush of L2")
_PER_LAUNCH = Note("per_launch", "the time of one launch, since their number differs between runs")
_ONLY_WHOLE = Note("only_whole", "only its whole time is known: no GPU work from Python was seen")
_STRAY = Note("stray_call", "timed in place, as the script runs as a program")


@dataclass(frozen=True)
class Readings:
    """One case at one side."""

    timed: list[Timed]
    surveyed: Surveyed
    seconds: float = 0.0  # of the GPU's time in a run
    is_same_work: bool = False  # as the base's


@dataclass(frozen=True)
class ProgramCase:
    case: Case
    sides: Sequence[Readings | None]  # None where the side has no such case
    part: Part | None = None  # None for a time on the host


def cases_in(
    whole: Case,
    sides: Sides,
    surveys: Sequence[ProgramRun],
    notes: Sequence[Note],
    has_gpu: bool,
    to_store: bool,
) -> Iterator[ProgramCase]:
    """A program's cases, its whole time first.

    In a comparison that one has no record, as the kernels' cases give the causes.
    """
    parts = parts_of(sides, whole.budget.thresholds.margin, to_store)
    profiles = [profiles_of(part, sides, surveys) for part in parts]
    is_steady = not any(part.is_per_launch for part in parts)
    yield ProgramCase(
        whole,
        [
            _whole(
                rounds,
                surveys[side],
                [*notes, *(() if to_store else _new_waits(surveys[side], surveys[0]))],
                _joined([one[side] for one in profiles]) if parts and len(sides) == 1 else None,
                is_steady,
                has_gpu,
            )
            for side, rounds in enumerate(sides)
        ],
    )
    for part, some in zip(parts, profiles, strict=True):
        case = replace(
            whole,
            benchmark=f"{whole.benchmark}::{part.kernel}",
            params=part.params,
            # So that no flushed time is ever held against it, nor a sum against one launch.
            method=replace(
                whole.method,
                clock="cupti",
                l2="in place, a launch" if part.is_per_launch else "in place",
            ),
        )
        readings = [
            _part(part, side, sides, some, to_store) if variants or not to_store else None
            for side, variants in enumerate(part.variants)
        ]
        yield ProgramCase(case, readings, part)
    for name in dict.fromkeys(name for rounds in sides for name in rounds[0].calls_s):
        yield ProgramCase(
            replace(whole, benchmark=f"{whole.benchmark}::{name}"),
            [_stray_call(name, rounds, has_gpu) for rounds in sides],
        )


def nearest(case: Case, found: Sequence[ProgramCase], sides: Sides) -> ProgramCase:
    """The nearest case to one from other commits, which these split otherwise or do not launch."""

    def added_s(one: ProgramCase) -> float:
        base, head = one.sides[0], one.sides[-1]
        return head.seconds - base.seconds if base and head else 0.0

    if kin := [one for one in found if one.case.benchmark == case.benchmark]:
        return replace(max(kin, key=added_s), case=case)
    nothing = Timed(Round((0.0,), "cupti"), None, None)
    readings = [Readings([nothing] * len(rounds), Surveyed(Audit())) for rounds in sides]
    return ProgramCase(case, readings, Part(case.benchmark, (), ()))


def _whole(
    rounds: Sequence[ProgramRun],
    survey: ProgramRun,
    notes: Sequence[Note],
    profile: Profile | None,
    is_steady: bool,
    has_gpu: bool,
) -> Readings:
    if gaps := sorted({gap for run in rounds for gap in run.gaps}):
        notes = [*notes, Note("unseen_work", f"not seen: {some_of(gaps)}")]
    elif not rounds[0].launches:
        notes = [*notes, _ONLY_WHOLE]
    exact: dict[CostKind, float] = {}
    if gpu_bytes := min(run.gpu_bytes for run in rounds):
        exact[peak_memory.KIND] = gpu_bytes
    if is_steady and survey.lines:
        exact[syncs.KIND] = lines_by_variant(survey)[SYNC].total()

    def costs(run: ProgramRun) -> Mapping[CostKind, float]:
        if not run.launches:
            return {_HOST_MEMORY: run.host_bytes} if run.host_bytes and not gpu_bytes else {}
        return {KERNEL_TIME: run.gpu_s, _IDLE_TIME: run.idle_s} if is_steady else {}

    timed = [
        Timed(Round((run.wall_s,), "host", not has_gpu, notes=tuple(notes)), None, None, costs(run))
        for run in rounds
    ]
    return Readings(timed, Surveyed(Audit(), exact, profile))


def _part(
    part: Part, side: int, sides: Sides, profiles: Sequence[Profile], to_store: bool
) -> Readings:
    rounds, variants = sides[side], part.variants[side]
    counts = [count_of(run, variants) for run in rounds]
    totals = [seconds_of(run, variants) for run in rounds]
    count, bases = median(counts), median(count_of(run, part.variants[0]) for run in sides[0])
    values, tick_s, notes = totals, count * _JITTER_S, [_IN_PLACE]
    if part.is_per_launch:
        values = [seconds / count for seconds, count in zip(totals, counts, strict=True) if count]
        tick_s, notes = _JITTER_S, [_PER_LAUNCH, _IN_PLACE]
    elif count != bases and not to_store:
        text = f"launches in a run: {bases:,.0f} → {count:,.0f}"
        notes.insert(0, Note("launch_count", text))
    old, new = profiles[0].record, profiles[side].record
    assert old and new
    is_known = all(s.kind is not StepKind.LAUNCH or (s.kernel and s.kernel.code) for s in new.steps)
    is_same_work = is_known and old.same_work(new) and (part.is_per_launch or count == bases)
    timed = [
        Timed(Round((value,), "cupti", tick_s=tick_s, notes=tuple(notes)), None, None)
        for value in values
    ]
    return Readings(timed, Surveyed(Audit(), profile=profiles[side]), median(totals), is_same_work)


def _stray_call(name: str, rounds: Sequence[ProgramRun], has_gpu: bool) -> Readings | None:
    times = [run.calls_s[name] for run in rounds if name in run.calls_s]
    timed = [
        Timed(Round((one,), "host", not has_gpu, notes=(_STRAY,)), None, None) for one in times
    ]
    return Readings(timed, Surveyed(Audit())) if timed else None


def _new_waits(survey: ProgramRun, bases: ProgramRun) -> list[Note]:
    new, old = (lines_by_variant(one)[SYNC] for one in (survey, bases))
    where = busier_line(new, old) if new.total() > old.total() else ""
    return [Note("new_waits", f"the host waits for the GPU more often at {where}")] if where else []


def _joined(profiles: Sequence[Profile]) -> Profile:
    steps = tuple(step for one in profiles if one.record for step in one.record.steps)
    return Profile(Record(steps), tuple(s for one in profiles for s in one.step_seconds))
