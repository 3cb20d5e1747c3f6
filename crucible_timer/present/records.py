"""A case's record as a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from crucible_timer.engine.case_state import CaseState
from crucible_timer.model.labels import labels_of
from crucible_timer.model.record import Profile, Record, Step, StepKind
from crucible_timer.model.result import Status
from crucible_timer.model.verdicts import Exit
from crucible_timer.phrases import (
    counted,
    format_bytes,
    format_seconds,
    format_value,
    printable,
    some_of,
)
from crucible_timer.present import text
from crucible_timer.present.words import cost_words, every_case_has

_HEADER = (
    "time",
    "share",
    "blocks",
    "threads",
    "registers",
    "spills",
    "shared",
    "occupancy",
    "step",
)
_LISTED_FUNCTIONS = 3
_SLIGHT = 0.01  # of the call's time; a smaller step is only counted
_WORK = (StepKind.LAUNCH, StepKind.COPY, StepKind.MEMSET)
_ON_THE_HOST = {
    StepKind.SYNC: "waits for the GPU",
    StepKind.ALLOCATION: "asks the driver for memory",
    StepKind.MODULE_LOAD: "compiles or loads a module",
}


def describe_profiles(states: Mapping[str, CaseState]) -> tuple[list[str], Exit]:
    labels, shared = labels_of(state.case for state in states.values())
    lines = [common, ""] if (common := every_case_has(shared, printable)) else []
    for name, state in states.items():
        # The name may end in an environment's.
        lines.append(printable(labels[state.case.name] + name.removeprefix(state.case.name)))
        if state.stopped:
            why = f"{state.stopped.status}: {state.stopped.why}"
            lines += map(text.remark, why.splitlines())
        elif state.surveyed and state.profile:
            lines += describe_profile(state.profile)
            for kind, reading in state.surveyed.costs.items():
                if kind.unit != kind.name:  # the table shows what is only counted
                    lines.append(
                        text.remark(f"{cost_words(kind.name)}: {format_value(reading, kind.unit)}")
                    )
        lines.append("")
    if any(one.stopped and one.stopped.status is Status.FAILED for one in states.values()):
        return lines, Exit.FAILED
    if all(state.stopped for state in states.values()):
        return [*lines, "Nothing ran; -b must match a case with a `clock`"], Exit.NOTHING_MEASURED
    return lines, Exit.NOTHING_SLOWER


def describe_profile(profile: Profile) -> list[str]:
    if profile.record:
        lines = _steps(profile.record, profile.step_seconds)
        lines += [text.remark(f"not understood: {gap}") for gap in profile.record.gaps]
    else:
        lines = [text.remark(f"no record: {profile.why_no_record or 'it is timed on the host'}")]
    lines += [text.remark(f"autotuned {tuning}") for tuning in profile.tunings]
    return lines + [
        text.remark(
            f"host, under the profiler: {format_seconds(one.seconds)} in {one.name} ({one.where})"
        )
        for one in profile.functions[:_LISTED_FUNCTIONS]
    ]


def _steps(record: Record, step_seconds: Sequence[float]) -> list[str]:
    """The table of a record's steps. Those that look alike, as in a loop, share a row."""
    alike = defaultdict(list)
    for step, seconds in zip(record.steps, step_seconds, strict=True):
        if step.kind in _WORK:
            alike[_cells(step)].append(seconds)
    total_s = sum(step_seconds) or 1.0
    slight = {cells: times for cells, times in alike.items() if 0 < sum(times) < _SLIGHT * total_s}
    rows = [
        (
            format_seconds(sum(times)) if any(times) else "-",
            f"{sum(times) / total_s:.0%}" if any(times) else "-",
            *cells,
            f"{what}, {len(times):,} times" if len(times) > 1 else what,
        )
        for (*cells, what), times in alike.items()
        if (*cells, what) not in slight
    ]
    remarks = []
    if times := [seconds for some in slight.values() for seconds in some]:
        total = format_seconds(sum(times))
        remarks.append(f"{counted(len(times), 'more step')}, each under {_SLIGHT:.0%}: {total}")
    for kind, what in _ON_THE_HOST.items():
        if count := record.count(kind):
            places = dict.fromkeys(s.where for s in record.steps if s.kind is kind and s.where)
            where = f" ({some_of(list(places))})" if places else ""
            remarks.append(f"the host {what} {counted(count, 'time')}{where}")
    return [*(f"  {line}" for line in text.aligned([_HEADER, *rows])), *map(text.remark, remarks)]


def _cells(step: Step) -> tuple[str, ...]:
    what = {
        StepKind.LAUNCH: step.name,
        StepKind.COPY: f"copy of {format_bytes(step.bytes)} {step.name}",
        StepKind.MEMSET: f"memset of {format_bytes(step.bytes)}",
    }.get(step.kind, step.name)
    what += f" on stream {step.stream}" if step.stream else ""
    what += f" ({step.where})" if step.where else ""
    if not (kernel := step.kernel):
        return (*"------", what)
    counts = (f"{count:,}" for count in (kernel.blocks, kernel.threads, kernel.registers))
    sizes = map(format_bytes, (kernel.local_bytes, kernel.shared_bytes))
    return (*counts, *sizes, "-" if kernel.is_in_graph else f"{kernel.occupancy:.0%}", what)
